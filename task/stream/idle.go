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

// IdleTimeout makes the stream fail if it stalls. The first value must arrive within first. Each
// later value, and the end of the stream, must arrive within between. A duration of zero means no
// limit.
//
// The clock runs only while the consumer or the next stage is waiting for a value, and not while it
// is working on one. A stage such as [Map] asks for values ahead of the consumer. So if your source
// waits for the consumer, for example for an acknowledgement, call IdleTimeout on the last stage
// and not on the source.
//
// On a timeout, the stream fails with a [net.Error] that matches [context.DeadlineExceeded]. That
// error is always reported as a failure, and is never mistaken for the caller's own deadline. All
// the work in the earlier stages is cancelled, and a circuit breaker around that work counts the
// timeout as a failure. A value that arrives after the timeout is discarded.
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
