// Package spans makes a task an OpenTelemetry span. Package tracing is its public face.
package spans

import (
	"context"
	"reflect"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/outcome"
)

const scopeName = "github.com/cotask/cotask/task/tracing"

// A Tracer starts the spans of tasks.
type Tracer struct{ otel trace.Tracer }

// NewTracer returns the Tracer of tp.
func NewTracer(tp trace.TracerProvider) *Tracer {
	return &Tracer{tp.Tracer(scopeName, trace.WithSchemaURL(semconv.SchemaURL))}
}

// resolved is the latest global provider and its tracer, since asking a provider
// for a tracer takes a lock.
var resolved atomic.Pointer[resolution]

type resolution struct {
	provider trace.TracerProvider
	tracer   *Tracer
}

// Global returns the tracer of the global provider, or nil if none is installed.
func Global() *Tracer {
	tp := otel.GetTracerProvider()
	if r := resolved.Load(); r != nil && r.provider == tp {
		return r.tracer
	}
	return resolve(tp)
}

func resolve(tp trace.TracerProvider) *Tracer {
	r := &resolution{provider: tp}

	// OpenTelemetry has no way to ask whether a provider is installed, and its
	// placeholder allocates for every span. If the placeholder is ever renamed,
	// that cost is all that changes.
	if reflect.TypeOf(tp).String() != "*global.tracerProvider" {
		r.tracer = NewTracer(tp)
	}
	if reflect.ValueOf(tp).Comparable() {
		resolved.Store(r)
	}
	return r.tracer
}

// HandOff returns the values for a task that may outlive the one at origin. They are
// untraced, with what Start needs to make a child of origin's span or, with newTrace, a
// root that links to it. They hold on to no span, so a job that reschedules itself stays flat.
func HandOff(untraced, origin context.Context, newTrace bool) context.Context {
	from := trace.SpanContextFromContext(origin)
	if newTrace {
		return &rootOfTrace{untraced, from}
	}
	return trace.ContextWithSpanContext(untraced, from)
}

// IsNewTrace reports whether values, which may be nil, is from a HandOff with newTrace.
func IsNewTrace(values context.Context) bool {
	_, ok := values.(*rootOfTrace)
	return ok
}

type rootOfTrace struct {
	context.Context
	from trace.SpanContext
}

// Start begins a span below ctx, and returns ctx with it. For a task that has no
// ancestors or wants a new trace, values is what HandOff returned, if anything.
func (t *Tracer) Start(ctx, values context.Context, name string, kind trace.SpanKind, on executor.Executor) (context.Context, Span) {
	var opts []trace.SpanStartOption
	if root, ok := values.(*rootOfTrace); ok {
		opts = append(opts, trace.WithNewRoot())
		if root.from.IsValid() {
			opts = append(opts, trace.WithLinks(trace.Link{SpanContext: root.from}))
		}
	}
	if kind != trace.SpanKindUnspecified {
		opts = append(opts, trace.WithSpanKind(kind))
	}
	ctx, s := t.otel.Start(ctx, name, opts...)
	if on != executor.Default() && s.IsRecording() {
		s.SetAttributes(outcome.ExecutorKey.String(outcome.ExecutorName(on)))
	}
	return ctx, Span{s}
}
