package executor

import (
	"fmt"
	"slices"
	"sync"

	"github.com/cotask/cotask/internal/container"
	"github.com/cotask/cotask/internal/sched/turn"
)

// A Queue is an executor that lets a fixed number of tasks run at once. The other tasks get their
// turns in the order in which they asked. Make a Queue with [NewParallel], [NewSerial] or
// [NewPriority]; the zero Queue is not usable.
//
// If a task that has already begun is cancelled while it waits for a turn, it moves to the front of
// the queue. It can then return promptly, so a long queue cannot defeat a timeout.
type Queue struct {
	name   string
	pool   *pool
	keeper turn.Keeper

	// Guarded by pool.mu.
	held    int                        // turns granted from this Queue
	urgent  container.List[turn.State] // served first
	waiting container.List[turn.State]
	passed  int // grants to other lanes since this one's front began to wait
}

// A pool is the limit that one or more Queues share.
type pool struct {
	limit int
	lanes []*Queue // highest priority first

	mu      sync.Mutex
	running int // if below limit, nothing is queued
}

// patience is how often a lane can be passed over before it is served.
const patience = 8

// NewParallel returns an executor on which at most n tasks run at once. For CPU-heavy work,
// runtime.GOMAXPROCS(0) is a usual choice for n. The name appears in traces.
//
// NewParallel panics if n is less than 1.
func NewParallel(name string, n int) *Queue { return newPool("NewParallel", name, n).addLane(name) }

// NewPriority returns one executor for each level of priority, the highest first. At most n tasks
// run at once on all of them together. The executors are named name/0, name/1 and so on.
//
// A free turn goes to the highest level that has a task waiting. So that low levels do not starve,
// a level that has been passed over 8 times gets the next turn. A task that has begun and is then
// cancelled goes ahead of every level.
//
// A running task is never interrupted, so long work at a low level should call safepoint.Yield from
// time to time.
//
// NewPriority panics if n or levels is less than 1.
func NewPriority(name string, n, levels int) []*Queue {
	if levels < 1 {
		panic(fmt.Sprintf("executor: NewPriority(%q) with %d levels", name, levels))
	}
	p := newPool("NewPriority", name, n)
	for level := range levels {
		p.addLane(fmt.Sprint(name, "/", level))
	}
	return slices.Clone(p.lanes)
}

func newPool(call, name string, n int) *pool {
	if n < 1 {
		panic(fmt.Sprintf("executor: %s(%q, %d): n must be at least 1", call, name, n))
	}
	return &pool{limit: n}
}

func (p *pool) addLane(name string) *Queue {
	q := &Queue{name: name, pool: p}
	q.keeper = turn.Keeper{Remove: q.remove, Promote: q.promote}
	p.lanes = append(p.lanes, q)
	return q
}

// NewSerial returns an executor on which one task runs at a time. Whatever a task writes during its
// turn is visible to the tasks that run after it, so the tasks can share variables without a mutex.
// The name appears in traces.
//
// A serial executor is not a lock: whenever a task waits in a cotask function, other tasks run and
// may change the shared variables.
func NewSerial(name string) *Queue { return NewParallel(name, 1) }

// Add implements [Executor]. It grants t at once if the limit allows, and otherwise puts t in the
// queue.
func (q *Queue) Add(t *Turn) {
	q.mustBeMade()
	q.pool.mu.Lock()
	defer q.pool.mu.Unlock()
	switch full := q.pool.running == q.pool.limit; {
	case full && (*request)(t).Keep(&q.keeper):
		q.enqueue((*request)(t))
	case !full && t.Grant():
		q.pool.running++
		q.held++
	}
}

func (q *Queue) mustBeMade() {
	if q.pool == nil {
		panic("executor: Queue not made by NewParallel, NewSerial or NewPriority")
	}
}

// Done implements [Executor]. It grants a turn to the next task that is waiting, if there is one.
func (q *Queue) Done(*Turn) {
	q.mustBeMade()
	q.pool.mu.Lock()
	defer q.pool.mu.Unlock()
	q.held--
	for lane, next := q.pool.next(); next != nil; lane, next = q.pool.next() {
		if next.Grant() {
			lane.held++
			return
		}
	}
	q.pool.running--
}

func (p *pool) next() (*Queue, *turn.State) {
	var chosen *Queue
	for _, lane := range p.lanes {
		if lane.urgent.Len() > 0 {
			return lane, lane.urgent.Pop()
		}
	}
	for _, lane := range p.lanes {
		if lane.waiting.Len() == 0 {
			lane.passed = 0
			continue
		}
		lane.passed++ // unless it is chosen
		if chosen == nil || lane.passed > patience && lane.passed > chosen.passed {
			chosen = lane
		}
	}
	if chosen == nil {
		return nil, nil
	}
	chosen.passed = 0
	return chosen, chosen.waiting.Pop()
}

// Stats returns how many tasks have a turn on q, and how many are waiting for a turn. A task that
// is waiting for something else, for example in task.Sleep, is in neither count. Each executor from
// [NewPriority] counts only its own tasks.
func (q *Queue) Stats() Stats {
	q.mustBeMade()
	q.pool.mu.Lock()
	defer q.pool.mu.Unlock()
	return Stats{Running: q.held, Queued: q.urgent.Len() + q.waiting.Len()}
}

// String returns the name of the executor.
func (q *Queue) String() string { return q.name }

// enqueue moves t to the back of its line. It may be in one already: an executor that wraps q may
// have panicked while it was there, and the task is now asking again.
func (q *Queue) enqueue(t *turn.State) {
	seat := t.Seat()
	seat.Line.Remove(&seat.Node)
	seat.Line = &q.waiting
	if t.Urgent() {
		seat.Line = &q.urgent
	}
	seat.Line.Push(&seat.Node, t)
}

func (q *Queue) remove(t *turn.State) {
	q.pool.mu.Lock()
	defer q.pool.mu.Unlock()
	t.Seat().Line.Remove(&t.Seat().Node)
}

func (q *Queue) promote(t *turn.State) {
	q.pool.mu.Lock()
	defer q.pool.mu.Unlock()
	if seat := t.Seat(); seat.Node.Listed() && seat.Line != &q.urgent && t.Urgent() {
		q.enqueue(t)
	}
}
