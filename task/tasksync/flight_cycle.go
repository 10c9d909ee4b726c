package tasksync

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/internal/errtree"
	"github.com/cotask/cotask/internal/list"
	"github.com/cotask/cotask/internal/sched"
)

// ErrCycle matches the error of a Flight's, Lazy's or Memo's run that would wait for itself.
// The message has the keys on the way, and the error is task.Permanent.
var ErrCycle = errors.New("tasksync: shared work waits for itself")

// A node is a run of any type, in the graph of which runs wait for which.
type node struct {
	describe fmt.Stringer
	deadline time.Time // of the caller that started it; zero if none
	holder   sched.Holder
	over     atomic.Bool

	mu    sync.Mutex
	edges [2]list.List[edge] // by direction
}

// An edge is one wait of a run for another.
type edge struct {
	ends  [2]*node           // where it leads in each direction
	links [2]list.Node[edge] // links[d] is in the edges[d] of the end that it leaves
}

// The directions.
const (
	forward  = iota // to the run that is waited for
	backward        // to the run that waits
)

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
	edge     *edge // nil unless it is a run's
	holder   *sched.Holder
	follower sched.Follower
}

// awaitedBy begins a wait by h, unless that is nil or the wait would close a cycle.
func (n *node) awaitedBy(h *sched.Holder) (*wait, error) {
	if h == nil {
		return nil, nil
	}
	w := &wait{holder: h, edge: runOf(h).waitFor(n)}
	if err := w.edge.cycle(); err != nil {
		w.edge.remove()
		return nil, err
	}
	h.Follow(&w.follower, &n.holder)
	return w, nil
}

// end does nothing if w is nil.
func (w *wait) end(site sched.Site) {
	if w != nil {
		w.follower.End() // first, or the run that was awaited could follow this one meanwhile
		w.edge.remove()
		w.holder.AwaitPlaces(site)
	}
}

// waitFor adds an edge, unless n is nil.
func (n *node) waitFor(awaited *node) *edge {
	if n == nil {
		return nil
	}
	e := &edge{ends: [2]*node{forward: awaited, backward: n}}
	e.update(func(edges *list.List[edge], link *list.Node[edge]) { edges.Push(link, e) })
	return e
}

// remove does nothing if e is nil.
func (e *edge) remove() {
	if e != nil {
		e.update(func(edges *list.List[edge], link *list.Node[edge]) { edges.Remove(link) })
	}
}

func (e *edge) update(change func(*list.List[edge], *list.Node[edge])) {
	for direction := range e.links {
		start := e.ends[1-direction]
		start.mu.Lock()
		change(&start.edges[direction], &e.links[direction])
		start.mu.Unlock()
	}
}

// cycle returns an error if e, which may be nil, closes a cycle. Each wait adds its edge
// before it looks, so of two that close one at the same time, at least one sees it.
//
// Either search would do alone. Advancing the one that has cost less keeps a long chain,
// or a wide fan, from being searched again for each run that is added to it.
func (e *edge) cycle() error {
	if e == nil {
		return nil
	}
	ahead, behind := newSearch(e, forward), newSearch(e, backward)
	for {
		s := ahead
		if behind.costAfterStep() < ahead.costAfterStep() {
			s = behind
		}
		if _, found := s.cameFrom[s.goal]; found {
			return s.cycleError()
		}
		if len(s.queue) == 0 {
			return nil
		}
		s.step()
	}
}

// A search goes breadth first from one end of an edge, looking for the other.
type search struct {
	direction int
	goal      *node
	queue     []*node
	cameFrom  map[*node]*node
	cost      int
}

func newSearch(e *edge, direction int) *search {
	start := e.ends[direction]
	return &search{direction: direction, goal: e.ends[1-direction], queue: []*node{start}, cameFrom: map[*node]*node{start: nil}}
}

func (s *search) costAfterStep() int {
	if len(s.queue) == 0 {
		return 0
	}
	n := s.queue[0]
	n.mu.Lock()
	defer n.mu.Unlock()
	return s.cost + 1 + n.edges[s.direction].Len()
}

func (s *search) step() {
	n := s.queue[0]
	n.mu.Lock()
	defer n.mu.Unlock()
	s.queue, s.cost = s.queue[1:], s.cost+1+n.edges[s.direction].Len()
	for e := range n.edges[s.direction].All {
		if _, seen := s.cameFrom[e.ends[s.direction]]; !seen {
			s.cameFrom[e.ends[s.direction]] = n
			s.queue = append(s.queue, e.ends[s.direction])
		}
	}
}

func (s *search) cycleError() error {
	const shown = 20
	var path []*node // from the run that was asked for to the one that asks
	for n := s.goal; n != nil; n = s.cameFrom[n] {
		path = append(path, n)
	}
	if s.direction == forward {
		slices.Reverse(path)
	}
	var b strings.Builder
	for _, n := range path[:min(len(path), shown)] {
		fmt.Fprintf(&b, "%s -> ", n.describe)
	}
	if len(path) > shown {
		fmt.Fprintf(&b, "(%d more) -> ", len(path)-shown)
	}
	return errtree.Permanent(fmt.Errorf("%w: %s%s", ErrCycle, &b, path[0].describe))
}
