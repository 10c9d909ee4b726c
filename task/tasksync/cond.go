package tasksync

import (
	"context"
	"sync"

	"github.com/cotask/cotask/internal/waitlist"
	"github.com/cotask/cotask/promise"
)

// A Cond lets tasks wait for a change in what a Mutex guards, as sync.Cond does.
// The zero value is ready once L is set.
type Cond struct {
	L *Mutex

	mu      sync.Mutex
	waiters waitlist.List[struct{}]
}

// NewCond returns a Cond with the lock l.
func NewCond(l *Mutex) *Cond { return &Cond{L: l} }

// Wait unlocks c.L, which must be locked, and waits for Signal or Broadcast without
// the executor's turn, and on fake time. Call it in a loop that checks the condition.
//
// Cancellation: it is a safe point, and with an error no Signal was used up. Either
// way c.L is locked again when it returns, however long that takes.
func (c *Cond) Wait(ctx context.Context) error {
	if c.L == nil || c.L.permits.state.Load()>>1 == 0 {
		panic("tasksync: Cond.Wait without holding Cond.L")
	}
	site, err := promise.AwaitTransform(ctx, OpCond)
	if err != nil {
		return err
	}
	c.mu.Lock() // before L is free, so that no Signal can fall in between
	c.L.Unlock()
	defer c.relock(site)
	_, err = c.waiters.Wait(&site, OpCond, &c.mu, struct{}{}, nil, func(struct{}) { c.Signal() })
	return err
}

// relock is Lock with no safe point and no cancellation.
func (c *Cond) relock(site promise.Site) {
	p := &c.L.permits
	locked := p.tryAcquire(1, 1)
	defer func() {
		if !locked { // a hook has panicked, and the caller is going to unlock
			_ = p.wait(promise.Locate(context.Background()), OpLock, 1, 1)
		}
		p.holder.Store(site.TaskID())
	}()
	locked = locked || p.wait(promise.Locate(context.WithoutCancel(site.Context())), OpLock, 1, 1) == nil
}

// Signal wakes the oldest waiter, if there is one.
func (c *Cond) Signal() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiters.Front() != nil {
		c.waiters.WakeFront()
	}
}

// Broadcast wakes every waiter.
func (c *Cond) Broadcast() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiters.WakeAll()
}
