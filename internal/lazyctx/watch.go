package lazyctx

import (
	"context"

	"github.com/cotask/cotask/internal/list"
)

// A Watcher is told when a context ends, perhaps inside Cancel. It must not block, nor
// cancel that context.
type Watcher interface{ Ended(*Ending) }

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
		watcher.Ended(e)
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
func (c *Context) tellNext(e *Ending) bool {
	var watcher Watcher
	c.mu.Lock()
	if w := c.watches.Pop(); w != nil {
		watcher = w.watcher // w may be used again once the lock is free
	}
	c.mu.Unlock()
	if watcher != nil {
		watcher.Ended(e)
	}
	return watcher != nil
}

// A child is a Context as the Watcher of its parent.
type child Context

func (c *child) Ended(e *Ending) { (*Context)(c).endOrWait(e) }

// A poller is a Context as the Watcher of a token, or of what lies above a foreign parent.
type poller Context

func (p *poller) Ended(*Ending) {
	if c := (*Context)(p); c.foreign.fired() {
		c.endOrWait(c.foreign.ending(c))
	}
}

// Upstream returns the Done channel of the nearest foreign context above ctx, if ctx may
// hear of its closing a moment late. Otherwise it returns nil.
func Upstream(ctx context.Context) <-chan struct{} {
	c, _ := ctx.Value(nearestKey{}).(*Context)
	if c == nil || c.canBeStdChild() || c.top.foreign == nil || c.Done() != ctx.Done() {
		return nil
	}
	return c.top.foreign.parentDone
}
