package tracing

import (
	"context"
	"reflect"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/promise"
)

const scopeName = "github.com/cotask/cotask/task/tracing"

// WithProvider returns a context whose tasks are traced by tp.
func WithProvider(ctx context.Context, tp trace.TracerProvider) context.Context {
	if tp == nil {
		panic("tracing: WithProvider with a nil provider")
	}
	return promise.WithTracer(ctx, newTracer(tp))
}

// Disable returns a context whose tasks have no spans. Spans that their bodies
// start are still children of the span in ctx.
func Disable(ctx context.Context) context.Context { return promise.WithTracer(ctx, nil) }

// resolved is the latest global provider and its tracer, since asking a provider
// for a tracer takes a lock.
var resolved atomic.Pointer[resolution]

type resolution struct {
	provider trace.TracerProvider
	tracer   *promise.Tracer
}

// Global returns the tracer of the global provider, or nil if none is installed.
// It is low-level.
func Global() *promise.Tracer {
	tp := otel.GetTracerProvider()
	if r := resolved.Load(); r != nil && r.provider == tp {
		return r.tracer
	}
	return resolve(tp)
}

func resolve(tp trace.TracerProvider) *promise.Tracer {
	r := &resolution{provider: tp}

	// OpenTelemetry has no way to ask whether a provider is installed, and its
	// placeholder allocates for every span. If the placeholder is ever renamed,
	// that cost is all that changes.
	if reflect.TypeOf(tp).String() != "*global.tracerProvider" {
		r.tracer = newTracer(tp)
	}
	if reflect.ValueOf(tp).Comparable() {
		resolved.Store(r)
	}
	return r.tracer
}

func newTracer(tp trace.TracerProvider) *promise.Tracer {
	tracer := tp.Tracer(scopeName, trace.WithSchemaURL(semconv.SchemaURL))
	return &promise.Tracer{
		Start: func(ctx context.Context, t promise.Info) (context.Context, promise.Span) {
			return start(ctx, tracer, t)
		},
		HandOff: func(origin context.Context, newTrace bool) *promise.Tracer {
			from := trace.SpanContextFromContext(origin)
			return &promise.Tracer{Start: func(ctx context.Context, t promise.Info) (context.Context, promise.Span) {
				switch {
				case !newTrace:
					return start(trace.ContextWithSpanContext(ctx, from), tracer, t)
				case from.IsValid():
					return start(ctx, tracer, t, trace.WithNewRoot(), trace.WithLinks(trace.Link{SpanContext: from}))
				}
				return start(ctx, tracer, t, trace.WithNewRoot())
			}}
		},
	}
}
