package tasksync

import (
	"context"
	"sync"

	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// An Event is a flag that callers can wait for. Unlike a closed channel, an Event can be reset. The
// zero value is an Event that is not set. The C++ library folly calls this type a Baton.
type Event struct {
	gate gate // open at 1
}

// Set sets e, and wakes every caller that is waiting for e. The event stays set until Reset is
// called.
func (e *Event) Set() { e.gate.update(func(int) int { return 1 }, 1) }

// Reset clears e, so that later calls of Wait wait for the next Set. It does not affect the callers
// that an earlier Set has already woken.
func (e *Event) Reset() { e.gate.update(func(int) int { return 0 }, 1) }

// IsSet reports whether e is set.
func (e *Event) IsSet() bool { return e.gate.is(1) }

// Wait waits until e is set.
//
// If ctx is already cancelled, or is cancelled while Wait waits, Wait returns the cancellation
// error. The event and its other waiters are not affected.
func (e *Event) Wait(ctx context.Context) error { return e.gate.wait(ctx, OpEvent, 1) }

// A Latch lets callers wait until something has happened a given number of times. It opens when its
// count reaches zero, and then stays open. Make a Latch with [NewLatch]; the zero value is already
// open.
type Latch struct{ gate gate }

// NewLatch returns a Latch that opens after n calls to CountDown.
// It panics if n is negative.
func NewLatch(n int) *Latch {
	if n < 0 {
		panicNegative("NewLatch", int64(n))
	}
	return &Latch{gate{count: n}}
}

// CountDown subtracts one from the count of l. When the count reaches zero, l opens and its waiters
// wake. CountDown does nothing if l is already open.
func (l *Latch) CountDown() { l.gate.update(func(n int) int { return max(n-1, 0) }, 0) }

// IsOpen reports whether l has been counted down to zero.
func (l *Latch) IsOpen() bool { return l.gate.is(0) }

// Wait waits until l is open.
//
// If ctx is already cancelled, or is cancelled while Wait waits, Wait returns the cancellation
// error. The latch and its other waiters are not affected.
func (l *Latch) Wait(ctx context.Context) error { return l.gate.wait(ctx, OpLatch, 0) }

// A WaitGroup counts operations in progress, like [sync.WaitGroup], but its Wait method can be
// cancelled. It can be used again after its count has reached zero. The zero value has a count of
// zero.
//
// To wait for tasks, prefer a [github.com/cotask/cotask/task.Scope], which also cancels the
// tasks and reports their errors.
type WaitGroup struct{ gate gate }

// Add adds delta, which may be negative, to the count. When the count reaches zero, every waiter
// wakes. Add panics, and changes nothing, if the count would become negative.
func (wg *WaitGroup) Add(delta int) {
	wg.gate.update(func(n int) int {
		if n+delta < 0 {
			panic("tasksync: WaitGroup.Add or Done would make the count negative")
		}
		return n + delta
	}, 0)
}

// Done subtracts one from the count. It is the same as Add(-1).
func (wg *WaitGroup) Done() { wg.Add(-1) }

// Wait waits until the count is zero.
//
// If ctx is already cancelled, or is cancelled while Wait waits, Wait returns the cancellation
// error. The operations that wg counts are not cancelled, and may still be in progress.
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
