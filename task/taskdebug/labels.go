package taskdebug

import (
	"context"
	"runtime/pprof"

	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/internal/sched/gls"
)

const nameLabel = "task"

// named has the names of the profiled tasks on each goroutine, innermost last.
// Labelling the context instead would add a layer for each task.
var named gls.Table[[]string]

func pushName(ctx context.Context, name string) {
	if names := named.Get(); names != nil {
		*names = append(*names, name)
	} else {
		named.Set(&[]string{name})
	}
	relabel(ctx)
}

func popName(ctx context.Context) {
	names := named.Get()
	*names = (*names)[:len(*names)-1]
	if len(*names) == 0 {
		named.Clear()
	}
	relabel(ctx)
}

// relabel gives the goroutine the labels of ctx, with its task's name and its slot if it has those.
func relabel(ctx context.Context) {
	names, goroutine := named.Get(), sched.WatchedGoroutines.Get()
	if names != nil {
		ctx = pprof.WithLabels(ctx, pprof.Labels(nameLabel, (*names)[len(*names)-1]))
	}
	if goroutine != nil {
		ctx = withSlot(ctx, goroutine.Label)
	}
	pprof.SetGoroutineLabels(ctx)
}
