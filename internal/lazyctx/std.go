package lazyctx

import (
	"context"
	"time"
)

// cancelKey is the private key through which package context finds a context's cause, and
// the std context that a child attaches to.
var cancelKey = func() any {
	var probe keyProbe
	_ = context.Cause(&probe)
	return probe.asked
}()

type keyProbe struct {
	context.Context
	asked any
}

func (*keyProbe) Err() error          { return context.Canceled }
func (p *keyProbe) Value(key any) any { p.asked = key; return nil }

// standard returns the std context behind c, making it if need be.
func (c *Context) standard() context.Context {
	if c.state.Load()&hasStd == 0 {
		c.makeStandard()
	}
	return c.std
}

func (c *Context) makeStandard() {
	c.mu.Lock()
	isFed := !c.canBeStdChild()
	if c.std == nil {
		if isFed {
			c.std = dropCancel(context.WithCancel((*feed)(c)))
		} else {
			c.std, c.cancel = context.WithCancelCause(c.parent)
		}
		if e := c.ending.Load(); e != nil {
			c.closeStd(e)
		}
		c.state.Or(hasStd)
	}
	c.mu.Unlock()
	if isFed {
		c.top.harden()
	}
}

// dropCancel is for a context that endStd ends.
func dropCancel(ctx context.Context, _ context.CancelFunc) context.Context { return ctx }

// canBeStdChild reports whether a plain std child of the parent will do, which hears of a
// cancellation with no goroutine. Its cancel function cannot say DeadlineExceeded, though.
func (c *Context) canBeStdChild() bool { return c.top == c && c.timeout == nil }

// closeStd ends the std context, if there is one. c.mu is held.
func (c *Context) closeStd(e *Ending) {
	switch {
	case c.endStd != nil:
		c.endStd()
	case c.cancel == nil:
	case e.cause == nil:
		// The parent has ended, and package context is ending std without calling back here.
		// To call cancel would make a deadline Canceled.
		<-c.std.Done()
	default:
		c.cancel(e.cause)
	}
}

// A feed is the parent of a Context's std context. Package context hands its AfterFunc
// method a function that ends the child with the feed's Err and cause. That is the only way
// to end a std context with DeadlineExceeded, other than a timer of its own.
type feed Context

// open is never closed, and package context only polls it.
var open = make(chan struct{})

func (*feed) Done() <-chan struct{}         { return open }
func (f *feed) Deadline() (time.Time, bool) { return (*Context)(f).Deadline() }

func (f *feed) Err() error {
	if e := f.ending.Load(); e != nil {
		return e.kind
	}
	return nil
}

func (f *feed) Value(key any) any {
	if e := f.ending.Load(); e != nil {
		return e.carrier().Value(key)
	}
	return nil
}

func (f *feed) AfterFunc(end func()) (stop func() bool) {
	f.endStd = end
	return func() bool { return false }
}
