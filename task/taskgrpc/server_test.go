package taskgrpc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	otelcodes "go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskdebug"
	"github.com/cotask/cotask/task/taskgrpc"
)

// A caller makes a call of a backend, and returns how it has ended.
type caller func(context.Context, *grpc.ClientConn) error

func watch(ctx context.Context, conn *grpc.ClientConn) error {
	stream, err := health.NewHealthClient(conn).Watch(ctx, new(health.HealthCheckRequest))
	for err == nil {
		_, err = stream.Recv()
	}
	if err == io.EOF {
		return nil
	}
	return err
}

func unaryAndStreaming(t *testing.T, test func(t *testing.T, name string, call caller)) {
	t.Run("unary", func(t *testing.T) {
		test(t, checkName, func(ctx context.Context, conn *grpc.ClientConn) error { return check(ctx, conn) })
	})
	t.Run("streaming", func(t *testing.T) { test(t, watchName, watch) })
}

func succeed(context.Context) error { return nil }

func TestACallIsATaskNamedByItsMethod(t *testing.T) {
	unaryAndStreaming(t, func(t *testing.T, name string, call caller) {
		server := newServer(func(ctx context.Context) error {
			return task.Join(ctx, task.NewVoid("load user", succeed), task.NewVoid("load orders", succeed))
		})
		ctx, monitor := taskdebug.Watch(t.Context())
		server.SetBaseContext(ctx)
		require.NoError(t, call(t.Context(), onLoopback(t, server)))

		recent := monitor.Snapshot().Recent
		require.Len(t, recent, 1)
		require.Len(t, recent[0].Tasks, 3)
		assert.Equal(t, name, recent[0].Tasks[0].Name)
	})
}

func TestMethodsThatAreNotRegisteredShareOneName(t *testing.T) {
	proxy := newServer(succeed, grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error { return stream.SendMsg(serving) }))
	spans, conn := traceCalls(proxy), onLoopback(t, proxy)
	for _, method := range []string{"/made.Up/Method", "/grpc.health.v1.Health/MadeUp"} {
		spans.Reset()
		require.NoError(t, conn.Invoke(t.Context(), method, serving, new(health.HealthCheckResponse)))
		assert.Equal(t, "unknown method", onlySpan(t, spans).Name)
		assert.Equal(t, "_OTHER", onlySpan(t, spans).Attribute("rpc.method"))
	}

	plain := newServer(succeed)
	spans = traceCalls(plain)
	assert.Equal(t, codes.Unimplemented, status.Code(onLoopback(t, plain).Invoke(t.Context(), "/made.Up/Method", serving, nil)))
	assert.Empty(t, spans.Ended())
}

func TestOnlyAServersOwnFaultsAreFailures(t *testing.T) {
	failures := map[codes.Code]string{
		codes.Unknown: "UNKNOWN", codes.DeadlineExceeded: "DEADLINE_EXCEEDED", codes.Unimplemented: "UNIMPLEMENTED",
		codes.Internal: "INTERNAL", codes.Unavailable: "UNAVAILABLE", codes.DataLoss: "DATA_LOSS",
	}
	unaryAndStreaming(t, func(t *testing.T, name string, call caller) {
		answers, logs := make(chan error, 1), testkit.Logs(t)
		server := newServer(func(context.Context) error { return <-answers })
		spans, conn := traceCalls(server), onLoopback(t, server)
		for code := range codes.Unauthenticated + 1 {
			spans.Reset()
			answers <- status.Error(code, "as it was sent")
			require.ErrorIs(t, call(t.Context(), conn), status.Error(code, "as it was sent"))

			span := onlySpan(t, spans)
			errorType, _ := span.Attribute("error.type").(string)
			assert.Equal(t, failures[code], errorType)
			assert.Equal(t, failures[code] != "", span.Code == otelcodes.Error)
			assert.Equal(t, "grpc", span.Attribute("rpc.system.name"))
			assert.Equal(t, name, span.Attribute("rpc.method"))
			assert.NotEmpty(t, span.Attribute("rpc.status_code"))
		}
		spans.Reset()
		answers <- errors.New("boom")
		require.ErrorIs(t, call(t.Context(), conn), status.Error(codes.Unknown, "boom"))
		assert.Equal(t, "UNKNOWN", onlySpan(t, spans).Attribute("error.type"))
		assert.Empty(t, logs.Entries())
	})
}

