package task

import (
	"context"
	"time"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// Defer adds a cleanup to the innermost task in ctx, or the item of a Map or a stream.
// In the body of Scoped it goes to the scope, and runs after the members have ended.
//
// Cleanups run last first however the body ends, on its executor, and before
// its owner goes on. Each gets safepoint.Shield(ctx, grace), so it can still do
// I/O after a cancellation. Their errors join the task's result.
//
// Defer panics if there is no such task, or if it has ended.
func Defer(ctx context.Context, grace time.Duration, cleanup func(context.Context) error) {
	addCleanup(ctx, "Defer", grace, cleanup)
}

// Undo is Defer for a cleanup that runs only if the work has been in vain: the task or
// item fails, or its owner discards its value. It is what a transaction's Rollback wants,
// and how an item says how to release its value.
//
// When the body fails, Undo functions take their turns among those of Defer. Otherwise they
// wait for the value's fate, and run after the OnDiscard functions. An error joins the
// result of whoever discarded the value. Once that is delivered they are dropped. A member
// that Scope.Go or Scope.Submit added has no value, so they are dropped when it succeeds.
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

// Keep lets the body's result go on using ctx after the task has ended, as an
// HTTP response body or sql.Rows does. Call release when the result is closed;
// repeats are ignored.
//
// A context that a combinator, scope or modifier derives is cancelled when that
// returns. Keep postpones this, for all of them around ctx, until release.
// Deadlines and real cancellation still apply. If the task or anything around it
// fails or is discarded, the Keep is released for you, unless context.WithoutCancel
// lies between.
func Keep(ctx context.Context) (release func()) { return sched.Keep(ctx) }

// CurrentExecutor returns the executor that the caller runs on. That belongs to
// the goroutine, whichever context is passed: one that a body starts with a go
// statement is on the default executor.
func CurrentExecutor(context.Context) executor.Executor { return sched.CurrentExecutor() }

// Stack returns the innermost task in ctx and then its ancestors, across
// goroutines. It stops at a task that was detached or submitted.
func Stack(ctx context.Context) []promise.Info { return promise.Stack(ctx) }
