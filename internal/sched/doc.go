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
//	census    A group's count of the jobs and pieces that its owner has to wait for.
//	place     Leave for a member to be in flight under its scope's Limit.
//	holder    A member that needs a place, or shared work that such members wait for.
//	strand    A goroutine that the engine has started for a holder.
//	stalled   Said of a holder with no strand at work, and some waiting for members.
//	follower  A strand that waits for another holder. The first is that holder's sponsor.
//	doubt     A wait for a member, with a holder's context, by a goroutine that is no strand.
//	observers The hooks and the tracer. They are told what happens, and decide nothing.
//	ambient   The task that a goroutine runs, for code that has no context of that task's.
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
// They are taken in this order:
//
//  1. that of a Flight, a contest, a stream's buffer, a crew or a group;
//  2. a holder's, and then those of the holders that follow it, which form no cycle;
//  3. a scope's;
//  4. those of a lazyctx.Context and an executor.
//
// No body or callback of a user's runs under one. An executor's methods do, as may the Queue
// and Schedule hooks.
package sched