func TestACancellationHidesNoRealFailure(t *testing.T) {
	stopping := cancel.NewSource()
	stopping.Cancel(errors.New("the server is stopping"))
	retrying, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	write := task.NewVoid("write", func(context.Context) error { interrupt(); return errors.New("disk full") })
	for _, c := range []struct {
		returned error
		outcome  string
	}{
		{write.Retry(task.RetryPolicy{MaxAttempts: 3}).AwaitTry(retrying).Err(), "error"},
		{errors.Join(errors.New("disk full"), context.Canceled), "error"},
		{errors.Join(errors.New("disk full"), status.Error(codes.Canceled, "downstream")), "error"},
		{errors.Join(context.Canceled, status.Error(codes.Canceled, "downstream")), "ok"},
		{fmt.Errorf("waiting: %w", stopping.Token().Err()), "ok"},
	} {
		unaryAndStreaming(t, func(t *testing.T, _ string, call caller) {
			server := newServer(func(context.Context) error { return c.returned })
			spans := traceCalls(server)
			assert.Equal(t, codes.Canceled, status.Code(call(t.Context(), onLoopback(t, server))))
			assert.Equal(t, c.outcome, onlySpan(t, spans).Attribute("task.outcome"))
		})
	}
}

func buggyHandler(context.Context) error { panic("secret") }

func TestAPanicIsLoggedAndTheClientGetsOnlyInternal(t *testing.T) {
	caught := func(ctx context.Context) error { return task.NewVoid("child", buggyHandler).AwaitTry(ctx).Err() }
	for how, handle := range map[string]func(context.Context) error{
		"in the handler": buggyHandler,
		"in a child":     func(ctx context.Context) error { return task.Join(ctx, task.NewVoid("child", buggyHandler)) },
		"in a cleanup":   func(ctx context.Context) error { task.Defer(ctx, time.Second, buggyHandler); return nil },
		"returned":       caught,
		"wrapped": func(ctx context.Context) error {
			return errors.Join(status.Error(codes.NotFound, "no user"), fmt.Errorf("loading: %w", caught(ctx)))
		},
	} {
		t.Run(how, func(t *testing.T) {
			unaryAndStreaming(t, func(t *testing.T, name string, call caller) {
				server, logs := newServer(handle), testkit.Logs(t)
				spans := traceCalls(server)
				require.ErrorIs(t, call(t.Context(), onLoopback(t, server)), status.Error(codes.Internal, "internal error"))

				require.Len(t, logs.Entries(), 1)
				for _, part := range []string{"secret", "buggyHandler", name} {
					assert.Contains(t, logs.String(), part)
				}
				assert.Equal(t, otelcodes.Error, spans.Ended()[len(spans.Ended())-1].Code)
			})
		})
	}
}

func TestChainedInterceptorsRunInsideTheTask(t *testing.T) {
	logs := testkit.Logs(t)
	conn := onLoopback(t, newServer(succeed,
		grpc.ChainUnaryInterceptor(func(ctx context.Context, _ any, _ *grpc.UnaryServerInfo, _ grpc.UnaryHandler) (any, error) {
			panic("in " + task.Stack(ctx)[0].Name)
		}),
		grpc.ChainStreamInterceptor(func(_ any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, _ grpc.StreamHandler) error {
			panic("in " + task.Stack(stream.Context())[0].Name)
		}),
		grpc.UnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
			assert.Empty(t, task.Stack(ctx))
			return handler(ctx, req)
		}),
	))
	unaryAndStreaming(t, func(t *testing.T, name string, call caller) {
		assert.Equal(t, codes.Internal, status.Code(call(t.Context(), conn)))
		assert.Contains(t, logs.String(), "panic: in "+name)
	})
}

