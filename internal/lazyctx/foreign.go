package lazyctx

import (
	"context"
	"time"

	"github.com/cotask/cotask/internal/cancelerr"
)

// foreign is the inputs of a Context that have to be polled.
type foreign struct {
	parentDone <-chan struct{} // nil unless the parent is foreign and can end
	tokens     []token
	above      *Context // the nearest, whether or not a foreign context lies between
	next       *Context // the next up to poll
	cut        bool     // the chain had got too long, and begins again here
	length     int      // of the chain of next, with this one

	stops []func() bool // guarded by Context.mu
}

type token struct {
	ctx   context.Context
	done  <-chan struct{} // nil if ctx is a Context that polls nothing, such as a Source's
	watch Watch           // on such a Context
}

// maxPolled bounds the cost of Err under deep nesting.
const maxPolled = 16

func (c *Context) addInputs(above *Context, parentDone <-chan struct{}, tokens []context.Context) {
	f := &foreign{parentDone: parentDone, tokens: make([]token, len(tokens)), above: above, length: 1}
	c.foreign = f
	polls := parentDone != nil
	for i, ctx := range tokens {
		f.tokens[i].ctx = ctx
		if own, ok := ctx.(*Context); !ok || own.polled != nil {
			f.tokens[i].done = ctx.Done()
			polls = polls || f.tokens[i].done != nil
		}
		if deadline, ok := ctx.Deadline(); ok {
			c.addDeadline(deadline)
		}
	}
	if !polls {
		return
	}
	c.polled = c
	if above != nil && above.polled != nil {
		f.next = above.polled
		if parentDone != nil && above.canBeStdChild() && len(above.polled.foreign.tokens) == 0 {
			f.next = f.next.foreign.next // package context passes on to parent whatever ends above
		}
	}
	if f.next != nil {
		f.length += f.next.foreign.length
	}
	if f.length > maxPolled {
		f.next, f.length, f.cut = nil, 1, true
	}
}

// addDeadline records that of a token, even if it is not the earliest: the token may fire
// first all the same, and then the std context has to be one that can say DeadlineExceeded.
func (c *Context) addDeadline(deadline time.Time) {
	if !c.wouldAdvance(deadline) {
		deadline, _ = c.Deadline()
	}
	c.timeout = &Timeout{at: deadline}
}

// harden has a cancellation pushed to c, which is a top, and to the tops above it, so that nobody
// need poll them. One that begins in a Context then arrives before its Cancel returns. This is
// left until it is needed, since it takes the lock of each Context above.
func (c *Context) harden() {
	for c.foreign != nil && c.foreign.parentDone != nil && c.state.Load()&hardened == 0 && c.state.Or(hardened)&hardened == 0 {
		c.watchParent()
		above := c.foreign.above
		if above == nil {
			return
		}
		w := new(Watch)
		above.add(w, (*poller)(c))
		c.onEnd(func() bool { w.Stop(); return true })
		c = above.top
	}
}

// watchTokens watches from the start, since polling could not tell which of two came first.
func (c *Context) watchTokens() {
	for i := range c.foreign.tokens {
		if t := &c.foreign.tokens[i]; t.done != nil {
			c.onEnd(context.AfterFunc(t.ctx, c.pollAndWait))
		} else if own, ok := t.ctx.(*Context); ok {
			own.add(&t.watch, (*poller)(c))
			c.onEnd(func() bool { t.watch.Stop(); return true })
		}
	}
	c.poll()
}

// watchParent has c poll once its foreign parent has ended.
func (c *Context) watchParent() {
	if c.foreign != nil && c.foreign.parentDone != nil && c.state.Load()&(watched|closed) == 0 && c.state.Or(watched)&watched == 0 {
		c.onEnd(context.AfterFunc(c.parent, c.pollAndWait))
	}
}

func (c *Context) onEnd(stop func() bool) {
	c.mu.Lock()
	ended := c.ending.Load() != nil
	if !ended {
		c.foreign.stops = append(c.foreign.stops, stop)
	}
	c.mu.Unlock()
	if ended {
		stop()
	}
}

// stop undoes the watching, once c has ended and stops can no longer grow.
func (f *foreign) stop() {
	for _, stop := range f.stops {
		stop()
	}
	f.stops = nil
}

// poll ends c if a foreign input at or above it has ended.
func (c *Context) poll() {
	if c.ending.Load() == nil && c.polled.anyFired() {
		c.catchUp(false)
	}
}

// pollAndWait is poll for a goroutine that cannot be inside an ending: see Context.end.
func (c *Context) pollAndWait() {
	if c.ending.Load() == nil && c.polled.anyFired() {
		c.catchUp(true)
	}
}

// anyFired may be called on nil.
func (c *Context) anyFired() bool {
	for ; c != nil; c = c.foreign.next {
		if isClosed(c.foreign.parentDone) || len(c.foreign.tokens) > 0 && c.foreign.fired() {
			return true
		}
	}
	return false
}

// catchUp goes from the top down, since ending one Context closes the input of the next.
// It ends each one itself, because another goroutine may be half way through telling them.
func (c *Context) catchUp(wait bool) {
	p := c.polled
	if p.foreign.next != nil {
		p.foreign.above.catchUp(wait)
	}
	if p.top != p && p.foreign.above.ending.Load() != nil {
		p.end(p.foreign.above.ending.Load(), wait)
	} else if p.foreign.fired() {
		p.end(p.foreign.ending(p), wait)
	}
	if e := p.ending.Load(); e != nil {
		c.end(e, wait)
	}
}

func (f *foreign) parentFired() bool { return f != nil && isClosed(f.parentDone) }

func (f *foreign) fired() bool { return f.parentFired() || f.firedToken() != nil }

func (f *foreign) firedToken() context.Context {
	for i := range f.tokens {
		t := &f.tokens[i]
		if own, ok := t.ctx.(*Context); isClosed(t.done) || ok && t.done == nil && own.ending.Load() != nil {
			return t.ctx
		}
	}
	return nil
}

// ending returns the reason of the input of c that has fired.
func (f *foreign) ending(c *Context) *Ending {
	if e := c.ending.Load(); e != nil {
		return e
	}
	if f.parentFired() {
		// Not context.Cause, which waits until the parent has woken everybody.
		return &Ending{kind: c.parent.Err(), std: c.parent}
	}
	token := f.firedToken()
	return &Ending{kind: token.Err(), cause: cancelerr.FromToken(token)}
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}
