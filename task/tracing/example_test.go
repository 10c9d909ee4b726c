package tracing_test

import (
	"context"
	"errors"
	"fmt"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tracing"
)

func Example() {
	// A service calls otel.SetTracerProvider once instead.
	spans := tracetest.NewSpanRecorder()
	ctx := tracing.WithProvider(context.Background(), sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))

	user := task.New("load user", func(context.Context) (string, error) { return "", errors.New("no such user") })
	task.New("render page", user.Await).AwaitTry(ctx)

	for _, s := range spans.Ended() {
		fmt.Printf("%s: %s (%s)\n", s.Name(), s.Status().Code, s.Status().Description)
	}
	// Output:
	// load user: Error (no such user)
	// render page: Error (no such user)
}
