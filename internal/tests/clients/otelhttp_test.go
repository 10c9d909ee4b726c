package clients_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskdebug"
	"github.com/cotask/cotask/task/taskhttp"
	"github.com/cotask/cotask/task/tracing"
)

const (
	callersTrace = "0af7651916cd43dd8448eb211c80319c"
	traceparent  = "00-" + callersTrace + "-b7ad6b7169203331-01"
)

func recordingProvider() (*sdktrace.TracerProvider, *tracetest.SpanRecorder) {
	spans := tracetest.NewSpanRecorder()
	return sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)), spans
}

// chainOf describes spans from the outermost in, and checks that each is the parent of the next.
func chainOf(t *testing.T, spans *tracetest.SpanRecorder) (chain []string) {
	t.Helper()
	started := spans.Started()
	for i, span := range started {
		assert.Equal(t, callersTrace, span.SpanContext().TraceID().String())
		if i > 0 {
			assert.Equal(t, started[i-1].SpanContext().SpanID(), span.Parent().SpanID())
		}
		chain = append(chain, fmt.Sprint(span.SpanKind(), " ", span.Name()))
	}
	return chain
}

func loadUser(ctx context.Context) error {
	_, err := task.NewVoid("load user", func(context.Context) error { return nil }).Await(ctx)
	return err
}

func getUser(ctx context.Context, h http.Handler) {
	r := httptest.NewRequestWithContext(ctx, http.MethodGet, "/users/7", nil)
	r.Header.Set("Traceparent", traceparent)
	h.ServeHTTP(httptest.NewRecorder(), r)
}

const route = "GET /users/{id}"

var userHandler = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _ = loadUser(r.Context()) })

func users(h http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle(route, h)
	return mux
}

func TestARequestHasOneServerSpanWithOtelHTTP(t *testing.T) {
	type middleware = func(http.Handler) http.Handler
	ours := taskhttp.Handler
	for name, c := range map[string]struct {
		layers  func(otel middleware) []middleware
		ownSpan bool
		task    string
	}{
		"otelhttp outside":    {func(otel middleware) []middleware { return []middleware{otel, ours, users} }, true, route},
		"ours on the route":   {func(otel middleware) []middleware { return []middleware{otel, users, ours} }, true, route},
		"otelhttp inside":     {func(otel middleware) []middleware { return []middleware{ours, otel, users} }, false, "GET"},
		"otelhttp on a route": {func(otel middleware) []middleware { return []middleware{ours, users, otel} }, false, route},
		"ours on both sides":  {func(otel middleware) []middleware { return []middleware{ours, otel, ours, users} }, false, route},
	} {
		t.Run(name, func(t *testing.T) {
			provider, spans := recordingProvider()
			otel := otelhttp.NewMiddleware("api", otelhttp.WithTracerProvider(provider), otelhttp.WithPropagators(propagation.TraceContext{}))
			var h http.Handler = userHandler
			for _, layer := range slices.Backward(c.layers(otel)) {
				h = layer(h)
			}
			ctx, monitor := taskdebug.Watch(tracing.WithProvider(t.Context(), provider))
			getUser(ctx, h)

			want := []string{"server " + route, "internal load user"}
			if c.ownSpan {
				want = slices.Insert(want, 1, "internal "+route)
			}
			assert.Equal(t, want, chainOf(t, spans))
			recent := monitor.Snapshot().Recent
			require.Len(t, recent, 1)
			assert.Len(t, recent[0].Tasks, 2)
			assert.Equal(t, c.task, recent[0].Tasks[0].Name)
		})
	}
}

func TestOtelHTTPInsideStillDecidesWhomToTrust(t *testing.T) {
	provider, spans := recordingProvider()
	public := otelhttp.NewHandler(users(userHandler), "api", otelhttp.WithTracerProvider(provider),
		otelhttp.WithPropagators(propagation.TraceContext{}), otelhttp.WithPublicEndpointFn(func(*http.Request) bool { return true }))
	getUser(tracing.WithProvider(t.Context(), provider), taskhttp.Handler(public))

	require.Len(t, spans.Ended(), 2)
	for _, span := range spans.Ended() {
		assert.NotEqual(t, callersTrace, span.SpanContext().TraceID().String())
	}
}

func TestARequestThatOtelHTTPHasNotSampledHasNoSpans(t *testing.T) {
	provider, spans := recordingProvider()
	never := sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.NeverSample()))
	getUser(tracing.WithProvider(t.Context(), provider), otelhttp.NewHandler(taskhttp.Handler(users(userHandler)), "api", otelhttp.WithTracerProvider(never)))
	assert.Empty(t, spans.Started())
}
