// Package sched is the engine: all that does not depend on the type of a task's result.
// Package promise adds the result, and package task the policy of each combinator.
//
// # Glossary
//
// Each word has this one meaning, here and in the packages above.
//
//	frame     One run of a task: its place in the tree, its clean-ups and its waiters. It is
//	          the context that the body gets. It never holds a result, since users keep it.
//	anonymous A frame that has clean-ups but is no task: an item, or the body of Scoped.
//	view      Every other context of ours. It copies the view above and changes a field.
//	site      Where a wait happens: a context, with the frame and the view found in it.
//	region    A view that can be cancelled, and is when its owner returns unless it is kept.
//	keep      A node in the tree of unreleased calls to task.Keep.
//	turn      Leave to run on an executor. It belongs to a goroutine, and not to a context.
//	hop       Awaiting a task on another executor: one turn ends and another begins.
//	park      Blocking without the turn. Every wait does so by Parked.park.
//	job       A task that gets a goroutine of its own, once it has a turn.
//	group     A region whose owner waits for everything that is started in it.
//	piece     One of a fixed number of tasks or items in a group.
//	runner    A goroutine that takes pieces, one after another.
//	crew      Finds runners for the groups on the default executor. Its spare is the one
//	          goroutine that is on its way to become a runner.
//	holder    A scope's member under a limit, or shared work: something that is stalled
//	          when all of its strands are.
//	strand    A goroutine that works for a holder.
//	observers The hooks and the tracer. They are told what happens, and decide nothing.
//	gate      Where a test scheduler holds up a goroutine. There is none in production.
//
// # A frame's life
//
//	           Task.Claim          Frame.Link          body returns          Frame.Settle
//	(no frame) ---------> claimed ----------> running ------------> exiting ------------> settled
//	                         |                                         ^                     |
//	                         +---- skipped: Frame.Withdraw ------------+         delivered or discarded
//
// The owner makes the frame and claims the task with it. From Link on, the frame belongs
// to the goroutine that runs the body, and its plain fields never change again. Anyone who
// has the context may add a clean-up until Exit has run the last one, which closes the frame.
// Anyone may wait for it. Once it is settled the result can be read, and a value goes either
// to the owner or to OnDiscard and Undo, as Frame.Dispose decides.
//
// # Locks
//
// They are taken in this order: a crew's or a group's, a holder's, a scope's, the holder's
// of the member around that scope, and so on outwards. Those of a lazyctx.Context and an
// executor come last. No code of a user's runs under one, except for an executor's methods
// and the Schedule hook.
package sched
