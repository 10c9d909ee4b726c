// Package ambient tells which task a goroutine is running, for code that has no context of that
// task's: a function in an errgroup, or a test that makes a zero Group. Only hooks and tracers care.
package ambient

import (
	"cmp"
	"context"

	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/internal/gls"
	"github.com/cotask/cotask/internal/sched"
)

// A Task is the one that a goroutine runs.
type Task struct {
	Context context.Context // the body's
	Owner   any             // tells one kind of task from another; may be nil
	// Captured is the context that the task's code is likely to use in place of its own, or nil.
	Captured context.Context

	outer *Task
}

var tasks gls.Table[Task]

// Current returns the task of the calling goroutine, or nil.
func Current() *Task { return tasks.Get() }

// Enter makes t the task of the calling goroutine, until Leave.
func (t *Task) Enter() {
	t.outer = tasks.Get()
	if t.outer != nil {
		tasks.Clear()
	}
	tasks.Set(t)
}

// Leave takes back the goroutine's latest Enter, which was that of t.
func (t *Task) Leave() {
	tasks.Clear()
	if t.outer != nil {
		tasks.Set(t.outer)
	}
}

// Adopt returns ctx as if it had been derived inside t, unless ctx is inside a task that was begun
// there already. t may be nil.
func (t *Task) Adopt(ctx context.Context) context.Context {
	if t == nil {
		return ctx
	}
	captured := cmp.Or(t.Captured, context.Background())
	if own := sched.Locate(ctx).Frame(); own != nil && own != sched.Locate(captured).Frame() {
		return ctx
	}
	if span := trace.SpanContextFromContext(ctx); !span.IsValid() || span.Equal(trace.SpanContextFromContext(captured)) {
		ctx = trace.ContextWithSpanContext(ctx, trace.SpanContextFromContext(t.Context))
	}
	return sched.Locate(ctx).Under(sched.Locate(t.Context))
}
