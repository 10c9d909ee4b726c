package sched

import (
	"context"

	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/internal/observe/spans"
)

// layer returns a new frame that behaves as the context at s does, for the caller to change.
func (s Site) layer() *Frame {
	f := &Frame{Role: layerRole}
	f.link(s.ctx, s.frame)
	return f
}

func (s Site) with(change func(*env)) *Frame {
	f := s.layer()
	f.changeEnv(change)
	return f
}

// Enclose returns a frame under s that has no cancellation of its own. It is for learning, by way
// of End, when the Keeps that are made inside it have been released.
func (s Site) Enclose() *Frame {
	f := s.layer()
	f.Role = regionRole
	return f
}

// WithHooks returns the context at s with other hooks.
func (s Site) WithHooks(hooks Hooks) context.Context {
	return s.with(func(e *env) { e.hooks = hooks })
}

// WithTracer returns the context at s with another tracer, or with none if tracer is nil.
func (s Site) WithTracer(tracer *spans.Tracer) context.Context {
	return s.with(func(e *env) { e.tracer, e.setsTracer = tracer, true })
}

// WithValues returns the context at s with the values of another context.
func (s Site) WithValues(values context.Context) context.Context {
	f := s.layer()
	f.values = values
	return f
}

// Under ignores a parent that is deeper than maxAdoptedDepth, so that it never causes ErrTooDeep.
const maxAdoptedDepth = 10_000

// Under returns the context at s as if it had been derived inside the task at parent. It keeps its
// own values and cancellation, and its own hooks and tracer if it has any.
func (s Site) Under(parent Site) context.Context {
	f := s.with(func(e *env) {
		if e.hooks == nil && !e.setsTracer {
			e.observers = parent.frame.env.observers
		}
	})
	f.outer, f.wrapped = parent.frame, true
	if f.outer.depth > maxAdoptedDepth {
		f.outer = root
	}
	f.depth = f.outer.depth
	return f
}

// HandOff returns the context for work that may outlive the task at s. That has the values, hooks
// and tracer of s, the cancellation of owner, and no ancestors. It keeps the IDs of the current span, but not the span.
//
// It holds on to nothing that cotask has added to the context at s, so a job that reschedules
// itself does not drag its past along.
func (s Site) HandOff(owner context.Context) context.Context {
	f := Locate(owner).with(func(e *env) { e.observers = s.frame.env.observers })
	f.Role, f.depth, f.values = handOffRole, 0, s.untraced()
	if s.Tracer() != nil {
		f.values = &traced{trace.ContextWithSpanContext(f.values, trace.SpanContextFromContext(s.ctx)), f.values}
	}
	return f
}

// traced is the values of a task that has a span.
type traced struct {
	context.Context
	untraced context.Context // the same, without the spans that tasks have added
}

func (s Site) untraced() context.Context {
	f, isFrame := s.ctx.(*Frame)
	if !isFrame {
		return s.ctx
	}
	if t, ok := f.values.(*traced); ok {
		return t.untraced
	}
	return f.values
}
