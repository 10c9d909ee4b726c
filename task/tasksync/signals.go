package tasksync

import (
	"context"
	"sync"

	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// An Event is a flag that tasks can wait for; folly calls it a Baton.
// The zero value is not set.
type Event struct{ gate gate } // open at 1

// Set sets e, and wakes all who wait for it.
func (e *Event) Set() { e.gate.update(func(int) int { return 1 }, 1) }

// Reset clears e. Those whom Set has woken stay woken.
func (e *Event) Reset() { e.gate.update(func(int) int { return 0 }, 1) }

// IsSet reports whether e is set.
func (e *Event) IsSet() bool { return e.gate.is(1) }

// Wait waits until e is set, without the executor's turn, and on fake time.
//
// Cancellation: it is a safe point, and ends only this wait.
func (e *Event) Wait(ctx context.Context) error { return e.gate.wait(ctx, OpEvent, 1) }

// A Latch opens for good when it has been counted down to zero.
// The zero value is open.
type Latch struct{ gate gate }

// NewLatch returns a Latch that opens after n calls to CountDown.
// It panics if n is negative.
func NewLatch(n int) *Latch {
	if n < 0 {
		panicNegative("NewLatch", int64(n))
	}
	return &Latch{gate{count: n}}
}

// CountDown counts l down by one. It does nothing once l is open.
func (l *Latch) CountDown() { l.gate.update(func(n int) int { return max(n-1, 0) }, 0) }

// IsOpen reports whether l has been counted down to zero.
func (l *Latch) IsOpen() bool { return l.gate.is(0) }

// Wait waits until l is open, without the executor's turn, and on fake time.
//
// Cancellation: it is a safe point, and ends only this wait.
func (l *Latch) Wait(ctx context.Context) error { return l.gate.wait(ctx, OpLatch, 0) }

// A WaitGroup counts things in progress, and can be used again. To wait for tasks,
// prefer a task.Scope, which also cancels them and reports their errors.
// The zero value counts none.
type WaitGroup struct{ gate gate }

// Add adds delta to the count. It panics, and changes nothing, if that would make
// the count negative.
func (wg *WaitGroup) Add(delta int) {
	wg.gate.update(func(n int) int {
		if n+delta < 0 {
			panic("tasksync: WaitGroup.Add or Done would make the count negative")
		}
		return n + delta
	}, 0)
}

// Done is Add(-1).
func (wg *WaitGroup) Done() { wg.Add(-1) }

// Wait waits until the count is zero, without the executor's turn, and on fake time.
//
// Cancellation: it is a safe point, and ends only this wait.
func (wg *WaitGroup) Wait(ctx context.Context) error { return wg.gate.wait(ctx, OpWaitGroup, 0) }

// A gate is a count, and those who wait for it to reach the value at which it is open.
type gate struct {
	mu      sync.Mutex
	count   int
	waiters sched.WaitList[struct{}]
}

func (g *gate) update(change func(int) int, open int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.count = change(g.count)
	if g.count == open {
		g.waiters.WakeAll()
	}
}

func (g *gate) is(count int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.count == count
}

func (g *gate) wait(ctx context.Context, op promise.Op, open int) error {
	at, err := promise.AwaitTransform(ctx, op)
	if err != nil {
		return err
	}
	g.mu.Lock()
	if g.count == open {
		g.mu.Unlock()
		return nil
	}
	_, err = g.waiters.Wait(&g.mu, sched.Wait[struct{}]{Site: sched.Site(at), Op: string(op)})
	return err
}
