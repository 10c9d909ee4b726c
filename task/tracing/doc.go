// Package tracing makes each task an OpenTelemetry span.
//
// There is nothing to set up. Once the program has called
// otel.SetTracerProvider, every task is a span named after it, and a child of
// the span in its owner's context. With no provider, tracing costs no allocation.
//
// [WithProvider] and [Disable] override the global provider for the tasks below
// a context. The nearest setting wins.
//
// Task names become span names, so they should name a kind of work, such as
// "load user", and hold no ids.
//
// The attributes, statuses and events are listed in docs/tracing.md.
package tracing
