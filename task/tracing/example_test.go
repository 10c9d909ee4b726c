package tracing_test

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tracing"
)

// printer is a tracer provider that prints the name of each span. A real program uses the
// provider of the OpenTelemetry SDK.
type printer struct{ noop.TracerProvider }

func (printer) Tracer(string, ...trace.TracerOption) trace.Tracer { return printingTracer{} }

type printingTracer struct{ noop.Tracer }

func (t printingTracer) Start(ctx context.Context, name string, opts ...trace.SpanStartOption) (context.Context, trace.Span) {
	fmt.Println("span:", name)
	return t.Tracer.Start(ctx, name, opts...)
}

func ExampleWithProvider() {
	// Every task that runs under ctx, however deep, gets a span from this provider.
	ctx := tracing.WithProvider(context.Background(), printer{})

	user := task.New("load user", func(context.Context) (string, error) { return "ada", nil })
	page := task.New("render page", func(ctx context.Context) (string, error) {
		name, err := user.Await(ctx)
		return "hello, " + name, err
	})
	fmt.Println(page.Await(ctx))
	// Output:
	// span: render page
	// span: load user
	// hello, ada <nil>
}
