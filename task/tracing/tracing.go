package tracing

import (
	"context"

	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/internal/observe/spans"
	"github.com/cotask/cotask/internal/sched"
)

// WithProvider returns a context derived from ctx whose tasks are traced by tp instead of the
// global provider. It overrides any earlier call of WithProvider or [Disable] on ctx. WithProvider
// panics if tp is nil.
func WithProvider(ctx context.Context, tp trace.TracerProvider) context.Context {
	if tp == nil {
		panic("tracing: WithProvider with a nil provider")
	}
	return sched.Locate(ctx).WithTracer(spans.NewTracer(tp))
}

// Disable returns a context derived from ctx whose tasks have no spans. Use it for noisy work such
// as health checks, or for a fan-out that would make more spans than the exporter can send.
//
// Disable affects only the spans that cotask makes. If a task's function starts a span itself, that
// span is still recorded, as a child of the span in ctx.
func Disable(ctx context.Context) context.Context { return sched.Locate(ctx).WithTracer(nil) }
