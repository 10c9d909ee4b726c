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
	timer           *time.Timer // nil unless there is a deadline

	// signal supplies Done. If the embedded context did, package context would see through this one, and a
	// context derived from it would have that one's Err, which is never DeadlineExceeded.
	signal context.Context
}

// causeDelay is how long past the deadline the body waits to hear the cause from its caller.
const causeDelay = 50 * time.Millisecond

// newCallContext returns a context that has no deadline if deadline is zero.
func newCallContext(values context.Context, deadline time.Time) *callContext {
	inner, cancel := context.WithCancelCause(values)
	signal, release := context.WithCancel(inner)
	c := &callContext{Context: inner, cancel: func(cause error) { cancel(cause); release() }, deadline: deadline, signal: signal}
	if !deadline.IsZero() {
		c.timer = time.AfterFunc(time.Until(deadline.Add(causeDelay)), func() { c.cancel(context.DeadlineExceeded) })
	}
	return c
}

// release is called when the body has ended.
func (c *callContext) release() {
	if c.timer != nil {
		c.timer.Stop()
	}
	c.cancel(nil)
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
