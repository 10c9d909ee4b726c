package cancel

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/internal/errtree"
)

// A Context is a context.WithCancelCause that costs nothing until someone asks
// for its Done channel. It is low-level.
//
// Until then Err polls the parent. From then on a real std context stands
// behind it, so that std children attach to it directly: they are cancelled
// synchronously and need no goroutine.
//
// Call Init, then SetTimeout or AddTokens, before sharing it. Every Context
// must be cancelled in the end.
type Context struct {
	parent context.Context
	inputs *inputs // nil unless there is a deadline or a token

	// polled is at most maxPolled. It counts this Context and the lazy ones
	// directly above it, which is how many an Err may have to ask.
	polled uint8

	// relay is the nearest Context, at or above this one, with a token that is not
	// a Source's. Such a token reaches it only by way of a goroutine, so Err polls.
	relay *Context

	mu     sync.Mutex                 // serialises the writes to the next two
	reason atomic.Pointer[reason]     // set once, after std is cancelled
	std    atomic.Pointer[stdContext] // set once
}

// inputs are watched from the start, unlike the parent: polling could not tell
// which of two came first.
type inputs struct {
	deadline time.Time // zero if none
	expired  reason    // zero unless the deadline is before the parent's
	tokens   []Token

	timer *time.Timer   // guarded by Context.mu, as is stops
	stops []func() bool // undo the watching of the tokens
}

type stdContext struct {
	context.Context
	cancel    context.CancelCauseFunc
	stopTimer context.CancelFunc // nil unless there is a deadline
}

// maxPolled bounds the cost of Err under deep nesting.
const maxPolled = 16

var plainCancel = &reason{kind: context.Canceled, cause: context.Canceled, inherited: true}

// Init makes c a child of parent.
func (c *Context) Init(parent context.Context) {
	c.parent = parent
	if above, ok := parent.(*Context); ok {
		if above.polled == maxPolled {
			above.standard()
		} else {
			c.polled = above.polled
		}
		c.relay = above.relay
	}
	c.polled++
}

// SetTimeout makes c expire after d, with a cause that matches
// context.DeadlineExceeded and cause.
func (c *Context) SetTimeout(d time.Duration, cause error) {
	deadline := time.Now().Add(d)
	if earlier, ok := c.parent.Deadline(); ok && !deadline.Before(earlier) {
		c.inputs = &inputs{deadline: earlier} // or Deadline would be linear in the depth
		return
	}
	c.inputs = &inputs{deadline: deadline, expired: reason{kind: context.DeadlineExceeded, cause: cause, whole: true}}
	if d <= 0 {
		c.expire()
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inputs.timer = time.AfterFunc(d, c.expire)
}

func (c *Context) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.std.Load() == nil { // which has its own timer
		c.settleLocked(&c.inputs.expired)
	}
}

// Expired returns the reason if c's own timeout has ended it, and otherwise nil.
// It goes by the clock, since the timer may have yet to fire.
func (c *Context) Expired() error {
	if c.inputs.expired.kind == nil {
		return nil
	}
	if c.Err() == nil && time.Until(c.inputs.deadline) <= 0 {
		<-c.Done() // the timer is due
	}
	if c.Err() == context.DeadlineExceeded && errtree.Same(context.Cause(c), &c.inputs.expired) {
		return &c.inputs.expired
	}
	return nil
}

// AddTokens makes c end when any of the tokens fires.
// It cannot be combined with SetTimeout.
func (c *Context) AddTokens(tokens ...Token) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inputs = new(inputs)
	for _, t := range tokens {
		if t.ctx != nil {
			c.inputs.tokens = append(c.inputs.tokens, t)
			c.inputs.stops = append(c.inputs.stops, t.notify(c))
			if t.source == nil {
				c.relay = c
			}
		}
	}
	c.settleLocked(nil) // one may have fired already
}

// Parent returns the context given to Init.
func (c *Context) Parent() context.Context { return c.parent }

// Cancel cancels c and reports whether this call did so.
// A nil cause means context.Canceled.
func (c *Context) Cancel(cause error) bool {
	r, ok := cause.(*reason)
	switch {
	case ok && r.kind == context.Canceled:
	case cause == nil || cause == context.Canceled:
		r = plainCancel
	default:
		r = &reason{kind: context.Canceled, cause: cause}
	}
	return c.settle(r)
}

// Err implements context.Context.
func (c *Context) Err() error {
	if c.relay != nil && c.reason.Load() == nil {
		c.relay.pollTokens()
	}
	if r := c.reason.Load(); r != nil {
		return r.kind
	}
	watched := c.parent
	if std := c.std.Load(); std != nil {
		watched = std.Context
	}
	if watched.Err() == nil {
		return nil
	}
	c.settle(nil)
	if r := c.reason.Load(); r != nil {
		return r.kind
	}
	return nil // only under a parent whose Err is not stable
}

