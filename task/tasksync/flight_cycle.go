package tasksync

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/internal/dag"
	"github.com/cotask/cotask/internal/errtree"
	"github.com/cotask/cotask/internal/sched"
)

// ErrCycle matches the error of a Flight's, Lazy's or Memo's run that would wait for itself.
// The message has the keys on the way, and the error is task.Permanent.
var ErrCycle = errors.New("tasksync: shared work waits for itself")

// A node is a run of any type, in the graph of which runs wait for which.
type node struct {
	vertex   dag.Vertex[fmt.Stringer] // its value describes the run
	deadline time.Time                // after which a Flight's newcomers start afresh; zero if none
	holder   sched.Holder
	over     atomic.Bool
}

// runOf returns the run that h, which may be nil, is part of, or nil.
func runOf(h *sched.Holder) *node {
	if h == nil {
		return nil
	}
	n, _ := h.Run.(*node)
	return n
}

// A wait is that of a scope's member, or of a run, for a run.
type wait struct {
	edge     dag.Edge[fmt.Stringer] // unused unless it is a run that waits
	holder   *sched.Holder
	follower sched.Follower
}

// awaitedBy begins a wait by h, unless that is nil or the wait would close a cycle.
func (n *node) awaitedBy(h *sched.Holder) (*wait, error) {
	if h == nil {
		return nil, nil
	}
	w := &wait{holder: h}
	if waiter := runOf(h); waiter != nil {
		if cycle := w.edge.Add(&waiter.vertex, &n.vertex); cycle != nil {
			return nil, cycleError(cycle)
		}
	}
	h.Follow(&w.follower, &n.holder)
	return w, nil
}

// end does nothing if w is nil.
func (w *wait) end(site sched.Site) {
	if w != nil {
		w.follower.End() // first, or the run that was awaited could follow this one meanwhile
		w.edge.Remove()
		w.holder.AwaitPlaces(site)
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
