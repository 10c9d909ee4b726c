package taskdebug

import (
	"context"
	"runtime/pprof"
	runtimetrace "runtime/trace"
	"strconv"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/promise"
)

const (
	nameLabel = "task"
	idLabel   = "task.id"
)

// Profile returns a context whose tasks can be told apart in Go's own diagnostics.
//
// In CPU and goroutine profiles, a task's goroutine has the label "task" with its name,
// beside the pprof labels of its context. While an execution trace is being taken, each
// task is a runtime/trace task, with a log entry for each time that it parks.
func Profile(ctx context.Context) context.Context {
	return promise.WithHooks(ctx, promise.Hooks{
		Start: func(ctx context.Context, t promise.Info) context.Context {
			label(ctx, t)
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
			if _, unwrapped := ctx.(*promise.Frame); !unwrapped {
				if traced, ok := ctx.Value(tracedKey(t.ID)).(*runtimetrace.Task); ok {
					traced.End()
				}
			}
			label(ctx, promise.Locate(ctx).Frame().Parent().Task().Info())
		},
		Branch: func(ctx context.Context, t promise.Info) (ended func()) {
			label(ctx, t)
			return nil
		},
	})
}

type tracedKey uint64

// label labels the goroutine and not the context, where each task would add a layer.
func label(ctx context.Context, t promise.Info) {
	switch {
	case t.ID == 0:
		pprof.SetGoroutineLabels(ctx)
	case t.Executor == executor.Default():
		pprof.SetGoroutineLabels(pprof.WithLabels(ctx, pprof.Labels(nameLabel, t.Name)))
	default:
		labelGoroutine(ctx, t.Name, t.ID)
	}
}

func labelGoroutine(ctx context.Context, name string, id uint64) {
	pprof.SetGoroutineLabels(pprof.WithLabels(ctx, pprof.Labels(nameLabel, name, idLabel, strconv.FormatUint(id, 10))))
}
