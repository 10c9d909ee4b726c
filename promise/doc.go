// Package promise is where a program extends tasks, and it is their model.
//
// # For programs
//
// A [Promise] made by [New] turns a callback into something to await.
// An [Awaiter] makes any other event awaitable, by way of [Await].
// [WithHooks] observes every task below a context.
//
// # The model
//
// It is folly::coro's, and a program needs none of these names.
//
//   - A task wraps a [TaskPromise], which carries its result, its cancellation token and
//     its executor binding.
//   - Every wait enters by [AwaitTransform], which runs the hooks, checks the safe point, and
//     hands the wait its token and the current executor.
//   - Every task ends in a [FinalAwaiter], which resumes the parent or stops.
//
// An awaited task is a plain call on the awaiter's goroutine, which is Go's form of
// symmetric transfer. The names that are marked low-level may change in any version.
package promise
