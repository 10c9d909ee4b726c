// Package merge gives a context more than one parent, which package context cannot do.
//
// A merged context is an ordinary child of its first parent. Its other parents are called tokens.
// context.AfterFunc cancels it when a token fires, but does so on a new goroutine, a moment
// later. So every safe point calls Poll first, and never misses a token that has fired.
package merge

import (
	"context"
	"slices"
	"sync"

	"github.com/cotask/cotask/internal/cancelerr"
)

// A Context is cancelled as soon as its parent or one of its tokens is.
type Context struct {
	context.Context
	cancel context.CancelCauseFunc
	stops  []func() bool // these end the watch on each token

	polled []polledToken // the tokens that are not a Source
	above  *Context      // the next one for Poll to look at; may be nil
}

// A Token is a context that can cancel a merged one.
type Token struct {
	context.Context
	// Merged is the nearest merged context that the token derives from, or nil.
	Merged *Context
}

type polledToken struct {
	done   <-chan struct{}
	merged *Context
	fire   func()
}

// New returns a child of parent that the tokens cancel too. above is the nearest merged context
// that parent derives from, or nil. The caller must call Cancel in the end.
func New(parent context.Context, above *Context, tokens []Token) *Context {
	c := &Context{above: above}
	c.Context, c.cancel = context.WithCancelCause(parent)
	for _, token := range tokens {
		c.watch(token)
	}
	c.pollOwn()
	for _, token := range tokens {
		c.adoptDeadline(token)
	}
	// A recursion often merges the same token at every level. Polling it once is enough.
	sameToken := func(a, b polledToken) bool { return a.done == b.done }
	if above != nil && (above.polled == nil || slices.EqualFunc(c.polled, above.polled, sameToken)) {
		c.above = above.above
	}
	return c
}

func (c *Context) watch(token Token) {
	cause := sync.OnceValue(func() error { return cancelerr.FromToken(token, token.Err()) })
	fire := func() {
		// A deadline is left to the timer of adoptDeadline, since c.cancel can only say Canceled.
		_, hasDeadline := token.Deadline()
		if !hasDeadline || token.Err() != context.DeadlineExceeded {
			c.cancel(cause())
		}
	}
	if source, ok := token.Context.(*Source); ok {
		c.stops = append(c.stops, source.onCancel(fire))
	} else if token.Done() != nil {
		if token.Merged == c.above {
			token.Merged = nil // Poll gets there anyway
		}
		c.polled = append(c.polled, polledToken{token.Done(), token.Merged, fire})
		c.stops = append(c.stops, context.AfterFunc(token, fire))
	}
}

// adoptDeadline gives c the deadline of token, if that is the earliest so far.
func (c *Context) adoptDeadline(token Token) {
	deadline, ok := token.Deadline()
	if !ok || token.Done() == nil {
		return
	}
	if current, has := c.Deadline(); !has || deadline.Before(current) {
		timed, stop := context.WithDeadlineCause(c.Context, deadline, cancelerr.FromToken(token, context.DeadlineExceeded))
		c.Context, c.stops = timed, append(c.stops, func() bool { stop(); return true })
	}
}

// Poll cancels c, and the merged contexts that it depends on, if their tokens have fired.
func (c *Context) Poll() {
	for ; c != nil; c = c.above {
		for _, token := range c.polled {
			for m := token.merged; m != nil; m = m.above {
				m.pollOwn()
			}
		}
		c.pollOwn()
	}
}

func (c *Context) pollOwn() {
	for _, token := range c.polled {
		select {
		case <-token.done:
			token.fire()
		default:
		}
	}
}

// Cancel cancels c, and lets go of its tokens. It may be repeated.
func (c *Context) Cancel(cause error) {
	c.pollOwn() // a token that has fired came first
	c.cancel(cause)
	for _, stop := range c.stops {
		stop()
	}
}
