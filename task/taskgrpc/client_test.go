package taskgrpc_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/policy"
	"github.com/cotask/cotask/task/taskgrpc"
)

var (
	errDown = status.Error(codes.Unavailable, "down")
	thrice  = task.RetryPolicy{MaxAttempts: 3, InitialDelay: time.Millisecond}
	safe    = taskgrpc.Method{Idempotent: true, Retry: thrice}
)

func calling(m taskgrpc.Method) grpc.DialOption {
	return grpc.WithChainUnaryInterceptor(taskgrpc.UnaryClientInterceptor(m, nil))
}

// counting returns a server that tells handle the number of each call, from 1.
func counting(handle func(ctx context.Context, call int) error) (*taskgrpc.Server, *atomic.Int32) {
	calls := new(atomic.Int32)
	return newServer(func(ctx context.Context) error { return handle(ctx, int(calls.Add(1))) }), calls
}

func refusing(err error) task.Policy {
	return func(context.Context, func(context.Context) error) error { return err }
}

func TestOnlyAnIdempotentMethodIsRetried(t *testing.T) {
	const this, other = health.Health_Check_FullMethodName, health.Health_List_FullMethodName
	type methods = map[string]taskgrpc.Method
	for name, c := range map[string]struct {
		byDefault taskgrpc.Method
		methods   methods
		calls     int32
	}{
		"nothing is set":      {calls: 1},
		"only Retry":          {taskgrpc.Method{Retry: thrice}, nil, 1},
		"only Idempotent":     {taskgrpc.Method{Idempotent: true}, nil, 1},
		"by default":          {safe, methods{other: {}}, 3},
		"this method":         {taskgrpc.Method{}, methods{this: safe}, 3},
		"another method":      {taskgrpc.Method{}, methods{other: safe}, 1},
		"all but this method": {safe, methods{this: {}}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			server, calls := counting(func(context.Context, int) error { return errDown })
			err := check(t.Context(), onLoopback(t, server, grpc.WithUnaryInterceptor(taskgrpc.UnaryClientInterceptor(c.byDefault, c.methods))))
			require.ErrorIs(t, err, errDown)
			assert.Equal(t, c.calls, calls.Load())
		})
	}
}

func TestWhichCodesAreRetried(t *testing.T) {
	onAborted := safe
	onAborted.Retry.RetryIf = func(err error) bool { return status.Code(err) == codes.Aborted }
	for _, c := range []struct {
		method  taskgrpc.Method
		retried []codes.Code
	}{{safe, []codes.Code{codes.DeadlineExceeded, codes.Unavailable}}, {onAborted, []codes.Code{codes.Aborted}}} {
		var retried []codes.Code
		for code := range codes.Unauthenticated + 1 {
			server, calls := counting(func(context.Context, int) error { return status.Error(code, "as it was sent") })
			got, ok := status.FromError(check(t.Context(), onLoopback(t, server, calling(c.method))))
			require.True(t, ok)
			require.ErrorIs(t, got.Err(), status.Error(code, "as it was sent"))
			if calls.Load() > 1 {
				retried = append(retried, code)
			}
		}
		assert.Equal(t, c.retried, retried)
	}
}

func TestEachAttemptHasTheTimeout(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		server, calls := counting(func(ctx context.Context, _ int) error {
			deadline, _ := ctx.Deadline()
			assert.Equal(t, time.Second, time.Until(deadline))
			return task.Sleep(ctx, time.Hour)
		})
		err := check(ctx, inMemory(t, server, calling(taskgrpc.Method{Timeout: time.Second, Idempotent: true, Retry: thrice})))
		assert.EqualValues(t, 3, calls.Load())
		assert.Equal(t, codes.DeadlineExceeded, status.Code(err))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorContains(t, err, `task "`+checkName+`" timed out after 1s`)
	})
}

func pushingBack(values ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		_ = grpc.SetTrailer(ctx, metadata.MD{"grpc-retry-pushback-ms": values})
		return status.Error(codes.ResourceExhausted, "busy")
	}
}

func TestTheDelayThatTheServerNamesIsTheLeastThatIsWaited(t *testing.T) {
	wrapping := safe
	wrapping.Policies = []task.Policy{func(ctx context.Context, call func(context.Context) error) error {
		if err := call(ctx); err != nil {
			return fmt.Errorf("wrapped: %w", err)
		}
		return nil
	}}
	for name, refuse := range map[string]func(context.Context) error{
		"pushback": pushingBack("4000"),
		"RetryInfo": func(context.Context) error {
			s, _ := status.New(codes.ResourceExhausted, "busy").WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(4 * time.Second)})
			return s.Err()
		},
	} {
		for _, method := range []taskgrpc.Method{safe, wrapping} {
			t.Run(name, func(t *testing.T) {
				testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
					server, _ := counting(func(ctx context.Context, call int) error {
						if call == 1 {
							return refuse(ctx)
						}
						return nil
					})
					began := time.Now()
					require.NoError(t, check(ctx, inMemory(t, server, calling(method))))
					assert.WithinRange(t, time.Now(), began.Add(4*time.Second), began.Add(5*time.Second))
				})
			})
		}
	}
}

