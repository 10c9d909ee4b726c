package taskdebug

import (
	"context"
	runtimetrace "runtime/trace"

	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// Profile returns a context derived from ctx whose tasks can be identified by name in Go's profiles
// and execution traces. Profile does not need a [Monitor].
//
// In CPU and goroutine profiles, the goroutine that runs a task has the pprof label "task", whose
// value is the task's name. The goroutine also has the pprof labels of the task's context. To
// narrow a profile to one kind of task, run:
//
//	go tool pprof -tagfocus 'task=load user' cpu.pprof
//
// While an execution trace is being recorded, each task is also a [runtime/trace.Task], with a log
// entry for each time that the task blocks in a cotask function.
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
