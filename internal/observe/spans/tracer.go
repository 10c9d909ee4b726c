// Package spans makes a task an OpenTelemetry span. Package tracing is its public face.
package spans

import (
	"context"
	"reflect"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/observe/outcome"
	"github.com/cotask/cotask/internal/observe/semconv"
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

// Options say how a span begins.
type Options struct {
	Kind trace.SpanKind
	// NewTrace makes the span a root, with a link to the span that would have been its parent.
	NewTrace bool
	// Omit leaves the task without a span, because its body starts one that stands for it.
	Omit bool
}

// Start begins a span below ctx, and returns ctx with it.
func (t *Tracer) Start(ctx context.Context, name string, span Options, on executor.Executor) (context.Context, Span) {
	var opts []trace.SpanStartOption
	if span.NewTrace {
		opts = append(opts, trace.WithNewRoot())
		if link := trace.LinkFromContext(ctx); link.SpanContext.IsValid() {
			opts = append(opts, trace.WithLinks(link))
		}
	}
	if span.Kind != trace.SpanKindUnspecified {
		opts = append(opts, trace.WithSpanKind(span.Kind))
	}
	ctx, s := t.otel.Start(ctx, name, opts...)
	if on != executor.Default() && s.IsRecording() {
		s.SetAttributes(outcome.ExecutorKey.String(outcome.ExecutorName(on)))
	}
	return ctx, Span{s}
}
