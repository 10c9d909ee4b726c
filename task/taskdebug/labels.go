package taskdebug

import (
	"context"
	"runtime/pprof"
	"strconv"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/gls"
	"github.com/cotask/cotask/promise"
)

const (
	nameLabel = "task"
	idLabel   = "task.id"
)

// labelled has the labels of the tasks on each goroutine, innermost last.
// Labelling the context instead would add a layer for each task.
var labelled gls.Table[[]pprof.LabelSet]

// pushLabels labels the goroutine with t, beside the labels of ctx, until popLabels.
func pushLabels(ctx context.Context, t promise.Info) {
	labels := pprof.Labels(nameLabel, t.Name)
	if t.Executor != executor.Default() { // so that the stack of one that holds a turn can be found
		labels = pprof.Labels(nameLabel, t.Name, idLabel, strconv.FormatUint(t.ID, 10))
	}
	if stack := labelled.Get(); stack != nil {
		*stack = append(*stack, labels)
	} else {
		labelled.Set(&[]pprof.LabelSet{labels})
	}
	pprof.SetGoroutineLabels(pprof.WithLabels(ctx, labels))
}

func popLabels(ctx context.Context) {
	stack := labelled.Get()
	if *stack = (*stack)[:len(*stack)-1]; len(*stack) > 0 {
		ctx = pprof.WithLabels(ctx, (*stack)[len(*stack)-1])
	} else {
		labelled.Clear()
	}
	pprof.SetGoroutineLabels(ctx)
}
