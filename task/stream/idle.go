package stream

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/sched"
)

// IdleTimeout fails the stream if its first value takes longer than first to come, or if the next
// value or the end takes longer than between. The clock runs only while the loop or the next stage is waiting
// for a value, and not while it is busy with one. A stage such as Map asks for values ahead of the loop, so
// if your source waits for the loop, give IdleTimeout to the last stage. Zero means no limit.
//
// The error matches context.DeadlineExceeded and is a net.Error. It is a failure, and never an echo of
// the caller's own deadline. All that is at work upstream is cancelled, and a breaker there counts
// that as a failure too. A value that comes after the timeout is discarded.
//
// IdleTimeout panics if either duration is negative.
func (s *Stream[T]) IdleTimeout(first, between time.Duration) *Stream[T] {
	if first < 0 || between < 0 {
		panic(fmt.Sprintf("stream: IdleTimeout(%v, %v) with a negative duration", first, between))
	}
	return s.modify("IdleTimeout", func() {
		whole := s.flow
		s.flow = func(t *team, out sink[T]) error {
			clock, send := &idleClock{team: t, stream: s.name}, out.send
			out.send = func(it item[T]) error {
				if expired := clock.stop(); expired { // passing the value on would let a stream that has failed win a First
					it.withReceipts(out.onDone).discard(t)
					return cancel.Err(t.Context())
				}
				if err := send(it); err != nil {
					return err
				}
				clock.start("next", between)
				return nil
			}
			clock.start("first", first)
			defer clock.stop()
			return whole(t, out)
		}
	})
}

// An idleClock times a stream's waits for its values.
type idleClock struct {
	team   *team
	stream string

	mu      sync.Mutex
	alarm   sched.Alarm
	expired bool
}

// start begins the wait for the first or the next value.
func (c *idleClock) start(which string, limit time.Duration) {
	if limit == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.alarm.Set(sched.Locate(c.team.Context()), limit, &c.mu, func() { c.expire(which, limit) })
}

// stop ends the wait, and reports whether it has failed the stream.
func (c *idleClock) stop() (expired bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.alarm.Stop()
	return c.expired
}

// expire fails the stream. c.mu is held.
func (c *idleClock) expire(which string, limit time.Duration) {
	if cancelerr.HasEnded(c.team.Context()) { // a stream that is stopping may take its time
		return
	}
	c.expired = true
	text := fmt.Sprintf("stream %q timed out after waiting %v for its %s value", c.stream, limit, which)
	c.team.Failures().Add(c.team.Outer, &idleError{text: text, timeout: cancelerr.TaskTimeout{Task: c.stream, After: limit}})
	c.team.Cancel(sched.Because(&idleCause{text}))
}

// An idleError wraps a task's own timeout, since that matches DeadlineExceeded without being an echo.
type idleError struct {
	errtree.NetTimeout
	text    string
	timeout cancelerr.TaskTimeout
}

func (e *idleError) Error() string { return e.text }
func (e *idleError) Unwrap() error { return &e.timeout }

// An idleCause tells the work upstream that it is cancelled because it has taken too long.
type idleCause struct{ text string }

func (c *idleCause) Error() string      { return c.text }
func (*idleCause) Is(target error) bool { return target == cancelerr.ErrCallerTimedOut }

// causeOfStop returns the cause with which a stage that runs under ctx cancels its calls. Their
// contexts are not derived from ctx, so an idle timeout has to be passed on.
func causeOfStop(ctx context.Context) error {
	if cause := context.Cause(ctx); errtree.Is(cause, cancelerr.ErrCallerTimedOut) {
		return cause
	}
	return stageEnded
}
