package sched

import (
	"context"
	"sync/atomic"
	"time"
)

// A Timeout is the region of one attempt under the modifier Timeout.
type Timeout struct {
	frame Frame
	timer timer
}

// A timer is a context from context.WithDeadlineCause. Its cancel function takes no cause, so this
// wrapper answers errReturned when context.Cause is asked why the task's context has ended.
type timer struct {
	context.Context
	stop     context.CancelFunc
	returned atomic.Bool // stop is what has cancelled it
	isFirst  bool        // its deadline comes before any further up
}

// OpenTimeout returns a region under s that also ends after d, with that cause.
func OpenTimeout(s Site, d time.Duration, cause error) *Timeout {
	t, deadline := new(Timeout), time.Now().Add(d)
	t.frame.linkRegion(s)
	above, hasDeadline := t.frame.signal.Deadline()
	t.timer.isFirst = !hasDeadline || deadline.Before(above)
	if t.timer.isFirst {
		t.timer.Context, t.timer.stop = context.WithDeadlineCause(t.frame.signal, deadline, cause)
	} else {
		t.timer.Context, t.timer.stop = context.WithCancel(t.frame.signal)
	}
	t.frame.signal = &t.timer
	return t
}

// Context returns the context for the attempt.
func (t *Timeout) Context() context.Context { return &t.frame }

// Fired reports whether t's own deadline, which has that cause, is what has ended its context.
// It goes by the clock too, since a client that reads the deadline can fail before the timer fires.
func (t *Timeout) Fired(cause error) bool {
	if found := context.Cause(t.timer.Context); found != nil {
		return found == cause
	}
	deadline, _ := t.timer.Deadline()
	return t.timer.isFirst && time.Until(deadline) <= 0
}

// Close is Region.Close.
func (t *Timeout) Close() { t.frame.End(t) }

// FinishClosing implements Closer.
func (t *Timeout) FinishClosing() {
	if t.timer.Err() == nil {
		t.timer.returned.Store(true)
	}
	t.timer.stop()
}

func (t *timer) Value(key any) any {
	if t.returned.Load() && key == cancelKey {
		return returnedContext.Value(key)
	}
	return t.Context.Value(key)
}

// returnedContext has errReturned as its cause. Only a context from package context can give
// context.Cause an answer.
var returnedContext = func() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	cancel(errReturned)
	return ctx
}()
