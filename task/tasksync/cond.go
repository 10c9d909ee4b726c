package tasksync

import (
	"context"
	"sync"

	"github.com/cotask/cotask/internal/observe/watched"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// A Cond lets tasks wait for a change in what a Mutex guards, as sync.Cond does.
// The zero value is ready once L is set.
type Cond struct {
	L *Mutex

	mu      sync.Mutex
	waiters sched.WaitList[struct{}]
}

// NewCond returns a Cond with the lock l.
func NewCond(l *Mutex) *Cond { return &Cond{L: l} }

// Wait unlocks c.L, which must be locked, and waits for Signal or Broadcast without
// the executor's turn, and on fake time. Call it in a loop that checks the condition.
//
// Cancellation: it is a safe point, and with an error no Signal was used up. Either
// way c.L is locked again when it returns, however long that takes.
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

// Signal wakes the oldest waiter, if there is one.
func (c *Cond) Signal() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiters.WakeOne()
}

// Broadcast wakes every waiter.
func (c *Cond) Broadcast() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiters.WakeAll()
}
