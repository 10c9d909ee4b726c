// Package sched is the engine: all that does not depend on the type of a task's value. Package
// promise adds the value, the await transform and the FinalAwaiter. Package task adds the rule of
// each combinator.
//
// # Glossary
//
// Each word has this one meaning, here and in the packages above.
//
//	frame    A context that cotask has made. Every task has one, and its body gets it.
//	region   A frame with a cancellation of its own, which is a context from package context.
//	item     A call that has a frame and cleanups but no span, such as one element of a Map.
//	hold     What keeps a frame from being cancelled when it ends: a Keep, or a kept frame inside it.
//	site     Where a wait happens: a context, and the goroutine that waits under it.
//	turn     Leave to run on an executor. It belongs to a goroutine, and not to a context.
//	park     To block without the turn.
//	job      A task that gets a goroutine of its own, once it has a turn.
//	member   A task in a scope.
//	group    A region whose owner waits for everything that is started in it.
//	runner   A goroutine that takes the tasks of a group, one after another.
//	slot     Leave for one task of a group to be in flight, under the group's limit.
//	gate     Where a test scheduler holds up a goroutine. There is none in production.
//
// # One await
//
//	task.Task.Await
//	  promise.TaskPromise.Await     claims the task, with a new frame
//	    promise.AwaitTransform      finds the executor, calls the hooks, checks the safe point
//	    Promise.Run                 links the frame, starts the span
//	      Step.Attempt              each modifier, from the last to the first
//	        Step.Attempt            the innermost is the body, and ends with its cleanups
//	      promise.FinalAwaiter.end  Finally, the hooks and the span; publishes the result
//
// Each step passes on how it has ended as one error. If that was by a panic or by runtime.Goexit,
// package unwind has marked the error, and [Raise] panics or exits again.
//
// # Three objects, and how long they live
//
// A [Task] is part of a promise, and lives as long as the user's task.Task does. It has the result.
//
// A [Frame] is the context. Users may keep it for ever, so it is small and points to no result.
//
// A [Group] lasts for one call of a combinator, and is then used again.
//
// # A task's life
//
//	          Task.Claim          Task.Begin          Task.End            Task.Deliver
//	no owner ------------> owned ------------> running --------> undecided ------------> delivered
//	                                          (the body runs,        |
//	                                           unless it has         |    Task.Discard
//	                                           been withdrawn)       +-----------------> discarded
//
// The owner makes the frame and claims the task with it. From Begin on, the task belongs to the
// goroutine that runs it. Anybody who has the context may add a cleanup until the last one has run,
// and anybody may read the result after End.
//
// # The files
//
// Each file uses only those that are listed before it.
//
//	sealed, embedded          reaching a field that another type has embedded
//	errors, failures          errors, and how many of them become one
//	extras, env, frame        the context
//	turn                      a request to an executor
//	goroutine, stack          what belongs to a goroutine
//	keep, drain               task.Keep, and the error of a stream that is finishing
//	site, layer               what a wait finds in its context, and how that is changed
//	park, waitlist, alarm     waiting
//	observe, cleanup          spans, hooks, and the user's code that runs at a task's end
//	watched                   what the debug page needs to find the stack of a task
//	region, timeout, shield   contexts that can be cancelled
//	event, exit               a result to wait for, and the guard around the user's code at a task's end
//	task, ending              a task, how it ends, and what becomes of its value
//	begin, binding            its start, and its executor
//	job                       a task on its own goroutine
//	serve                     the task of a request from another process
//	limit, lending            slots
//	group, members, runners   many tasks
//
// # Locks
//
// They are taken in this order:
//
//  1. that of a Flight, a race, a stream's buffer, a Scope or an Event;
//  2. that of a Slot and then of its Limit, which is also the Group's, from an inner scope outwards;
//  3. those of package context, of a frame's extras, and of an executor.
//
// No body or cleanup runs under one. An executor's methods do, and so may the Queue and Schedule
// hooks, the methods of an error or a context, and a log handler.
package sched
