package executor

import (
	"fmt"
	"sync"

	"github.com/cotask/cotask/internal/list"
)

// A Queue is an executor that lets a fixed number of tasks run at once, first
// come first served.
//
// The exception is a task that has begun and is cancelled. It goes to the
// front, so that a backlog cannot defeat a timeout.
type Queue struct {
	name  string
	limit int

	mu      sync.Mutex
	running int             // if below limit, both lines are empty
	urgent  list.List[Turn] // served first
	waiting list.List[Turn]
}

// NewParallel returns an executor on which n tasks run at once.
// The name appears in traces. It panics if n is less than 1.
func NewParallel(name string, n int) *Queue {
	if n < 1 {
		panic(fmt.Sprintf("executor: NewParallel(%q, %d): n must be at least 1", name, n))
	}
	return &Queue{name: name, limit: n}
}

// NewSerial returns an executor on which one task runs at a time. What a task
// wrote during its turn is visible to the next.
func NewSerial(name string) *Queue { return NewParallel(name, 1) }

// Add implements Executor.
func (q *Queue) Add(t *Turn) {
	if q.limit == 0 {
		panic("executor: Queue not made by NewParallel or NewSerial")
	}
	q.mu.Lock()
	if q.running == q.limit {
		q.admit(t)
	} else if t.Grant() {
		q.running++
	}
	q.mu.Unlock()
}

// admit queues t, unless it has been withdrawn.
func (q *Queue) admit(t *Turn) {
	// A Turn changes its state and then looks for its queue, and this does the
	// reverse, so one of the two sees the other.
	if t.queue.Load() != q {
		t.queue.Store(q)
	}
	if t.state.Load() != withdrawn {
		q.enqueue(t)
	}
}

// Done implements Executor.
func (q *Queue) Done(*Turn) {
	q.mu.Lock()
	if !q.grantNext() {
		q.running--
	}
	q.mu.Unlock()
}

// rotate is Add and then Done, under one lock.
func (q *Queue) rotate(t *Turn) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.grantNext() {
		return // t keeps the turn
	}
	t.ask(false)
	q.admit(t)
}

func (q *Queue) grantNext() bool {
	for q.urgent.Len()+q.waiting.Len() > 0 {
		next := q.urgent.Pop()
		if next == nil {
			next = q.waiting.Pop()
		}
		if next.Grant() {
			return true
		}
	}
	return false
}

// Stats returns how many tasks hold a turn and how many wait for one.
// A parked task does neither.
func (q *Queue) Stats() Stats {
	q.mu.Lock()
	defer q.mu.Unlock()
	return Stats{Running: q.running, Queued: q.urgent.Len() + q.waiting.Len()}
}

// String returns the queue's name.
func (q *Queue) String() string { return q.name }

func (q *Queue) enqueue(t *Turn) {
	t.line = &q.waiting
	if t.urgent.Load() {
		t.line = &q.urgent
	}
	t.line.Push(&t.node, t)
}

func (q *Queue) remove(t *Turn) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if t.node.Listed() {
		t.line.Remove(&t.node)
	}
}

func (q *Queue) promote(t *Turn) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if t.node.Listed() && t.line != &q.urgent && t.urgent.Load() {
		t.line.Remove(&t.node)
		q.enqueue(t)
	}
}
