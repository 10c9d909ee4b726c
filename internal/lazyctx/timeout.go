package lazyctx

import (
	"context"
	"fmt"
	"time"

	"github.com/cotask/cotask/internal/cancelerr"
	"github.com/cotask/cotask/internal/list"
)

// A Timeout is the deadline of one task.
type Timeout struct {
	at    time.Time
	ctx   *Context // nil if it only records the deadline of a token
	task  string
	after time.Duration

	// It is on one or the other, which ctx.mu guards.
	timer *time.Timer
	clock *Clock
	node  list.Node[Timeout]
}

// InitTimeout is Init for a Context that also expires after d. It uses t, and clock unless
// that is nil.
func (c *Context) InitTimeout(parent context.Context, t *Timeout, clock *Clock, task string, d time.Duration) {
	above := c.place(parent, nil)
	t.at, t.task, t.after = time.Now().Add(d), task, d
	isFirst := c.wouldAdvance(t.at)
	if isFirst {
		t.ctx, c.timeout = c, t
	}
	c.attach(above)
	switch {
	case isFirst && d <= 0:
		t.expire()
	case isFirst:
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.ending.Load() != nil {
			return
		}
		if clock != nil && clock.add(t) {
			t.clock = clock
		} else {
			t.timer = time.AfterFunc(d, t.expire)
		}
	}
}

func (c *Context) wouldAdvance(deadline time.Time) bool {
	current, ok := c.Deadline()
	return !ok || deadline.Before(current)
}

func (t *Timeout) expire() {
	t.ctx.poll()
	cause := cancelerr.Reason(context.DeadlineExceeded, &timedOut{t.task, t.after})
	t.ctx.end(&Ending{kind: context.DeadlineExceeded, cause: cause, expired: t}, true)
}

func (t *Timeout) stop() {
	if t.clock != nil {
		t.clock.remove(t)
	} else if t.timer != nil {
		t.timer.Stop()
	}
}

// Fired returns the cause if t is what ended its Context, and otherwise nil.
// It goes by the clock, since the timer may have yet to fire.
func (t *Timeout) Fired() error {
	if t.ctx == nil || time.Until(t.at) > 0 {
		return nil
	}
	t.expire()
	if e := t.ctx.ending.Load(); e.expired == t {
		return e.cause
	}
	return nil
}

type timedOut struct {
	task  string
	after time.Duration
}

func (t *timedOut) Error() string { return fmt.Sprintf("task %q timed out after %v", t.task, t.after) }

// CancellingTask is for package taskdebug.
func (t *timedOut) CancellingTask() string { return t.task }
