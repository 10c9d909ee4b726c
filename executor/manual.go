package executor

import "sync"

// A Manual is an executor for tests. Its tasks run one at a time, and only during a call to
// [Manual.Step] or [Manual.Drain]. They run in the order in which they asked for a turn.
//
// Starting a task, calling safepoint.Yield and settling a promise all put the task in the queue
// straight away, so the next Step is sure to find it. A task that is woken by a cancellation, a
// timer or a channel operation puts itself in the queue, from its own goroutine. After such an
// event, call [testing/synctest.Wait] before the next Step.
type Manual struct {
	mu      sync.Mutex
	waiting []*Turn
	ended   chan struct{} // not nil during a Step
}

// NewManual returns a [Manual] with an empty queue.
func NewManual() *Manual { return new(Manual) }

// Add implements [Executor]. It puts t at the back of the queue.
func (m *Manual) Add(t *Turn) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.waiting = append(m.waiting, t)
}

// Done implements [Executor]. It lets the current call to Step return.
func (m *Manual) Done(*Turn) {
	m.mu.Lock()
	defer m.mu.Unlock()
	close(m.ended)
	m.ended = nil
}

// Step runs the task that has been in the queue longest, and returns true when that task ends or
// waits in a cotask function. If the queue is empty, Step returns false at once. Step cannot be
// cancelled, and it panics if another Step is in progress.
func (m *Manual) Step() bool {
	ended := m.grantOldest()
	if ended == nil {
		return false
	}
	<-ended
	return true
}

// Drain calls [Manual.Step] until the queue is empty, and returns the number of turns that ran.
// Tasks that are waiting for something else, such as a timer, may still be unfinished when Drain
// returns.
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
