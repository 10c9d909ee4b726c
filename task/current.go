package task

import (
	"context"
	"time"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// Defer registers a cleanup function that runs when the current task ends. Use Defer in place of a
// defer statement when the cleanup needs a context or can fail, as releasing a remote lock does.
//
// The current task is the innermost task that ctx belongs to. In a function that [Map] or a stream
// calls, the cleanup belongs to that one call. In the body of [Scoped], the cleanup belongs to the
// scope, and runs after all the tasks in the scope have finished.
//
// Cleanups run in the reverse order of their registration, whether the body succeeds, fails or
// panics. They run on the task's executor, before the task's owner gets the result. Their errors
// are added to the task's error.
//
// The cleanup gets a context that still works after ctx has been cancelled, so the cleanup can do
// I/O. That context is cancelled once the grace period has passed. The period starts when ctx is
// cancelled, or when the cleanup starts if that is later. See
// [github.com/cotask/cotask/safepoint.Shield].
//
// Defer panics if ctx does not belong to a task, or if that task has finished.
func Defer(ctx context.Context, grace time.Duration, cleanup func(context.Context) error) {
	addCleanup(ctx, "Defer", grace, cleanup)
}

// Undo is like [Defer], but the cleanup runs only if the work turns out to be wasted. That is the
// case if the current task fails, or if it succeeds and its value is discarded. Use Undo to roll
// back a transaction, or to release the value that one call of a [Map] function has made.
//
// A call over the network may take effect even though it is cancelled. So register the Undo before
// such a call, and make it harmless if there is nothing to undo.
//
// If the body fails, its Undo and Defer cleanups run together, in the reverse order of their
// registration.
//
// If the body succeeds, its Undo cleanups are kept until the fate of its value is known. If a
// caller receives the value, they never run. If the value is discarded, they run after the
// [Task.OnDiscard] functions, and their errors are added to the error of the call that discarded
// the value. For a task that has lost a race, the errors are logged instead.
//
// A function that was added to a scope with [Scope.Go], [Scope.Submit] or [Scope.TrySubmit] has no
// value. Once that function has succeeded, its Undo cleanups never run.
func Undo(ctx context.Context, grace time.Duration, undo func(context.Context) error) {
	addCleanup(ctx, "Undo", grace, undo)
}

func addCleanup(ctx context.Context, call string, grace time.Duration, fn func(context.Context) error) {
	if fn == nil {
		panic("task: " + call + " with a nil cleanup")
	}
	if !sched.Defer(ctx, grace, fn, call == "Undo") {
		panic("task: " + call + " outside a running task")
	}
}

// Keep lets a task's result go on using ctx after the task has finished, as an HTTP response body
// or a [database/sql.Rows] needs to. Call Keep in the body, and call release when the result is
// closed. Further calls of release do nothing.
//
// A combinator, a scope or a modifier such as [Task.Timeout] normally cancels the context of its
// tasks when it returns. Keep postpones that cancellation until release is called, for every such
// call that ctx derives from. Keep does not postpone any other cancellation: ctx is still cancelled
// when its deadline passes or the caller's context is cancelled.
//
// The context is released for you if the task fails or its value is discarded. The same goes if a
// task or combinator that encloses the task fails or has its value discarded, unless there is a
// [context.WithoutCancel] between the two.
func Keep(ctx context.Context) (release func()) { return sched.Keep(ctx) }

// CurrentExecutor returns the executor on which the calling goroutine runs. The result depends on
// the goroutine, and not on the context that is passed. A goroutine that a body starts with a go
// statement runs on the default executor.
func CurrentExecutor(context.Context) executor.Executor { return sched.CurrentExecutor() }

// Stack describes the innermost task that ctx belongs to, then the task that started it, and so on,
// even if they run on different goroutines. The list ends at a task that was started with
// [Task.Detach] or submitted to a scope.
func Stack(ctx context.Context) []promise.Info { return promise.Stack(ctx) }
