// Package task runs functions concurrently, without leaking goroutines and without losing errors,
// panics or results.
//
// A task is a named function that returns a value or an error. This code runs two tasks at the same
// time:
//
//	user := task.New("load user", loadUser)
//	orders := task.New("load orders", loadOrders).Timeout(200 * time.Millisecond)
//	if err := task.Join(ctx, user, orders); err != nil {
//		return err // both tasks have stopped
//	}
//	render(user.Value(), orders.Value())
//
// If either task fails, [Join] cancels the other, waits for it to stop, and returns the error.
//
// # Tasks
//
// [New] makes a [Task] from a name and a function, which is called the task's body. The body gets
// an ordinary [context.Context], and should return soon after that context is cancelled. If the
// program has an OpenTelemetry tracer provider, each task is also a span.
//
// Making a task runs nothing. The simplest way to run a task is [Task.Await], which calls the body
// on the calling goroutine. The call that runs a task and receives its result is the task's owner.
// A task runs only once, so it can have only one owner.
//
// # Modifiers
//
// A modifier is a method that changes how a task will run:
//
//   - [Task.Timeout] and [Task.CancelOn] add reasons to cancel the task.
//   - [Task.Retry] runs the task again after a failure, and [Task.OrElse] supplies a fallback.
//   - [Task.Through] applies a [Policy], such as a circuit breaker or a rate limit.
//   - [Task.On] chooses the executor on which the task runs.
//   - [Task.Abandon] lets the owner stop waiting for a body that ignores its context.
//
// Each of these modifiers wraps the ones to its left. So t.Timeout(d).Retry(p) gives each attempt
// its own timeout, and t.Retry(p).Timeout(d) has one timeout for all the attempts.
//
// [Task.OnDiscard], [Task.Finally], [Task.NewTrace] and [Task.SpanKind] apply to the whole task,
// wherever they stand in the chain.
//
// # Combinators
//
// A combinator is a function that runs several tasks concurrently and combines their results:
//
//   - [Join] and [All] need every task to succeed. The first failure cancels the other tasks.
//   - [AllTry] lets every task finish, and returns the result of each.
//   - [Map] and [MapTry] call a function for each element of a slice, with a concurrency limit.
//   - [Race] returns the first result, [Any] the first success, and [Quorum] the first n successes.
//   - [Hedge] starts another task when the previous one is slow or has failed.
//
// # Scopes
//
// A [Scope] is a group of tasks to which you can add more while it runs. Use [Scoped] for work that
// you discover as you go, and [NewScope] for a server's background work. [Task.Start] adds a task
// to a scope and returns a [Future], from which you can get the result later.
//
// # Guarantees
//
// Await, the combinators and Scoped all make these promises:
//
//   - When the call returns, every task that it started has stopped. Their bodies and cleanups have
//     returned, and their spans have ended. The exception is a body that you have marked with
//     [Task.Abandon].
//   - A call that fails reports every error that its tasks returned, except for errors that only
//     repeat a cancellation, such as the [context.Canceled] of a task that was cancelled because
//     another task failed.
//   - If a task panics, the call panics in the caller's goroutine, and the panic has the original
//     stack. The functions whose names end in Try return the panic as an error instead.
//   - If a task succeeds but no caller will receive its value, as when the task loses a race, the
//     value is discarded. Discarding calls the task's [Task.OnDiscard] function and its [Undo]
//     cleanups, so that a file or a connection is not leaked. The value in a [Future] is discarded
//     only if its call of Scoped fails. Otherwise you must read the value and release it.
//
// # Cleanups and open results
//
// A cleanup is a function that a body registers with [Defer] or [Undo], to run when the task ends.
// A cleanup gets a context that still works after the task has been cancelled, and its error
// becomes part of the task's error.
//
// A combinator, a scope or a timeout cancels the contexts of its tasks when it returns. If a task's
// result still needs its context after that, as an HTTP response body does, the body of the task
// must call [Keep].
//
// # Waiting and executors
//
// An executor limits how many tasks run code at the same moment, and a turn is its permission to
// run. The default executor has no limit, and most programs need no other.
//
// [Sleep], [Recv], [Send] and [Blocking] give up the task's turn while they wait, as the other
// functions in this package do. They fail at once if their context is already cancelled. If they
// fail because of a cancellation, they have had no effect.
//
// # Further reading
//
// The manual explains these topics with longer examples, beginning at
// https://github.com/cotask/cotask/blob/main/docs/guide.md. The exact rules are in
// https://github.com/cotask/cotask/blob/main/docs/rules.md.
package task
