package sched

import (
	"cmp"
	"context"
	"time"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/failure/unwind"
	"github.com/cotask/cotask/internal/observe/spans"
)

// A Site is where a wait happens: a context, and the goroutine that is about to wait under it.
// The await transform returns one, as a promise.Awaiting. It is valid only on that goroutine.
type Site struct {
	ctx       context.Context
	frame     *Frame // the nearest in ctx, or else root
	goroutine *goroutine
}

// Locate returns the site of the calling goroutine under ctx, without passing a safe point.
func Locate(ctx context.Context) Site { return Site{ctx, frameOf(ctx), current()} }

// Context returns the context that cancels the wait.
func (s Site) Context() context.Context { return s.ctx }

// Executor returns the current executor: where new tasks start, and where the wait resumes.
func (s Site) Executor() executor.Executor { return s.goroutine.executor() }

// Frame returns the innermost task or item, or nil if there is none.
func (s Site) Frame() *Frame { return s.frame.nearest(ItemRole) }

// Task returns the innermost task, or nil if there is none.
func (s Site) Task() *Frame { return s.frame.Task() }

// Region returns the innermost task, item or region, or nil if there is none.
func (s Site) Region() *Frame { return s.frame.nearest(regionRole) }

// SharedWork returns the run of shared work that the wait is part of, or nil.
func (s Site) SharedWork() SharedWork { return cmp.Or(s.goroutine.shared, s.frame.env.shared) }

// Cancelled reports whether the context is. It asks the context that was passed, and not a frame
// further up, since the caller may have added a deadline or taken one away.
func (s Site) Cancelled() bool {
	if merged := s.frame.env.merged; merged != nil {
		merged.Poll()
	}
	return s.ctx.Err() != nil
}

// Err returns cancel.Err of the context.
func (s Site) Err() error {
	if !s.Cancelled() {
		return nil
	}
	return cancelerr.Err(s.ctx)
}

// RaiseRefusal panics if the goroutine's executor has, and that has not been raised yet. Every safe
// point calls it.
func (s Site) RaiseRefusal() {
	if s.goroutine.refusal != nil {
		panic(unwind.Unmark(s.goroutine.takeRefusal()))
	}
}

// Hooks returns the hooks in force, or nil.
func (s Site) Hooks() Hooks { return s.frame.env.hooks }

// Tracer returns the tracer for the tasks that begin at s, or nil.
func (s Site) Tracer() *spans.Tracer {
	if e := s.frame.env; e.setsTracer {
		return e.tracer
	}
	return spans.Global()
}

// Scheduled reports whether a test scheduler is in charge.
func (s Site) Scheduled() bool { return s.Hooks() != nil && s.Hooks().Schedules() }

// gate returns the gate for code that is about to run concurrently. starting is the task that
// the code will begin, or nil.
func (s Site) gate(op string, starting *Unstarted) Gate {
	if !s.Scheduled() {
		return nil
	}
	return s.Hooks().Schedule(s.ctx, op, starting)
}

// Callback returns fn for use by a timer or a cancellation. Under a test scheduler, it then waits
// until the scheduler lets it run.
func (s Site) Callback(fn func()) func() {
	gate := s.gate(opCallback, nil)
	if gate == nil {
		return fn
	}
	return func() { gate(); fn() }
}

// AfterFunc is context.AfterFunc with a Callback.
func AfterFunc(ctx context.Context, fn func()) (stop func() bool) {
	return context.AfterFunc(ctx, Locate(ctx).Callback(fn))
}

// Timer tells the test scheduler, if there is one, of a timer that has been set for d.
// Call stopped once that timer no longer matters.
func (s Site) Timer(d time.Duration) (stopped func()) {
	if s.Scheduled() {
		stopped = s.Hooks().Timer(s.ctx, d)
	}
	if stopped == nil {
		return func() {}
	}
	return stopped
}
