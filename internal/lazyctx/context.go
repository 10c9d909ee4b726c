// Package lazyctx is the cancellable context behind every source, group and timeout.
//
// It costs little until someone asks for its Done channel. From then on a std context
// stands behind it, so that std children attach to it with no goroutine.
//
// A cancellation reaches a Context in one of three ways:
//
//   - From another Context, it is pushed through a list, before Cancel returns.
//   - From a foreign context, which is any other kind, it is polled by Err and Done, since
//     package context calls nobody else's code while it cancels.
//   - For those who are blocked on Done meanwhile, context.AfterFunc does the polling.
//
// A top is a Context whose parent is foreign, or cannot end. A std context is fed if the
// Context ends it by hand, and is otherwise a plain child of the foreign parent.
package lazyctx

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/internal/list"
)

// A Context is a context.WithCancelCause that can have a timeout, and tokens beside its
// parent. Call Init or InitTimeout before sharing it. Cancel it in the end.
type Context struct {
	// These do not change once it is shared.
	parent  context.Context
	top     *Context // the highest that reaches this one through no foreign context
	polled  *Context // the nearest, at or above this one, that has a foreign input
	timeout *Timeout // the earliest deadline, unless that is the one above top
	foreign *foreign // nil unless it has a foreign input or a token

	link   Watch // on the Context above, if there is one
	ending atomic.Pointer[Ending]
	state  atomic.Uint32

	mu      sync.Mutex // guards watches, and the writes to the rest
	watches list.List[Watch]
	std     context.Context // set once, before hasStd
	endStd  func()          // set if std is fed; see feed
	cancel  context.CancelCauseFunc

	spreading sync.Mutex // held by whoever tells the watches
}

// The bits of Context.state.
const (
	hasStd   uint32 = 1 << iota
	closed          // ending is set, and Done is closed
	watched         // context.AfterFunc has been called on the foreign parent
	hardened        // see harden
)

// Init makes c end when parent or any of the tokens does.
func (c *Context) Init(parent context.Context, tokens ...context.Context) {
	c.attach(c.place(parent, tokens))
	if len(tokens) > 0 {
		c.watchTokens()
	}
}

// place sets the fields that depend on the inputs, and returns the Context above.
func (c *Context) place(parent context.Context, tokens []context.Context) *Context {
	c.parent, c.top = parent, c
	above, done := resolve(parent)
	if done == nil && above != nil {
		c.top, c.polled, c.timeout = above.top, above.polled, above.timeout
	}
	if done != nil || len(tokens) > 0 {
		c.addInputs(above, done, tokens)
	}
	return above
}

// attach comes last, since the Context above may end c at once.
func (c *Context) attach(above *Context) {
	if c.top != c {
		above.add(&c.link, (*child)(c))
	}
	if c.foreign != nil && c.foreign.cut {
		c.top.harden()
	}
}

// resolve finds out how ctx is cancelled. If that is exactly as some Context is, it returns
// that one and no channel. Otherwise it returns Done, and the nearest Context above if any.
func resolve(ctx context.Context) (above *Context, done <-chan struct{}) {
	if c, ok := ctx.(*Context); ok {
		return c, nil
	}
	if done = ctx.Done(); done == nil {
		return nil, nil
	}
	above, _ = ctx.Value(nearestKey{}).(*Context)
	// Contexts that have ended may share one channel, and be unrelated.
	if above != nil && above.state.Load()&hasStd != 0 && above.std.Done() == done && !isClosed(done) && sameDeadline(ctx, above) {
		return above, nil // only values lie between
	}
	return above, done
}

func sameDeadline(a, b context.Context) bool {
	at, _ := a.Deadline()
	other, _ := b.Deadline()
	return at.Equal(other)
}

// Parent returns the context given to Init.
func (c *Context) Parent() context.Context { return c.parent }

// Cancel ends c, and reports whether this call did so. An input that has fired already
// comes first, whether or not anyone has noticed. Either way, everything below c has
// ended when Cancel returns.
func (c *Context) Cancel(e *Ending) bool {
	c.poll()
	return c.end(e, true)
}

// end reports whether e is what c has ended with. With wait, it also waits for any other
// goroutine that is half way through ending c or those below it. A poll must not, since it may
// come from inside that very ending, by way of a foreign context.
func (c *Context) end(e *Ending, wait bool) bool {
	if !wait && c.ending.Load() != nil {
		return false
	}
	c.mu.Lock()
	if c.ending.Load() != nil {
		c.mu.Unlock()
		if wait {
			c.spreading.Lock()
			c.spreading.Unlock() //nolint:staticcheck // only to wait for whoever has ended it
		}
		return false
	}
	c.ending.Store(e)
	c.closeStd(e)
	c.state.Or(closed)
	watchers := c.watches.Len() > 0
	if watchers {
		c.spreading.Lock()
		defer c.spreading.Unlock()
	}
	c.mu.Unlock()

	if watchers && c.state.Load()&hasStd != 0 {
		_ = context.Cause(c.std) // waits for whoever is ending its children, which the watchers look at
	}
	for watchers {
		watchers = c.tellNext(e, wait)
	}
	c.link.Stop() // not before, or a Cancel above could return while those below are live
	if c.timeout != nil && c.timeout.ctx == c {
		c.timeout.stop()
	}
	if c.foreign != nil {
		c.foreign.stop()
	}
	return true
}

// ended returns nil until c has ended, and then not before Done is closed.
func (c *Context) ended() *Ending {
	if c.state.Load()&closed == 0 {
		c.poll()
		if c.ending.Load() == nil {
			return nil
		}
		c.mu.Lock()
		defer c.mu.Unlock()
	}
	return c.ending.Load()
}

// Err implements context.Context.
func (c *Context) Err() error {
	if c.ending.Load() == nil && !c.polled.anyFired() {
		return nil
	}
	if e := c.ended(); e != nil {
		return e.kind
	}
	return nil
}

// Done implements context.Context.
func (c *Context) Done() <-chan struct{} {
	c.poll()
	return c.standard().Done()
}

// Deadline implements context.Context.
func (c *Context) Deadline() (time.Time, bool) {
	if c.timeout != nil {
		return c.timeout.at, true
	}
	return c.top.parent.Deadline()
}

// nearestKey finds the nearest Context.
type nearestKey struct{}

// Value implements context.Context.
func (c *Context) Value(key any) any {
	switch key {
	case nearestKey{}:
		return c
	case cancelKey:
		if e := c.ended(); e != nil {
			return e.carrier().Value(key)
		}
		return c.standard().Value(key)
	}
	return c.parent.Value(key)
}

// IsOwnKey reports whether key asks about cancellation. A context that takes its values
// from one place and its cancellation from another must send such keys to the latter.
func IsOwnKey(key any) bool { return key == cancelKey || key == nearestKey{} }

func (c *Context) String() string { return fmt.Sprintf("%T.WithCancel", c.parent) }

// A Token is cancel.Token.
type Token struct{ ctx context.Context }

// TokenOf returns the token that fires when ctx ends.
func TokenOf(ctx context.Context) Token { return Token{ctx} }

// Context returns the context that ends when t fires.
func (t Token) Context() context.Context {
	if t.ctx == nil {
		return context.Background()
	}
	return t.ctx
}
