package promise

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/executor"
)

// A Tracer gives each task a span. Unlike Hooks, which add up, a context has one
// Tracer, and what it adds to the context is left behind by a hand-off.
// It is low-level: see package tracing.
type Tracer struct {
	// Start begins a span. The returned context adds only values to ctx.
	Start func(ctx context.Context, t Info) (context.Context, Span)

	// HandOff returns the Tracer for one task that is handed off from origin:
	// see Site.HandOff. The context given to its Start has lost origin's span.
	HandOff func(origin context.Context, newTrace bool) *Tracer
}

// A Span is a Tracer's record of one task. It is low-level.
type Span interface {
	// Attempt records a failed attempt that will be retried after delay.
	Attempt(number int, err error, delay time.Duration)

	// Items records how the items of a Map ended.
	Items(total, failed, canceled int)

	End(ctx context.Context, t Info, o Outcome)
}

// WithTracer returns a context whose tasks are traced by t, or not at all if it
// is nil. It is low-level.
func WithTracer(ctx context.Context, t *Tracer) context.Context {
	return changeHooks(ctx, func(set *hookSet) { set.tracer, set.setsTracer = t, true })
}

// Span returns the span of the innermost task at s, or nil if it has none.
func (s Site) Span() Span {
	if f := s.frame.Task(); f != nil && f.seen() != nil {
		return f.seen().span
	}
	return nil
}

// An observation is what a task carries when hooks or a tracer watch it.
type observation struct {
	spare    extras
	id       uint64
	executor executor.Executor
	body     uintptr
	inner    atomic.Pointer[context.Context] // see Frame.BodyContext
	span     Span
	started  []context.Context  // what each hook's Start returned, so far
	first    [1]context.Context // backs started while there is only one
}

// observe starts f's span and calls the Start hooks. It returns the body's context.
func (f *Frame) observe(s *Site, tracer *Tracer) context.Context {
	if _, ok := f.base.(*view); !ok && s.hooks != nil {
		base := new(view)
		base.mirror(s)
		f.base = base
	}
	if tracer == nil && len(s.hooks.list) == 0 || f.Task() != f {
		return f
	}
	var seen *observation
	var base *view
	if tracer == nil {
		seen = new(observation)
	} else {
		both := new(struct {
			observation
			view view
		})
		seen, base = &both.observation, &both.view
	}
	seen.id, seen.executor, seen.body = newID(), CurrentExecutor(), f.code()
	if r := f.rare(); r != nil {
		seen.id = cmp.Or(r.id.Load(), seen.id) // the Queue hook may know it already
		if r.home != nil {
			seen.executor = r.home
		}
	}
	f.attach(&seen.spare).seen.Store(seen)
	f.state.Or(eventful)
	if tracer != nil {
		base.mirror(s)
		base.values, seen.span = tracer.Start(s.ctx, f.info(seen.executor))
		f.base = base
	}
	var ctx context.Context = f
	if s.hooks != nil {
		seen.started = seen.first[:0]
		for i := range s.hooks.list {
			seen.started = append(seen.started, ctx)
			if start := s.hooks.list[i].Start; start != nil {
				ctx = mustDerive(start(ctx, f.info(seen.executor)), "Start")
				seen.started[i] = ctx
			}
		}
	}
	return ctx
}

// finishers returns how many calls of finish the task is owed.
func (o *observation) finishers() int {
	if o.span == nil {
		return len(o.started)
	}
	return len(o.started) + 1
}

// finish makes the step'th call: the hooks newest first, and then the span.
func (o *observation) finish(f *Frame, step int, ended Outcome) {
	if hooks := f.hooks(); step == 0 && hooks != nil && len(o.started) < len(hooks.list) {
		o.skipUnreached(f, ended)
	}
	i := len(o.started) - 1 - step
	if i < 0 {
		o.span.End(f, f.info(o.executor), ended)
	} else if finish := f.hooks().list[i].Finish; finish != nil {
		finish(o.started[i], f.info(o.executor), ended.Err())
	}
}

// skipUnreached ends the task for the hooks that come after one whose Start panicked.
func (o *observation) skipUnreached(f *Frame, ended Outcome) {
	for _, h := range f.hooks().list[len(o.started):] {
		if info := f.info(o.executor); h.Skip != nil {
			Locate(f).logPanic(info, func() { h.Skip(f, info, ended.Err()) })
		}
	}
}
