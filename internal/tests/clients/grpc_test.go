// Package clients_test runs tasks against real client libraries, which the root module
// must not depend on.
package clients_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskmetrics"
	"github.com/cotask/cotask/task/tasksync"
	"github.com/cotask/cotask/task/tracing"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errDatabase = errors.New("the database is down")

type body = func(context.Context) error

type healthService struct {
	health.UnimplementedHealthServer
	handle body
}

func (s healthService) Check(ctx context.Context, _ *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	return new(health.HealthCheckResponse), s.handle(ctx)
}

// serve returns a call of handle, by way of a gRPC server on loopback.
func serve(t *testing.T, handle body) body {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := grpc.NewServer(grpc.WaitForHandlers(true))
	health.RegisterHealthServer(server, healthService{handle: handle})
	go server.Serve(listener) //nolint:errcheck // a call would fail
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close(); server.Stop() })
	return func(ctx context.Context) error {
		_, err := health.NewHealthClient(conn).Check(ctx, new(health.HealthCheckRequest))
		return err
	}
}

// stalling returns a call that is never answered, and a body that fails once it has arrived.
func stalling(t *testing.T) (call, failOnArrival body) {
	arrived := make(chan struct{}, 100)
	return serve(t, func(ctx context.Context) error { arrived <- struct{}{}; <-ctx.Done(); return ctx.Err() }),
		func(context.Context) error { <-arrived; return errDatabase }
}

func cancelledBy(t *testing.T, wait body) context.Context {
	ctx, stop := context.WithCancel(t.Context())
	go func() { _ = wait(ctx); stop() }()
	return ctx
}

func TestACancelledCallIsAnEchoHoweverItIsWrapped(t *testing.T) {
	call, fail := stalling(t)
	for _, wrap := range []func(context.Context, error) error{
		func(_ context.Context, err error) error { return err },
		func(_ context.Context, err error) error { return fmt.Errorf("load: %w", err) },
		func(ctx context.Context, err error) error { return fmt.Errorf("%w: %w", ctx.Err(), err) },
	} {
		rpc := task.NewVoid("rpc", func(ctx context.Context) error { return wrap(ctx, call(ctx)) })
		assert.Same(t, errDatabase, task.Join(t.Context(), rpc, task.NewVoid("query", fail)))
	}
}

func TestOnlyThoseTwoCodesAreEchoesAndOnlyOfAContextThatHasEnded(t *testing.T) {
	ended, stop := context.WithCancel(t.Context())
	stop()
	for code := codes.Canceled; code <= codes.Unauthenticated; code++ {
		err := serve(t, func(context.Context) error { return status.Error(code, "from the server") })(t.Context())
		assert.Equal(t, code == codes.Canceled || code == codes.DeadlineExceeded, cancel.Is(ended, err), code)
		assert.False(t, cancel.Is(t.Context(), err), code)
	}
}

func TestAHandlerAnswersWithItsRealFailure(t *testing.T) {
	backend, fail := stalling(t)
	err := serve(t, func(ctx context.Context) error {
		return task.Join(ctx, task.NewVoid("rpc", backend), task.NewVoid("query", fail))
	})(t.Context())
	assert.Equal(t, codes.Unknown, status.Code(err))
	assert.ErrorContains(t, err, errDatabase.Error())
}

// The server knows the deadline too, so its answer can come before our timer has fired.
func TestADeadlineIsATimeoutWhoeverNoticesItFirst(t *testing.T) {
	call := serve(t, func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
	for range 50 {
		_, err := task.NewVoid("rpc", call).Timeout(2 * time.Millisecond).Await(t.Context())
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorContains(t, err, `task "rpc" timed out after 2ms`)
		require.True(t, os.IsTimeout(err))
		require.Equal(t, codes.DeadlineExceeded, status.Code(err))

		ctx, stop := context.WithTimeout(t.Context(), 2*time.Millisecond)
		err = task.Join(ctx, task.NewVoid("a", call), task.NewVoid("b", call))
		require.True(t, cancel.Is(ctx, err), "%v", err)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		stop()
	}
}

func TestRetryOrElseAndFlightTakeACancelledCallForNoFailure(t *testing.T) {
	call, arrival := stalling(t)
	_, err := task.NewVoid("rpc", call).Retry(task.RetryPolicy{MaxAttempts: 3, RetryIf: func(error) bool { panic("asked") }}).
		OrElse(func(error) (struct{}, error) { panic("asked") }).Await(cancelledBy(t, arrival))
	assert.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, codes.Canceled, status.Code(err))

	logs, running := testkit.Logs(t), goleak.IgnoreCurrent()
	var f tasksync.Flight[int, int]
	_, err = f.Do(cancelledBy(t, arrival), "load", 1, func(ctx context.Context) (int, error) { return 0, call(ctx) })
	assert.ErrorIs(t, err, context.Canceled)
	goleak.VerifyNone(t, running) // waits for the run, which outlives its caller
	assert.Empty(t, logs.Entries())
}

func TestSpansAndMetricsAgreeWithTheGroup(t *testing.T) {
	call, fail := stalling(t)
	spans, reader := tracetest.NewSpanRecorder(), sdkmetric.NewManualReader()
	ctx := tracing.WithProvider(t.Context(), sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
	ctx, err := taskmetrics.WithProvider(ctx, sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))
	require.NoError(t, err)

	// Each task is named after the outcome that it should have.
	require.Error(t, task.Join(ctx, task.NewVoid("canceled", call), task.NewVoid("error", fail)))
	require.Error(t, task.NewVoid("timeout", call).Timeout(time.Millisecond).AwaitTry(ctx).Err())

	require.Len(t, spans.Ended(), 3)
	for _, span := range spans.Ended() {
		assert.Contains(t, span.Attributes(), attribute.String("task.outcome", span.Name()))
	}
	var data metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(ctx, &data))
	ended := data.ScopeMetrics[0].Metrics[0].Data.(metricdata.Sum[int64]).DataPoints
	require.Len(t, ended, 3)
	for _, point := range ended {
		name, _ := point.Attributes.Value("task.name")
		outcome, _ := point.Attributes.Value("task.outcome")
		assert.Equal(t, name, outcome)
	}
}
