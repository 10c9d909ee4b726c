package executor

import "sync"

// A Manual is an executor for tests: a task on it runs only during a call to
// Step or Drain, in the order in which turns were asked for.
//
// Starting a task, yielding and settling a promise queue a turn before they
// return. After a cancellation, a timer or a channel operation, the woken task
// queues itself, so call synctest.Wait before the next Step.
type Manual struct {
	mu      sync.Mutex
	waiting []*Turn
	ended   chan struct{} // not nil during a Step
}

// NewManual returns a Manual with nothing queued.
func NewManual() *Manual { return new(Manual) }

// Add implements Executor.
func (m *Manual) Add(t *Turn) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.waiting = append(m.waiting, t)
}

// Done implements Executor.
func (m *Manual) Done(*Turn) {
	m.mu.Lock()
	defer m.mu.Unlock()
	close(m.ended)
	m.ended = nil
}

// Step runs the oldest queued task until it waits or ends, and reports whether
// there was one. It panics if another Step is in progress.
func (m *Manual) Step() bool {
	ended := m.grantOldest()
	if ended == nil {
		return false
	}
	<-ended
	return true
}

// Drain calls Step until nothing is queued, and returns how many turns ran.
func (m *Manual) Drain() int {
	turns := 0
	for m.Step() {
		turns++
	}
	return turns
}

// String returns "manual".
func (m *Manual) String() string { return "manual" }

func (m *Manual) grantOldest() <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ended != nil {
		panic("executor: Manual.Step called during another Step")
	}
	for len(m.waiting) > 0 {
		oldest := m.waiting[0]
		m.waiting[0], m.waiting = nil, m.waiting[1:]
		if oldest.Grant() {
			m.ended = make(chan struct{})
			return m.ended
		}
	}
	return nil
}