// pollTokens settles each relay, from c up, whose token has fired.
func (c *Context) pollTokens() {
	for c != nil {
		if slices.ContainsFunc(c.inputs.tokens, func(t Token) bool { return t.ctx.Err() != nil }) {
			c.settle(nil)
		}
		above, ok := c.parent.(*Context)
		if !ok {
			return
		}
		c = above.relay
	}
}

// Done implements context.Context.
func (c *Context) Done() <-chan struct{} { return c.standard().Done() }

// Deadline implements context.Context.
func (c *Context) Deadline() (deadline time.Time, ok bool) {
	if c.inputs == nil {
		return c.parent.Deadline()
	}
	if !c.inputs.deadline.IsZero() {
		return c.inputs.deadline, true
	}
	deadline, ok = c.parent.Deadline()
	for _, t := range c.inputs.tokens {
		if d, has := t.ctx.Deadline(); has && (!ok || d.Before(deadline)) {
			deadline, ok = d, true
		}
	}
	return deadline, ok
}

// Value implements context.Context.
func (c *Context) Value(key any) any {
	if IsContextKey(key) {
		return c.standard().Value(key)
	}
	return c.parent.Value(key)
}

func (c *Context) String() string { return fmt.Sprintf("%T.WithCancel", c.parent) }

// valueless is a cancellable std context with no values of anyone else's.
var valueless = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// IsContextKey reports whether key is the private one through which package
// context finds a context's cause and attaches children to it. A context that
// takes its values from one place and its cancellation from another must send
// that key to the latter. It is low-level.
func IsContextKey(key any) bool { return valueless.Value(key) != nil }

// firedInput returns the cancellation of the parent or of a token, if any.
func (c *Context) firedInput() *reason {
	if kind := c.parent.Err(); kind != nil {
		return &reason{kind: kind, cause: context.Cause(c.parent), inherited: true}
	}
	if c.inputs != nil {
		for _, t := range c.inputs.tokens {
			if kind := t.ctx.Err(); kind != nil {
				return &reason{kind: kind, cause: Err(t.ctx), fromToken: true}
			}
		}
	}
	return nil
}

// settle fixes the reason for good, and reports whether own became it. An input
// that has already fired comes first, whether or not anyone has noticed.
func (c *Context) settle(own *reason) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.settleLocked(own)
}

func (c *Context) settleLocked(own *reason) bool {
	if c.reason.Load() != nil {
		return false
	}
	first := cmp.Or(c.firedInput(), own)
	if std := c.std.Load(); std != nil {
		first = std.settle(first)
	}
	if first == nil {
		return false
	}
	c.reason.Store(first)
	if c.inputs != nil {
		c.inputs.stop()
	}
	return first == own
}

func (in *inputs) stop() {
	if in.timer != nil {
		in.timer.Stop()
	}
	for _, stop := range in.stops {
		stop()
	}
	in.timer, in.stops = nil, nil
}

// settle cancels s for the proposed reason, if any, and returns the one that
// s ended with: its parent or its timer may have been quicker.
func (s *stdContext) settle(proposed *reason) *reason {
	switch {
	case proposed == nil:
	case proposed.inherited && proposed.kind == context.DeadlineExceeded:
		// It is on its way down, and cancel would turn it into Canceled.
		<-s.Done()
	default:
		s.cancel(proposed.contextCause())
	}
	kind := s.Err()
	if kind == nil {
		return nil
	}
	if s.stopTimer != nil {
		s.stopTimer()
		s.cancel(nil) // the timer takes only the inner of the two out of its parent
	}
	cause := context.Cause(s.Context)
	if proposed != nil && errtree.Same(cause, proposed.contextCause()) {
		return proposed
	}
	return &reason{kind: kind, cause: cause, inherited: true}
}

// standard returns the std context behind c, making it if need be.
func (c *Context) standard() *stdContext {
	if std := c.std.Load(); std != nil {
		return std
	}
	return c.makeStandard()
}

func (c *Context) makeStandard() *stdContext {
	c.mu.Lock()
	defer c.mu.Unlock()
	if std := c.std.Load(); std != nil {
		return std
	}
	std := new(stdContext)
	switch r := c.reason.Load(); {
	case r != nil && r.kind == context.DeadlineExceeded:
		std.expireAt(context.Background(), time.Time{}, r.contextCause())
	case r != nil:
		std.Context, std.cancel = context.WithCancelCause(context.Background())
		std.cancel(r.contextCause())
	case c.inputs != nil && c.inputs.expired.kind != nil:
		c.inputs.stop()
		std.expireAt(c.parent, c.inputs.deadline, &c.inputs.expired)
	default:
		std.Context, std.cancel = context.WithCancelCause(c.parent)
	}
	c.std.Store(std)
	return std
}

// expireAt makes s a context with both a deadline and a cause for cancel,
// which no single std constructor offers.
func (s *stdContext) expireAt(parent context.Context, deadline time.Time, cause error) {
	parent, s.cancel = context.WithCancelCause(parent)
	s.Context, s.stopTimer = context.WithDeadlineCause(parent, deadline, cause)
}
