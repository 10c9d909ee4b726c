package task

import (
	"context"
	"time"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/safepoint"
)

// Defer adds a clean-up to the innermost task in ctx. For an item of a Map that
// is the Map; in the body of Scoped, it is the scope, after its members end.
//
// Clean-ups run last first however the body ends, on its executor, and before
// its owner goes on. Each gets safepoint.Shield(ctx, grace), so it can still do
// I/O after a cancellation. Their errors join the task's result.
//
// Defer panics if there is no such task, or if it has ended.
func Defer(ctx context.Context, grace time.Duration, cleanup func(context.Context) error) {
	if cleanup == nil {
		panic("task: Defer with a nil clean-up")
	}
	site := promise.Locate(ctx)
	added := site.Frame() != nil && site.Frame().AtExit(func() error {
		shielded, lower := safepoint.Shield(ctx, grace)
		defer lower()
		return promise.Explain(shielded, cleanup(shielded))
	})
	if !added {
		panic("task: Defer outside a running task")
	}
}

// Keep lets the body's result go on using ctx after the task has ended, as an
// HTTP response body or sql.Rows does. Call release when the result is closed;
// repeats are ignored.
//
// A context that a combinator, scope or modifier derives is cancelled when that
// returns. Keep postpones this, for all of them around ctx, until release.
// Deadlines and real cancellation still apply. If the task or anything around it
// fails or is discarded, the Keep is released for you.
func Keep(ctx context.Context) (release func()) { return promise.Keep(ctx) }

// CurrentExecutor returns the executor that the caller runs on. That belongs to
// the goroutine, whichever context is passed: one that a body starts with a go
// statement is on the default executor.
func CurrentExecutor(context.Context) executor.Executor { return promise.CurrentExecutor() }

// Stack returns the innermost task in ctx and then its ancestors, across
// goroutines. It stops at a task that was detached or submitted.
func Stack(ctx context.Context) []promise.Info { return promise.Stack(ctx) }
