package lazyctx

import (
	"context"

	"github.com/cotask/cotask/internal/list"
)

// A Watcher is told when a context ends, perhaps inside Cancel. It must not block, nor
// cancel that context. The arguments are for Contexts: see Context.end.
type Watcher interface{ Ended(e *Ending, wait bool) }

// A Watch is a Watcher's place on a Context. The zero value is stopped.
type Watch struct {
	node    list.Node[Watch]
	on      *Context
	watcher Watcher
}

// Watch has watcher told when c ends, or at once if it has. Unlike context.AfterFunc it
// allocates nothing, and does not need Done.
func (c *Context) Watch(w *Watch, watcher Watcher) {
	c.top.watchParent()
	c.poll()
	c.add(w, watcher)
}

func (c *Context) add(w *Watch, watcher Watcher) {
	w.on, w.watcher = c, watcher
	c.mu.Lock()
	e := c.ending.Load()
	if e == nil {
		c.watches.Push(&w.node, w)
	}
	c.mu.Unlock()
	if e != nil {
		watcher.Ended(e, false)
	}
}

// Stop ends the watch. The watcher may be being told meanwhile.
func (w *Watch) Stop() {
	if c := w.on; c != nil {
		c.mu.Lock()
		c.watches.Remove(&w.node)
		c.mu.Unlock()
	}
}

// tellNext tells one watcher, and reports whether there was one.
func (c *Context) tellNext(e *Ending, wait bool) bool {
	var watcher Watcher
	c.mu.Lock()
	if w := c.watches.Pop(); w != nil {
		watcher = w.watcher // w may be used again once the lock is free
	}
	c.mu.Unlock()
	if watcher != nil {
		watcher.Ended(e, wait)
	}
	return watcher != nil
}

// A child is a Context as the Watcher of its parent.
type child Context

func (c *child) Ended(e *Ending, wait bool) { (*Context)(c).end(e, wait) }

// A poller is a Context as the Watcher of a token, or of what lies above a foreign parent.
type poller Context

func (p *poller) Ended(_ *Ending, wait bool) {
	c := (*Context)(p)
	if !c.foreign.fired() {
		return
	}
	if c.top != c { // what lies above may have ended first, unnoticed
		c.foreign.above.poll()
	}
	c.end(c.foreign.ending(c), wait)
}

// Upstream is for a select that must not take an item which comes after a cancellation. It
// returns the Done channel of the nearest foreign context above ctx, if that of ctx closes only
// a moment after it. Otherwise it returns nil.
func Upstream(ctx context.Context) <-chan struct{} {
	c, _ := ctx.Value(nearestKey{}).(*Context)
	if c == nil || c.canBeStdChild() || c.top.foreign == nil || c.Done() != ctx.Done() {
		return nil
	}
	return c.top.foreign.parentDone
}