func TestPushbackCanEndTheRetries(t *testing.T) {
	always := safe
	always.Retry.RetryIf = func(error) bool { return true }
	for name, c := range map[string]struct {
		method    taskgrpc.Method
		values    []string
		permanent bool
	}{
		"negative":        {always, []string{"-1"}, true},
		"no number":       {always, []string{"soon"}, true},
		"empty":           {always, []string{""}, true},
		"two values":      {always, []string{"1", "2"}, true},
		"huge":            {always, []string{"99999999999999999999"}, true},
		"beyond MaxDelay": {always, []string{"3600000"}, false},
		"not idempotent":  {taskgrpc.Method{Retry: thrice}, []string{"1"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			server, calls := counting(func(ctx context.Context, _ int) error { return pushingBack(c.values...)(ctx) })
			err := check(t.Context(), onLoopback(t, server, calling(c.method)))
			assert.EqualValues(t, 1, calls.Load())
			assert.Equal(t, codes.ResourceExhausted, status.Code(err))
			assert.Equal(t, "busy", status.Convert(err).Message())
			assert.Equal(t, c.permanent, task.IsPermanent(err))
		})
	}
}

func TestACancellationOrDeadlineHasItsCode(t *testing.T) {
	cause := errors.New("the user has left")
	hang := func(ctx context.Context) error { return task.Sleep(ctx, time.Hour) }
	cancelled := func(after time.Duration) func(context.Context, *testing.T) context.Context {
		return func(ctx context.Context, t *testing.T) context.Context {
			return testkit.CancelledAfter(ctx, t, after, cause)
		}
	}
	hurried := func(ctx context.Context, t *testing.T) context.Context { return testkit.Within(ctx, t, time.Second) }
	for name, c := range map[string]struct {
		derive  func(context.Context, *testing.T) context.Context
		handle  func(context.Context) error
		code    codes.Code
		matches []error
		isEcho  bool
	}{
		"cancelled before":    {cancelled(0), hang, codes.Canceled, []error{context.Canceled, cause}, true},
		"cancelled during":    {cancelled(time.Second), hang, codes.Canceled, []error{context.Canceled, cause}, true},
		"cancelled between":   {cancelled(time.Second), pushingBack("5000"), codes.Canceled, []error{context.Canceled, cause, status.Error(codes.ResourceExhausted, "busy")}, false},
		"deadline during":     {hurried, hang, codes.DeadlineExceeded, []error{context.DeadlineExceeded}, true},
		"no time for another": {hurried, pushingBack("5000"), codes.ResourceExhausted, []error{context.DeadlineExceeded, status.Error(codes.ResourceExhausted, "busy")}, false},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
				ctx = c.derive(ctx, t)
				err := check(ctx, inMemory(t, newServer(c.handle), calling(safe)))
				got, ok := status.FromError(err)
				assert.True(t, ok)
				assert.Equal(t, c.code, got.Code())
				for _, target := range c.matches {
					require.ErrorIs(t, err, target)
				}
				assert.Equal(t, c.isEcho, cancel.Is(ctx, err))
			})
		})
	}
}

func TestARefusalHasACode(t *testing.T) {
	for refusal, code := range map[error]codes.Code{
		policy.ErrBreakerOpen:                        codes.Unavailable,
		policy.ErrRateLimited:                        codes.ResourceExhausted,
		policy.ErrBulkheadFull:                       codes.ResourceExhausted,
		errors.New("closed for lunch"):               codes.Unavailable,
		status.Error(codes.PermissionDenied, "nope"): codes.PermissionDenied,
	} {
		server, calls := counting(func(context.Context, int) error { return nil })
		err := check(t.Context(), onLoopback(t, server, calling(taskgrpc.Method{Policies: []task.Policy{refusing(refusal)}})))
		assert.Equal(t, code, status.Code(err))
		require.ErrorIs(t, err, refusal)
		require.ErrorIs(t, err, task.ErrRefused)
		assert.Zero(t, calls.Load())
	}
}

func TestPoliciesApplyToEachAttemptAndARefusalHidesNoFailure(t *testing.T) {
	var journal testkit.Journal
	inner := func(ctx context.Context, call func(context.Context) error) error {
		journal.Add("inner")
		return call(ctx)
	}
	outer := func(ctx context.Context, call func(context.Context) error) error {
		journal.Add("outer")
		if len(journal.Entries()) > 1 {
			return policy.ErrBulkheadFull
		}
		return call(ctx)
	}
	method := safe
	method.Policies = []task.Policy{inner, outer}
	err := check(t.Context(), onLoopback(t, newServer(func(context.Context) error { return errDown }), calling(method)))
	assert.Equal(t, "outer inner outer outer", journal.String())
	require.ErrorIs(t, status.Convert(err).Err(), errDown)
	assert.ErrorIs(t, err, policy.ErrBulkheadFull)
}

