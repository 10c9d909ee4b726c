package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskdebug"
	"github.com/cotask/cotask/task/taskmetrics"
)

// runObserved is run, with the page of live tasks and any export around it. The page
// stays up to the end, since a shutdown that hangs is when it is wanted.
func runObserved(ctx context.Context, c config) (err error) {
	if os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT") != "" {
		var flush func()
		if ctx, flush, err = export(ctx, c.grace); err != nil {
			return err
		}
		defer flush()
	}
	listener, err := net.Listen("tcp", c.debugAddr)
	if err != nil {
		return err
	}
	watched, monitor := taskdebug.Watch(taskdebug.Profile(ctx))
	mux := http.NewServeMux()
	mux.Handle("/debug/tasks", monitor)
	slog.Info("watching", "see", "http://"+listener.Addr().String()+"/debug/tasks")

	lasting, stopPage := context.WithCancel(context.WithoutCancel(ctx))
	defer stopPage()
	return task.Scoped(untraced(ctx), func(_ context.Context, s *task.Scope) error {
		s.Go("debug page", func(context.Context) error { return serve(lasting, listener, mux, c.grace) })
		defer stopPage()
		return run(watched, c)
	})
}

// export sends spans and metrics where the standard OTEL_ variables say.
func export(ctx context.Context, grace time.Duration) (measured context.Context, flush func(), err error) {
	spans, spansErr := otlptracehttp.New(ctx)
	metrics, metricsErr := otlpmetrichttp.New(ctx)
	service, serviceErr := resource.New(ctx, resource.WithAttributes(semconv.ServiceName("gateway")), resource.WithFromEnv())
	if err := errors.Join(spansErr, metricsErr, serviceErr); err != nil {
		return nil, nil, err
	}
	tracers := sdktrace.NewTracerProvider(sdktrace.WithBatcher(spans), sdktrace.WithResource(service))
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewPeriodicReader(metrics)), sdkmetric.WithResource(service))
	otel.SetTracerProvider(tracers) // from here on, each task is a span
	measured, err = taskmetrics.WithProvider(ctx, meters)
	return measured, func() {
		ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), grace)
		defer stop()
		if err := errors.Join(tracers.Shutdown(ctx), meters.Shutdown(ctx)); err != nil {
			slog.Warn("telemetry not delivered", "error", err)
		}
	}, err
}
