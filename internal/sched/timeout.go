package sched

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/internal/cancelerr"
)

// A Timeout is the region of one attempt under the modifier Timeout.
type Timeout struct {
	frame Frame
	timer timer
	cause *cancelerr.TaskTimeout // nil if the deadline above comes first
}

// A timer is a context from context.WithDeadlineCause. Its cancel function takes no cause, so this
// wrapper answers errReturned when context.Cause is asked why the task's context has ended.
type timer struct {
	context.Context
	stop     context.CancelFunc
	returned atomic.Bool // stop is what has cancelled it
}

// OpenTimeout returns a region under s that also ends when the named task has run for d.
func OpenTimeout(s Site, task string, d time.Duration) *Timeout {
	t, deadline := new(Timeout), time.Now().Add(d)
	t.frame.linkRegion(s)
	if above, ok := t.frame.signal.Deadline(); !ok || deadline.Before(above) {
		t.cause = &cancelerr.TaskTimeout{Task: task, After: d}
		t.timer.Context, t.timer.stop = context.WithDeadlineCause(t.frame.signal, deadline, t.cause)
	} else {
		t.timer.Context, t.timer.stop = context.WithCancel(t.frame.signal)
	}
	t.frame.signal = &t.timer
	return t
}

// Context returns the context for the attempt.
func (t *Timeout) Context() context.Context { return &t.frame }

// Fired returns the cause if t's own deadline is what has ended its context, and otherwise nil.
// It goes by the clock too, since a client that reads the deadline can fail before the timer fires.
func (t *Timeout) Fired() *cancelerr.TaskTimeout {
	if !cancelerr.HasEnded(&t.frame) {
		return nil
	}
	if cause := context.Cause(t.timer.Context); cause != nil && cause != t.cause {
		return nil
	}
	return t.cause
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
