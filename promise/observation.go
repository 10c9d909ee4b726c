package promise

import (
	"context"
	"time"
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
func (s *Site) Span() Span {
	if f := s.frame.task(); f != nil && f.seen != nil {
		return f.seen.span
	}
	return nil
}

// An observation is what a task carries when hooks or a tracer watch it.
type observation struct {
	info    Info
	span    Span
	hooks   []Hooks
	started []context.Context  // what each of hooks' Start returned, so far
	first   [1]context.Context // backs started while there is only one
}

// observe starts f's span and calls the Start hooks. It returns the body's context.
func (f *Frame) observe(s *Site) context.Context {
	if _, ok := f.base.(*view); !ok && s.hooks != nil {
		base := s.view()
		f.base = &base
	}
	if s.tracer == nil && len(s.hooks.list) == 0 || f.task() != f {
		return f
	}
	seen := &observation{info: Info{
		ID: newID(), ParentID: f.parent.task().id(), Name: f.name, Executor: CurrentExecutor(), Depth: int(f.depth),
	}}
	if r := f.rare.Load(); r != nil && r.home != nil {
		seen.info.Executor = r.home
	}
	f.seen = seen
	f.state.Or(eventful)
	if s.tracer != nil {
		base := s.view()
		base.values, seen.span = s.tracer.Start(s.ctx, seen.info)
		f.base = &base
	}
	var ctx context.Context = f
	if s.hooks != nil {
		seen.hooks, seen.started = s.hooks.list, seen.first[:0]
		for i := range seen.hooks {
			seen.started = append(seen.started, ctx)
			if start := seen.hooks[i].Start; start != nil {
				ctx = mustDerive(start(ctx, seen.info), "Start")
				seen.started[i] = ctx
			}
		}
	}
	return ctx
}

// finishers returns how many calls of finish the task is owed.
func (o *observation) finishers() int { return len(o.started) + 1 }

// finish makes the step'th call: the hooks newest first, and then the span.
func (o *observation) finish(f *Frame, step int, ended Outcome) {
	if i := len(o.started) - 1 - step; i >= 0 {
		if finish := o.hooks[i].Finish; finish != nil {
			finish(o.started[i], o.info, ended.Err())
		}
	} else if o.span != nil {
		o.span.End(f, o.info, ended)
	}
}
