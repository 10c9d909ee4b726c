package taskdebug

import (
	"context"
	"runtime/pprof"
	"strconv"
	"sync"

	"github.com/cotask/cotask/internal/gls"
	"github.com/cotask/cotask/internal/watched"
)

const nameLabel = "task"

// A watched goroutine has one of a fixed set of labels, by which its stack is found in a profile.
// With one each, a profile could not merge like goroutines, and would take seconds for 100,000.
const (
	slotLabel = "task.slot"
	slots     = 1024
)

var slotContexts = sync.OnceValue(func() (all *[slots]context.Context) {
	all = new([slots]context.Context)
	for i := range all {
		all[i] = pprof.WithLabels(context.Background(), pprof.Labels(slotLabel, strconv.Itoa(i)))
	}
	return all
})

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
	names, goroutine := named.Get(), watched.Goroutines.Get()
	if names != nil {
		ctx = pprof.WithLabels(ctx, pprof.Labels(nameLabel, (*names)[len(*names)-1]))
	}
	if goroutine != nil {
		bare := true
		pprof.ForLabels(ctx, func(string, string) bool { bare = false; return false })
		if bare {
			ctx = slotContexts()[goroutine.Slot]
		} else {
			ctx = pprof.WithLabels(ctx, pprof.Labels(slotLabel, strconv.Itoa(goroutine.Slot)))
		}
	}
	pprof.SetGoroutineLabels(ctx)
}
