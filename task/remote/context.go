package remote

import (
	"context"
	"errors"
	"time"
)

// A callContext is a body's. Package context fixes the cause of a deadline beforehand, and this one's comes
// from the caller when the time is up.
type callContext struct {
	context.Context // has the values and the cause
	cancel          context.CancelCauseFunc
	deadline        time.Time

	// Children would copy the other's Err if they could see that its Done was ours.
	signal context.Context
}

func newCallContext(values context.Context) *callContext {
	inner, cancel := context.WithCancelCause(values)
	signal, release := context.WithCancel(inner)
	return &callContext{Context: inner, cancel: func(cause error) { cancel(cause); release() }, signal: signal}
}

// causeDelay is how long past the deadline the body waits to hear the cause from its caller.
const causeDelay = 50 * time.Millisecond

// limit sets the deadline, unless left is zero. It comes before the context is used.
func (c *callContext) limit(left time.Duration) (stop func() bool) {
	if left == 0 {
		return func() bool { return false }
	}
	c.deadline = time.Now().Add(left)
	return time.AfterFunc(max(left, left+causeDelay), func() { c.cancel(context.DeadlineExceeded) }).Stop
}

func (c *callContext) Deadline() (time.Time, bool) { return c.deadline, !c.deadline.IsZero() }

func (c *callContext) Done() <-chan struct{} { return c.signal.Done() }

func (c *callContext) AfterFunc(fn func()) (stop func() bool) { return context.AfterFunc(c.signal, fn) }

func (c *callContext) Err() error {
	if c.signal.Err() == nil {
		return nil
	}
	if cause := context.Cause(c.Context); errors.Is(cause, context.DeadlineExceeded) && !errors.Is(cause, context.Canceled) {
		return context.DeadlineExceeded
	}
	return context.Canceled
}
