package watched

import (
	"cmp"
	"context"

	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/internal/sched/gls"
)

// An Ambient records which task a goroutine is running, for code that does not have that task's
// context: a function in an errgroup, or a test that makes a zero Group. Only hooks and tracers use it.
type Ambient struct {
	Context context.Context // the body's
	Owner   any             // tells one kind of task from another; may be nil
	// Captured is the context that the task's code is likely to use in place of its own, or nil.
	Captured context.Context

	outer *Ambient
}

var ambients gls.Table[Ambient]

// CurrentAmbient returns the task of the calling goroutine, or nil.
func CurrentAmbient() *Ambient { return ambients.Get() }

// Enter makes t the task of the calling goroutine, until Leave.
func (t *Ambient) Enter() {
	t.outer = ambients.Get()
	if t.outer != nil {
		ambients.Clear()
	}
	ambients.Set(t)
}

// Leave takes back the goroutine's latest Enter, which was that of t.
func (t *Ambient) Leave() {
	ambients.Clear()
	if t.outer != nil {
		ambients.Set(t.outer)
	}
}

// Adopt returns ctx as if it had been derived inside t, unless ctx is inside a task that was begun
// there already. t may be nil.
func (t *Ambient) Adopt(ctx context.Context) context.Context {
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
