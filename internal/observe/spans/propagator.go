package spans

import (
	"context"
	"reflect"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// Propagator returns the program's choice or, until it has made one, W3C trace context.
//
// OpenTelemetry has no way to ask whether one is set. Its placeholder does nothing.
func Propagator() propagation.TextMapPropagator {
	global := otel.GetTextMapPropagator()
	if reflect.TypeOf(global).String() == "*global.textMapPropagator" {
		return propagation.TraceContext{}
	}
	return global
}

// Extract returns ctx with the trace that the caller has sent. If it has sent none, a span that
// ctx has from this process is hidden, so that the request begins a trace of its own.
func Extract(ctx context.Context, sent propagation.TextMapCarrier) context.Context {
	if span := trace.SpanContextFromContext(ctx); span.IsValid() && !span.IsRemote() {
		ctx = trace.ContextWithSpanContext(ctx, trace.SpanContext{})
	}
	return Propagator().Extract(ctx, sent)
}
