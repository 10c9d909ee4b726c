// Package merge gives a context more than one parent, which package context cannot do.
//
// A merged context is an ordinary child of its first parent. Its other parents are called tokens.
// context.AfterFunc cancels it when a token fires, but does so on a new goroutine, a moment
// later. So every safe point calls Poll first, which looks at the tokens itself.
package merge

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/internal/failure/cancelerr"
)

// A Context is cancelled as soon as its parent or one of its tokens is.
type Context struct {
	context.Context
	cancel context.CancelCauseFunc
	stops  []func() bool // these end the watch on each token

	hasTimer bool // for the deadline of a token

	polled  []polledToken // the tokens that are not a Source
	above   *Context      // the nearest merged context above that has any of those; may be nil
	checked atomic.Uint64 // the value of cancels when all that c depends on was last polled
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
		c.adoptDeadline(token)
	}
	for _, token := range tokens {
		c.watch(token)
	}
	// A recursion often merges the same token at every level. Polling it once is enough.
	sameToken := func(a, b polledToken) bool { return a.done == b.done && a.merged == b.merged }
	if above != nil && (above.polled == nil || slices.EqualFunc(c.polled, above.polled, sameToken)) {
		c.above = above.above
	}
	c.pollOwn()
	return c
}

// timerLag is how late a timer may be. A context that outlives its deadline by more than this is
// taken to be on a fake clock.
const timerLag = 100 * time.Millisecond

// adoptDeadline gives c a timer for the deadline of token, unless an earlier deadline is in force.
// c.cancel can only say Canceled, and the children of c have to hear DeadlineExceeded.
func (c *Context) adoptDeadline(token Token) {
	deadline, ok := token.Deadline()
	if current, has := c.Deadline(); !ok || token.Done() == nil || has && current.Before(deadline) {
		return
	}
	if err := token.Err(); err == context.DeadlineExceeded || err == nil && time.Since(deadline) < timerLag {
		timed, stop := context.WithDeadlineCause(c.Context, deadline, cancelerr.FromToken(token, context.DeadlineExceeded))
		c.Context, c.hasTimer, c.stops = timed, true, append(c.stops, func() bool { stop(); return true })
	}
}

func (c *Context) watch(token Token) {
	cause := sync.OnceValue(func() error { return cancelerr.FromToken(token, token.Err()) })
	fire := func() {
		c.awaitDueTimer(token)
		c.cancel(cause())
	}
	if source, ok := token.Context.(*Source); ok {
		c.stops = append(c.stops, source.onCancel(fire))
	} else if token.Done() != nil {
		c.polled = append(c.polled, polledToken{token.Done(), token.Merged, fire})
		c.stops = append(c.stops, context.AfterFunc(token, fire))
	}
}

// awaitDueTimer lets a timer that is due cancel c before token does, so that c reports DeadlineExceeded.
// The timer is either c's own, or that of a parent whose deadline was just before the token's.
func (c *Context) awaitDueTimer(token Token) {
	deadline, ok := c.Deadline()
	if ok && time.Until(deadline) <= 0 && (c.hasTimer || token.Err() == context.DeadlineExceeded) {
		select {
		case <-c.Done():
		case <-time.After(timerLag):
		}
	}
}

// cancels counts the calls of cotask's Cancel methods. Those promise that every safe point below
// them fails from then on, however many merged contexts lie between.
var cancels atomic.Uint64

// NoteCancel is for a Cancel method, which calls it after it has cancelled its context.
func NoteCancel() { cancels.Add(1) }

// pollDepth bounds the cost of a safe point in a deep recursion that merges at every level.
const pollDepth = 16

// Poll cancels c, or a merged context above it, if one of its tokens has fired. It looks at the
// nearest few only, unless a Cancel method has been called since it last looked at them all.
func (c *Context) Poll() {
	c.pollAll(cancels.Load())
	for depth := 0; c != nil && depth < pollDepth; depth++ {
		c.pollOwn()
		c = c.above
	}
}

func (c *Context) pollAll(cancelsSoFar uint64) {
	if c == nil || c.checked.Load() >= cancelsSoFar {
		return
	}
	c.above.pollAll(cancelsSoFar)
	for _, token := range c.polled {
		token.merged.pollAll(cancelsSoFar)
	}
	c.pollOwn()
	c.checked.Store(cancelsSoFar)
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