func TestUndoRunsAfterAnyCodeButOK(t *testing.T) {
	for code, undone := range map[codes.Code][]string{codes.OK: nil, codes.NotFound: {"undo"}, codes.Internal: {"undo"}} {
		var journal testkit.Journal
		conn := onLoopback(t, newServer(func(ctx context.Context) error {
			task.Defer(ctx, time.Second, func(context.Context) error { journal.Add("defer"); return nil })
			task.Undo(ctx, time.Second, func(context.Context) error { journal.Add("undo"); return nil })
			return status.Error(code, "")
		}))
		assert.Equal(t, code, status.Code(check(t.Context(), conn)))
		assert.ElementsMatch(t, append(undone, "defer"), journal.Entries())
	}
}

func TestACleanupsErrorIsLoggedAndNeverSent(t *testing.T) {
	for _, c := range []struct {
		add       func(context.Context, time.Duration, func(context.Context) error)
		code, got codes.Code
	}{
		{task.Defer, codes.OK, codes.Internal},
		{task.Defer, codes.NotFound, codes.NotFound},
		{task.Defer, codes.Unavailable, codes.Unavailable},
		{task.Undo, codes.NotFound, codes.NotFound},
	} {
		logs := testkit.Logs(t)
		err := check(t.Context(), onLoopback(t, newServer(func(ctx context.Context) error {
			c.add(ctx, time.Second, func(context.Context) error { return errors.New("cannot unlock") })
			return status.Error(c.code, "")
		})))
		assert.Equal(t, c.got, status.Code(err))
		assert.NotContains(t, err.Error(), "cannot unlock")
		assert.Len(t, logs.Entries(), 1)
		assert.Contains(t, logs.String(), "cannot unlock")
	}
}

func TestAClientThatCancelsIsNoFailure(t *testing.T) {
	unaryAndStreaming(t, func(t *testing.T, _ string, call caller) {
		ctx, hangUp := context.WithCancel(t.Context())
		server := newServer(func(ctx context.Context) error { hangUp(); return task.Sleep(ctx, time.Hour) })
		spans := traceCalls(server)
		assert.Equal(t, codes.Canceled, status.Code(call(ctx, onLoopback(t, server))))
		server.GracefulStop()
		assert.Equal(t, "canceled", onlySpan(t, spans).Attribute("task.outcome"))
	})
}

func TestALostConnectionIsNoFailure(t *testing.T) {
	connections := make(chan net.Conn, 1)
	server := taskgrpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		_ = (<-connections).Close()
		<-stream.Context().Done()
		return stream.SendMsg(serving)
	}))
	spans := traceCalls(server)
	conn := onLoopback(t, server, grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		connections <- conn
		return conn, err
	}))
	require.Error(t, watch(t.Context(), conn))
	server.GracefulStop()
	assert.Equal(t, "canceled", onlySpan(t, spans).Attribute("task.outcome"))
}

func TestTheCallersTraceIsContinued(t *testing.T) {
	const callersTrace, callersSpan = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	unaryAndStreaming(t, func(t *testing.T, _ string, call caller) {
		server := newServer(succeed)
		spans := traceCalls(server)
		ctx := metadata.AppendToOutgoingContext(t.Context(), "traceparent", "00-"+callersTrace+"-"+callersSpan+"-01")
		require.NoError(t, call(ctx, onLoopback(t, server)))

		span := onlySpan(t, spans)
		assert.Equal(t, trace.SpanKindServer, span.Kind)
		assert.Equal(t, callersTrace, span.SpanContext().TraceID().String())
		assert.Equal(t, callersSpan, span.Parent.SpanID().String())
	})
}

