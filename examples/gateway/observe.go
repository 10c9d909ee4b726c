package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/cotask/cotask/task/service"
	"github.com/cotask/cotask/task/taskdebug"
	"github.com/cotask/cotask/task/taskmetrics"
	"github.com/cotask/cotask/task/tracing"
)

// observe returns the context to run the service under, and its first parts: the page of live
// tasks, and any export. The page stays up to the end, since a shutdown that hangs is when it is wanted.
func observe(ctx context.Context, c config) (context.Context, []service.Part, error) {
	listener, err := net.Listen("tcp", c.debugAddr)
	if err != nil {
		return nil, nil, err
	}
	ctx, monitor := taskdebug.Watch(taskdebug.Profile(ctx))
	mux := http.NewServeMux()
	mux.Handle("/debug/tasks", monitor)
	server := newServer(mux)
	server.BaseContext = func(net.Listener) context.Context { return tracing.Disable(context.Background()) } // each poll would be a trace
	slog.Info("watching", "see", "http://"+listener.Addr().String()+"/debug/tasks")
	parts := []service.Part{service.HTTP("debug page", server, listener)}
	if os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT") == "" {
		return ctx, parts, nil
	}
	ctx, flush, err := export(ctx)
	return ctx, append(parts, service.Part{Name: "telemetry", Stop: flush, Grace: c.grace}), err
}

// export sends spans and metrics where the standard OTEL_ variables say.
func export(ctx context.Context) (measured context.Context, flush func(context.Context) error, err error) {
	spans, spansErr := otlptracehttp.New(ctx)
	metrics, metricsErr := otlpmetrichttp.New(ctx)
	about, aboutErr := resource.New(ctx, resource.WithAttributes(semconv.ServiceName("gateway")), resource.WithFromEnv())
	if err := errors.Join(spansErr, metricsErr, aboutErr); err != nil {
		return nil, nil, err
	}
	tracers := sdktrace.NewTracerProvider(sdktrace.WithBatcher(spans), sdktrace.WithResource(about))
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewPeriodicReader(metrics)), sdkmetric.WithResource(about))
	otel.SetTracerProvider(tracers) // from here on, each task is a span
	measured, err = taskmetrics.WithProvider(ctx, meters)
	return measured, func(ctx context.Context) error {
		return errors.Join(tracers.Shutdown(ctx), meters.Shutdown(ctx))
	}, err
}