func TestAPolicyCannotSucceedWithoutAReply(t *testing.T) {
	assert.Error(t, check(t.Context(), onLoopback(t, newServer(succeed), calling(taskgrpc.Method{Policies: []task.Policy{refusing(nil)}}))))
}

func TestTheReplyHoldsNothingOfAFailedAttempt(t *testing.T) {
	server := taskgrpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		_ = stream.SendMsg(serving)
		return errDown
	}))
	reply := new(health.HealthCheckResponse)
	require.ErrorIs(t, onLoopback(t, server, calling(safe)).Invoke(t.Context(), "/a/b", serving, reply), errDown)
	assert.Zero(t, reply.GetStatus())
}

func TestTheCallerGetsTheHeaderAndTrailerOfTheLastAttempt(t *testing.T) {
	server, _ := counting(func(ctx context.Context, call int) error {
		md := metadata.Pairs("call", fmt.Sprint(call))
		_, _ = grpc.SetHeader(ctx, md), grpc.SetTrailer(ctx, md)
		return errDown
	})
	conn := onLoopback(t, server, calling(safe))
	var header, trailer metadata.MD
	require.ErrorIs(t, check(t.Context(), conn, grpc.Header(&header), grpc.Trailer(&trailer)), errDown)
	assert.Equal(t, []string{"3"}, header["call"])
	assert.Equal(t, []string{"3"}, trailer["call"])

	closing := safe
	closing.Retry.OnRetry = func(context.Context, int, error) error { return conn.Close() }
	conn = dial(t, conn.Target()[len("passthrough:///"):], calling(closing))
	require.Error(t, check(t.Context(), conn, grpc.Header(&header), grpc.Trailer(&trailer)))
	assert.Empty(t, header)
	assert.Empty(t, trailer)
}

func TestACallGivesUpItsExecutorsTurn(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		serial := executor.NewSerial("serial")
		conn := inMemory(t, newServer(func(ctx context.Context) error {
			_, err := task.NewVoid("needs the turn", succeed).On(serial).Await(ctx)
			return err
		}), calling(taskgrpc.Method{}))
		_, err := task.NewVoid("has the turn", func(ctx context.Context) error { return check(ctx, conn) }).On(serial).Await(ctx)
		assert.NoError(t, err)
	})
}

func TestTheTraceIsSent(t *testing.T) {
	unaryAndStreaming(t, func(t *testing.T, name string, call caller) {
		server := newServer(func(ctx context.Context) error {
			assert.Len(t, metadata.ValueFromIncomingContext(ctx, "traceparent"), 1)
			assert.Equal(t, []string{"7"}, metadata.ValueFromIncomingContext(ctx, "tenant"))
			return nil
		})
		served := traceCalls(server)
		conn := onLoopback(t, server, calling(safe), grpc.WithStreamInterceptor(taskgrpc.StreamClientInterceptor()))
		ctx, called := testkit.RecordSpans(metadata.AppendToOutgoingContext(t.Context(), "tenant", "7", "traceparent", "stale"))
		_, err := task.NewVoid("caller", func(ctx context.Context) error { return call(ctx, conn) }).Await(ctx)
		require.NoError(t, err)

		innermost := called.Ended()[0]
		assert.Equal(t, innermost.SpanContext().SpanID(), onlySpan(t, served).Parent.SpanID())
		if name == checkName {
			assert.Equal(t, name, innermost.Name)
			assert.Equal(t, trace.SpanKindClient, innermost.Kind)
			assert.Equal(t, "OK", innermost.Attribute("rpc.status_code"))
		}
	})
}

func TestMisuseOfTheInterceptorPanics(t *testing.T) {
	for message, methods := range map[string]map[string]taskgrpc.Method{
		`the method "a/b"; a full name is like "/shop.Orders/Get"`: {"a/b": {}},
		`the method "/a/"; a full name is like "/shop.Orders/Get"`: {"/a/": {}},
		"a negative duration for /a/b":                             {"/a/b": {Timeout: -1}},
		"a negative MaxAttempts for /a/b":                          {"/a/b": {Retry: task.RetryPolicy{MaxAttempts: -7}}},
		"a nil policy for /a/b":                                    {"/a/b": {Policies: []task.Policy{nil}}},
	} {
		assert.PanicsWithValue(t, "taskgrpc: UnaryClientInterceptor with "+message, func() { taskgrpc.UnaryClientInterceptor(taskgrpc.Method{}, methods) })
	}
}

func TestARetryFurtherUpDoesNotRepeatAMethodThatIsNotIdempotent(t *testing.T) {
	var received atomic.Int64
	conn := onLoopback(t, newServer(func(context.Context) error {
		received.Add(1)
		return status.Error(codes.Unavailable, "half done")
	}), calling(taskgrpc.Method{}))
	_, err := task.NewVoid("order", func(ctx context.Context) error { return check(ctx, conn) }).Retry(task.RetryPolicy{MaxAttempts: 3}).Await(t.Context())
	require.ErrorIs(t, err, status.Error(codes.Unavailable, "half done"))
	assert.EqualValues(t, 1, received.Load())
}
