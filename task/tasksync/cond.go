package tasksync

import (
	"context"
	"sync"

	"github.com/cotask/cotask/internal/observe/watched"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// A Cond is a condition variable, like [sync.Cond], whose Wait method can be cancelled. It lets
// callers wait for a change in the data that a [Mutex] guards. The zero value is ready to use once
// L is set.
type Cond struct {
	// L is held while the condition is checked or changed.
	L *Mutex

	mu      sync.Mutex
	waiters sched.WaitList[struct{}]
}

// NewCond returns a Cond whose field L is l.
func NewCond(l *Mutex) *Cond { return &Cond{L: l} }

// Wait unlocks c.L, waits for [Cond.Signal] or [Cond.Broadcast], and locks c.L again. It panics if
// c.L is not locked. The condition may have changed again by the time Wait returns, so call Wait in
// a loop that checks the condition.
//
// If ctx is already cancelled, or is cancelled while Wait waits, Wait returns the cancellation
// error and has not used up a Signal. Even then, c.L is locked when Wait returns. Locking c.L again
// cannot be cancelled, however long it takes.
func (c *Cond) Wait(ctx context.Context) error {
	if c.L == nil || c.L.permits.held() == 0 {
		panic("tasksync: Cond.Wait without holding Cond.L")
	}
	at, err := promise.AwaitTransform(ctx, OpCond)
	if err != nil {
		return err
	}
	c.mu.Lock() // before L is free, so that no Signal can fall in between
	c.L.Unlock()
	defer c.relock(sched.Site(at))
	_, err = c.waiters.Wait(&c.mu, sched.Wait[struct{}]{Site: sched.Site(at), Op: string(OpCond)})
	return err
}

// relock is Lock with no safe point and no cancellation.
func (c *Cond) relock(site sched.Site) {
	p := &c.L.permits
	if !p.tryAcquire(1, 1) {
		_ = p.wait(sched.Wait[uint64]{Site: site, Op: string(OpCond), Value: 1, Insist: true}, 1)
	}
	p.holders.Lock(watched.TaskAt(site))
}

// Signal wakes the caller of Wait that has waited longest, if there is one.
func (c *Cond) Signal() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiters.WakeOne()
}

// Broadcast wakes every caller that is waiting in Wait.
func (c *Cond) Broadcast() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiters.WakeAll()
}
