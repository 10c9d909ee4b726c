package taskdebug

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/internal/sched"
)

// A cancellation is a watch on the context of one task's body.
//
// A context does not say when it was cancelled, and watching each task's would double what a
// short task costs. So a sweep starts watching those that are still there a little later.
type cancellation struct {
	ctx     context.Context
	at      atomic.Pointer[time.Duration] // nil until it ends
	unwatch func() bool
}

// watch makes sure that r's cancellation is watched. A retried body has a new context
// each time. The strand's lock is held.
func (m *Monitor) watch(r *record) {
	ctx := r.bodyContext()
	if r.cancellation != nil && r.cancellation.ctx.Done() == ctx.Done() {
		return
	}
	r.cancellation.stop()
	c := &cancellation{ctx: ctx}
	note := func() {
		at := m.now()
		if deadline, ok := ctx.Deadline(); ok {
			at = min(at, deadline.Sub(m.epoch))
		}
		c.at.CompareAndSwap(nil, &at)
		m.stir()
	}
	r.cancellation = c
	if ctx.Err() != nil {
		note()
	} else if ctx.Done() != nil {
		c.unwatch = context.AfterFunc(ctx, note)
	}
}

func (c *cancellation) stop() {
	if c != nil && c.unwatch != nil {
		c.unwatch()
	}
}

// bodyContext returns the context with the task's own Timeout or CancelOn in it.
func (r *record) bodyContext() context.Context {
	if frame := sched.Locate(r.ctx).Frame(); !r.isBranch && frame.ObservedID() == r.id {
		if attempt := frame.Observation().Attempt.Load(); attempt != nil {
			return *attempt
		}
		return frame
	}
	return r.ctx
}

// lasted returns how long ago the context was cancelled, or zero. c may be nil.
func (c *cancellation) lasted(now time.Duration) time.Duration {
	if c == nil || c.at.Load() == nil {
		return 0
	}
	return max(now-*c.at.Load(), 0)
}