func TestCallsGetOnlyTheValuesOfTheBaseContext(t *testing.T) {
	type key struct{}
	unaryAndStreaming(t, func(t *testing.T, _ string, call caller) {
		server := newServer(func(ctx context.Context) error {
			assert.Equal(t, "base", ctx.Value(key{}))
			assert.Equal(t, []string{"the call's"}, metadata.ValueFromIncomingContext(ctx, "whose"))
			assert.Len(t, task.Stack(ctx), 1)
			assert.NoError(t, context.Cause(ctx))
			_, hasDeadline := ctx.Deadline()
			assert.False(t, hasDeadline)
			return grpc.SetTrailer(ctx, metadata.Pairs("still", "works"))
		})
		base, spans := testkit.RecordSpans(metadata.NewIncomingContext(context.WithValue(t.Context(), key{}, "base"), metadata.Pairs("whose", "the base's")))
		_, _ = task.NewVoid("main", func(ctx context.Context) error { server.SetBaseContext(ctx); return nil }).Timeout(time.Hour).Await(base)
		spans.Reset()

		require.NoError(t, call(metadata.AppendToOutgoingContext(t.Context(), "whose", "the call's"), onLoopback(t, server)))
		assert.False(t, onlySpan(t, spans).Parent.IsValid())
		assert.Equal(t, trace.SpanKindServer, onlySpan(t, spans).Kind)
	})
	assert.PanicsWithValue(t, "taskgrpc: SetBaseContext with a nil context", func() {
		new(taskgrpc.Server).SetBaseContext(nil) //nolint:staticcheck // the misuse is the test
	})
}

func TestCleanupsRunLastFirstWhateverTheCode(t *testing.T) {
	for _, code := range []codes.Code{codes.Internal, codes.FailedPrecondition} {
		var order testkit.Journal
		conn := onLoopback(t, newServer(func(ctx context.Context) error {
			task.Defer(ctx, 0, func(context.Context) error { order.Add("release"); return nil })
			task.Undo(ctx, 0, func(context.Context) error { order.Add("roll back"); return nil })
			return status.Error(code, "no")
		}))
		assert.Equal(t, code, status.Code(check(t.Context(), conn)))
		assert.Equal(t, []string{"roll back", "release"}, order.Entries())
	}
}

func TestThePanicBehindACancellationIsNotSent(t *testing.T) {
	conn := onLoopback(t, newServer(func(ctx context.Context) error {
		bystander := task.NewVoid("bystander", func(ctx context.Context) error { return task.Sleep(ctx, time.Hour) })
		testkit.Ending(func() error {
			return task.Join(ctx, bystander, task.NewVoid("job", func(context.Context) error { panic("secret") }))
		})
		assert.ErrorContains(t, bystander.Result().Err(), "secret")
		return bystander.Result().Err()
	}))
	require.ErrorIs(t, check(t.Context(), conn), status.Error(codes.Canceled, "context canceled"))
}

func TestASecondBaseContextAddsToTheFirst(t *testing.T) {
	type key int
	server := newServer(func(ctx context.Context) error {
		assert.Equal(t, []any{"first", "second"}, []any{ctx.Value(key(0)), ctx.Value(key(1))})
		return nil
	})
	server.SetBaseContext(context.WithValue(t.Context(), key(0), "first"))
	server.SetBaseContext(context.WithValue(context.WithValue(t.Context(), key(0), "second"), key(1), "second"))
	require.NoError(t, check(t.Context(), onLoopback(t, server)))
}

func TestANilPointerReturnedAsAnErrorIsInternal(t *testing.T) {
	testkit.Logs(t)
	conn := onLoopback(t, newServer(func(context.Context) error { return (*net.ParseError)(nil) }))
	assert.Equal(t, codes.Internal, status.Code(check(t.Context(), conn)))
}
