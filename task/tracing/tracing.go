package tracing

import (
	"context"

	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/internal/observe/spans"
	"github.com/cotask/cotask/internal/sched"
)

// WithProvider returns a context whose tasks are traced by tp.
func WithProvider(ctx context.Context, tp trace.TracerProvider) context.Context {
	if tp == nil {
		panic("tracing: WithProvider with a nil provider")
	}
	return sched.Locate(ctx).WithTracer(spans.NewTracer(tp))
}

// Disable returns a context whose tasks have no spans. Spans that their bodies
// start are still children of the span in ctx.
func Disable(ctx context.Context) context.Context { return sched.Locate(ctx).WithTracer(nil) }
