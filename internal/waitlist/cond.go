package waitlist

import (
	"sync"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/list"
	"github.com/cotask/cotask/promise"
)

// A Cond is a List for callers that check a condition in a loop, again and again. Its
// waits allocate nothing and make no select, which ties it to one synctest bubble, and
// means that the caller must see to a WakeAll when a waiter's context is cancelled.
type Cond struct {
	list  List[struct{}]
	spare list.List[waiter[struct{}]]
}

// WakeFront wakes the oldest waiter, and reports whether there was one.
func (c *Cond) WakeFront() bool { return c.list.Len() > 0 && c.list.WakeFront() }

// WakeAll wakes every waiter.
func (c *Cond) WakeAll() { c.list.WakeAll() }

// Await unlocks mu and parks, unless the site is cancelled: then it returns that.
// It returns with mu locked, even if a hook panics.
func (c *Cond) Await(site *promise.Site, op promise.Op, mu *sync.Mutex) error {
	if err := cancel.Err(site.Context()); err != nil {
		return err
	}
	w := c.spare.Pop()
	if w == nil {
		w = new(waiter[struct{}])
	}
	c.list.waiters.Push(&w.node, w)
	mu.Unlock()
	defer func() {
		mu.Lock()
		w.Reset()
		c.spare.Push(&w.node, w)
	}()
	w.Join(site, op, func() {
		mu.Lock()
		defer mu.Unlock()
		c.WakeAll()
	})
	return nil
}
