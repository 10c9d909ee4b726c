// Package promise connects tasks to code outside cotask. It lets a task wait for a callback, and
// lets your own functions observe tasks as they start, wait and end.
//
// Most programs need at most two things from this package, [Promise] and [Hooks]. The names that
// are listed under "Low-level names" below are there for package task, and you can ignore them.
//
// # Waiting for a callback
//
// A [Promise] holds a result that arrives later. Make one with [New], have the callback call
// [Promise.Resolve] or [Promise.Reject], and wait with [Promise.Await]:
//
//	addr := promise.New[string]()
//	resolver.LookUp(host, func(a string) { addr.Resolve(a) })
//	return addr.Await(ctx)
//
// If the source of the event must be told when the waiting task is cancelled, implement [Awaiter]
// instead and call [Await].
//
// # Observing tasks
//
// [WithHooks] attaches functions to a context. cotask calls them for every task that runs under
// that context, and describes the task to them in an [Info]:
//
//	ctx = promise.WithHooks(ctx, promise.Hooks{
//		Finish: func(ctx context.Context, t promise.Info, err error) {
//			slog.DebugContext(ctx, "task ended", "name", t.Name, "error", err)
//		},
//	})
//
// For a longer introduction, see https://github.com/cotask/cotask/blob/main/docs/hooks.md.
//
// # Terms
//
// The comments in this package use these terms:
//
//   - A task's body is the function that was given to task.New.
//   - A task's owner is the call that runs the task and receives its result, such as Await or
//     task.Join.
//   - A cleanup is a function that a body has registered with task.Defer or task.Undo, to run when
//     the task ends.
//   - A safe point is a call at which cotask checks whether the context has been cancelled. Every
//     cotask function that can wait begins with one.
//   - An executor limits how many tasks run code at the same moment. A turn is the executor's
//     permission to run, and a task gives up its turn while it waits in a cotask function. The
//     default executor has no limit.
//
// # Low-level names
//
// [TaskPromise], [AwaitTransform], [Awaiting] and [FinalAwaiter] are the pieces from which package
// task is built. Programs do not need them, and they may change in any version. They follow the
// design of the C++ library folly::coro:
//
//   - Every task wraps a [TaskPromise], which holds the task's result, its cancellation token and
//     the executor that it is bound to. A TaskPromise is not a kind of [Promise].
//   - Every call that waits begins with [AwaitTransform], which calls the Await hooks and checks
//     for cancellation. AwaitTransform returns an [Awaiting], which has the context to wait under
//     and the current executor.
//   - Every task ends in a [FinalAwaiter], which publishes the result and lets the task's parent
//     continue.
//
// Awaiting a task is an ordinary function call on the caller's goroutine. That call is Go's
// equivalent of what C++ coroutines call symmetric transfer. The model is described at
// https://github.com/cotask/cotask/blob/main/docs/model.md.
package promise
