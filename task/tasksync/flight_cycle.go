package tasksync

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/task/tasksync/internal/dag"
)

// ErrCycle matches the error that a [Flight], a [Lazy] or a [Memo] returns when a shared call asks
// for its own result, directly or through other shared calls. The error's message lists the keys in
// the cycle. The error is marked with [github.com/cotask/cotask/task.Permanent], so it is
// not retried.
var ErrCycle = errors.New("tasksync: shared work waits for itself")

// A node is a run of any type, in the graph of which runs wait for which.
type node struct {
	vertex    dag.Vertex[fmt.Stringer] // its value describes the run
	deadline  time.Time                // after which a Flight's newcomers start afresh; zero if none
	over      atomic.Bool
	callers   atomic.Pointer[func() []context.Context] // nil once the run is over, since it leads to the result
	countedIn atomic.Pointer[WaitGroup]                // that of its Flight; nil once it is over, for the same reason
}

// Callers implements sched.SharedWork.
func (n *node) Callers() []context.Context {
	if callers := n.callers.Load(); callers != nil {
		return (*callers)()
	}
	return nil
}

// runAt returns the run that a wait at site is part of, or nil.
func runAt(site sched.Site) *node {
	n, _ := site.SharedWork().(*node)
	return n
}

// A wait is that of one run for another.
type wait struct{ edge dag.Edge[fmt.Stringer] }

// awaitedBy begins a wait by the run waiter, unless that is nil or the wait would close a cycle.
func (n *node) awaitedBy(waiter *node) (*wait, error) {
	if waiter == nil {
		return nil, nil
	}
	w := new(wait)
	if cycle := w.edge.Add(&waiter.vertex, &n.vertex); cycle != nil {
		return nil, cycleError(cycle)
	}
	return w, nil
}

// end does nothing if w is nil.
func (w *wait) end() {
	if w != nil {
		w.edge.Remove()
	}
}

// cycleError is given the runs from the one that was asked for to the one that asks.
func cycleError(path []fmt.Stringer) error {
	const shown = 20
	var b strings.Builder
	for _, run := range path[:min(len(path), shown)] {
		fmt.Fprintf(&b, "%s -> ", run)
	}
	if len(path) > shown {
		fmt.Fprintf(&b, "(%d more) -> ", len(path)-shown)
	}
	return errtree.Permanent(fmt.Errorf("%w: %s%s", ErrCycle, &b, path[0]))
}
