package taskdebug

import (
	"context"
	runtimetrace "runtime/trace"

	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// Profile returns a context whose tasks can be told apart in Go's own diagnostics.
//
// In CPU and goroutine profiles, a task's goroutine has the label "task" with its name,
// beside the pprof labels of its context. While an execution trace is being taken, each
// task is a runtime/trace task, with a log entry for each time that it parks.
func Profile(ctx context.Context) context.Context {
	return promise.WithHooks(ctx, promise.Hooks{
		Start: func(ctx context.Context, t promise.Info) context.Context {
			pushName(ctx, t.Name)
			if !runtimetrace.IsEnabled() {
				return ctx
			}
			ctx, traced := runtimetrace.NewTask(ctx, t.Name)
			return context.WithValue(ctx, tracedKey(t.ID), traced)
		},
		Suspend: func(ctx context.Context, _ promise.Info, op promise.Op) {
			runtimetrace.Log(ctx, "parks on", string(op))
		},
		Finish: func(ctx context.Context, t promise.Info, _ error) {
			if _, unwrapped := ctx.(*sched.Frame); !unwrapped {
				if traced, ok := ctx.Value(tracedKey(t.ID)).(*runtimetrace.Task); ok {
					traced.End()
				}
			}
			popName(ctx)
		},
		Branch: func(ctx context.Context, t promise.Info) (ended func()) {
			pushName(ctx, t.Name)
			return func() { popName(ctx) }
		},
	})
}

type tracedKey uint64
