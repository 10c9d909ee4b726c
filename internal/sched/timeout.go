package sched

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/internal/cancelerr"
)

// A Timeout is the region of one attempt under the modifier Timeout.
type Timeout struct {
	frame    Frame
	timer    context.Context // from context.WithDeadlineCause
	stop     context.CancelFunc
	after    time.Duration
	isFirst  bool        // its deadline comes before the one above
	returned atomic.Bool // stop is what has cancelled timer
}

// OpenTimeout returns a region under s that also ends when the named task has run for d.
func OpenTimeout(s Site, task string, d time.Duration) *Timeout {
	t, deadline := new(Timeout), time.Now().Add(d)
	t.frame.linkRegion(s)
	t.frame.name, t.after = task, d
	above, hasDeadline := t.frame.signal.Deadline()
	t.isFirst = !hasDeadline || deadline.Before(above)
	if deadline.Equal(above) {
		deadline = deadline.Add(1) // so that it has no timer, which could overtake the one above
	}
	t.timer, t.stop = context.WithDeadlineCause(t.frame.signal, deadline, (*timeoutCause)(t))
	t.frame.signal = (*timeoutSignal)(t)
	return t
}

// Context returns the context for the attempt.
func (t *Timeout) Context() context.Context { return &t.frame }

// Fired returns the cause if t's own deadline is what has ended its context, and otherwise nil.
// It goes by the clock too, since a client that reads the deadline can fail before the timer fires.
func (t *Timeout) Fired() cancelerr.TaskTimeout {
	own := (*timeoutCause)(t)
	if !cancelerr.HasEnded(&t.frame) || cmp.Or[error](context.Cause(t.timer), own) != own || !t.isFirst {
		return nil
	}
	return own
}

// Close is Region.Close.
func (t *Timeout) Close() { t.frame.End(t) }

// Returned implements Canceller.
func (t *Timeout) Returned() {
	if t.timer.Err() == nil {
		t.returned.Store(true)
	}
	t.stop()
}

// A timeoutCause is a Timeout as the cause of its own cancellation. That saves an allocation in
// every attempt, though few time out.
type timeoutCause Timeout

func (c *timeoutCause) Error() string {
	return fmt.Sprintf("%v: task %q timed out after %v", context.DeadlineExceeded, c.frame.name, c.after)
}

func (c *timeoutCause) CancellingTask() string { return c.frame.name }
func (*timeoutCause) Is(target error) bool     { return target == context.DeadlineExceeded }
func (*timeoutCause) Timeout() bool            { return true }
func (*timeoutCause) Temporary() bool          { return true }

// A timeoutSignal is a Timeout as its timer. The cancel function of that takes no cause, so this
// supplies errReturned to those who ask the task's context.
type timeoutSignal Timeout

func (s *timeoutSignal) Deadline() (time.Time, bool) { return s.timer.Deadline() }
func (s *timeoutSignal) Done() <-chan struct{}       { return s.timer.Done() }
func (s *timeoutSignal) Err() error                  { return s.timer.Err() }

func (s *timeoutSignal) Value(key any) any {
	if s.returned.Load() && key == cancelKey {
		return returnedContext.Value(key)
	}
	return s.timer.Value(key)
}

// returnedContext has errReturned as its cause. Only a context from package context can give
// context.Cause an answer.
var returnedContext = func() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	cancel(errReturned)
	return ctx
}()
