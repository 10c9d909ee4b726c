// Package promise is the machinery under a task, and the place to extend it.
//
// # For programs
//
// A [Promise] made by [New] turns a callback into something to await.
// An [Awaiter] makes any other event awaitable, by way of [Await].
// [WithHooks] observes every task below a context.
//
// # The model
//
// It is folly::coro's. A task wraps a Promise, which carries the result, the
// cancellation, the executor binding and the continuation.
//
//   - Every wait begins with [AwaitTransform]: hooks, then the safe point.
//   - A wait that has to block does so in [Site.Park], which gives up the
//     executor's turn and regains it.
//   - When a body ends, the [FinalAwaiter] runs the clean-ups, publishes the
//     result and resumes the parent.
//
// An awaited task is a plain call on the awaiter's goroutine, which is Go's
// form of symmetric transfer.
//
// # Low-level names
//
// The names marked low-level are those that packages task and safepoint are
// built from. They trust their caller, and check little.
package promise
