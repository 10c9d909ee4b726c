// Package tracing controls the OpenTelemetry spans that cotask makes for tasks.
//
// Most programs do not need to import this package. Once the program has called
// otel.SetTracerProvider, every task is a span. The span has the task's name, is a child of the
// span in the context that the task was run with, and records how the task ended. Without a
// provider, tracing allocates nothing.
//
// # Setting up
//
// cotask uses only the OpenTelemetry API, so the program chooses the SDK and the exporter. This
// code sends spans to a collector over OTLP/HTTP:
//
//	import (
//		"go.opentelemetry.io/otel"
//		"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
//		sdktrace "go.opentelemetry.io/otel/sdk/trace"
//	)
//
//	func run(ctx context.Context) error {
//		exporter, err := otlptracehttp.New(ctx) // reads OTEL_EXPORTER_OTLP_ENDPOINT
//		if err != nil {
//			return err
//		}
//		provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter))
//		defer provider.Shutdown(context.WithoutCancel(ctx)) // sends the buffered spans
//		otel.SetTracerProvider(provider)
//
//		_, err = task.New("load user", loadUser).Await(ctx) // a span named "load user"
//		return err
//	}
//
// Because task names become span names, name each task after a kind of work, such as "load user",
// and keep IDs out of the name.
//
// # Overriding the global provider
//
// [WithProvider] and [Disable] override the global provider for the tasks that run under a context,
// and for their descendants. If a context has several such settings, the one that was added last
// applies. For example, a test can record its own spans with the SDK's package tracetest, and leave
// the global provider alone:
//
//	recorder := tracetest.NewSpanRecorder()
//	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
//	ctx := tracing.WithProvider(t.Context(), provider)
//
//	task.New("load user", loadUser).Await(ctx)
//	spans := recorder.Ended()
//
// The attributes, statuses and events of the spans are listed at
// https://github.com/cotask/cotask/blob/main/docs/tracing.md.
package tracing
