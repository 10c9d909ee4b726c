package taskhttp_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/url"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskhttp"
)

func silent(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func TestTheRequestsOwnValuesComeFirstExceptForTheSpan(t *testing.T) {
	type key string
	ctx, spans := testkit.RecordSpans(t.Context())
	ctx = context.WithValue(context.WithValue(ctx, key("both"), "task's"), key("task"), "task's")
	own, outer := spans.Tracer("test").Start(context.WithValue(context.Background(), key("both"), "request's"), "outer")
	defer outer.End()

	var sent *http.Request
	client := inMemory(func(r *http.Request) (*http.Response, error) { sent = r; return reply(r, http.StatusOK, nil), nil })
	readAll(t)(taskhttp.Request("get", client, newRequest(own, t, http.MethodGet, "http://api.test")).Timeout(time.Hour).Await(ctx))
	assert.Equal(t, "request's", sent.Context().Value(key("both")))
	assert.Equal(t, "task's", sent.Context().Value(key("task")))
	assert.Contains(t, sent.Header.Get("Traceparent"), spans.Ended()[0].SpanContext().SpanID().String())
	assert.ErrorContains(t, context.Cause(sent.Context()), "task.Keep")
}

func TestTheRequestsOwnClientTraceIsCalled(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, serve func(http.HandlerFunc) *site) {
		s := serve(func(http.ResponseWriter, *http.Request) {})
		var conns atomic.Int64
		own := httptrace.WithClientTrace(context.Background(), &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { conns.Add(1) }})
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			readAll(t)(taskhttp.Request("send", s.client, newRequest(own, t, method, s.URL)).Await(t.Context()))
		}
		assert.EqualValues(t, 2, conns.Load())
	})
}

func TestTheRequestsOwnDeadlineIsATimeoutAndEndsItsRetries(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		send := func(answer transportFunc) (time.Duration, error) {
			own, stop := context.WithTimeout(ctx, time.Second)
			defer stop()
			start := time.Now()
			_, err := taskhttp.RequestOK("get", inMemory(answer), newRequest(own, t, http.MethodGet, "http://api.test")).Retry(thrice).Await(ctx)
			return time.Since(start), err
		}
		took, err := send(silent)
		assert.Equal(t, time.Second, took)
		assert.IsType(t, new(url.Error), err)
		assert.True(t, os.IsTimeout(err))

		took, err = send(func(r *http.Request) (*http.Response, error) {
			return reply(r, http.StatusServiceUnavailable, http.Header{"Retry-After": {"5"}}), nil
		})
		assert.Zero(t, took)
		assert.ErrorAs(t, err, new(*taskhttp.StatusError))
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestARequestMadeWithAnAttemptsContextLeavesTheOuterBackoffAlone(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		start := time.Now()
		_, err := task.New("fetch", func(ctx context.Context) (*http.Response, error) {
			return taskhttp.RequestOK("get", inMemory(silent), newRequest(ctx, t, http.MethodGet, "http://api.test")).Await(ctx)
		}).Timeout(time.Millisecond).Retry(task.RetryPolicy{MaxAttempts: 2, InitialDelay: 10 * time.Second}).Await(ctx)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Greater(t, time.Since(start), 5*time.Second)
	})
}

func TestAProgramsPropagatorReplacesTheDefault(t *testing.T) {
	defer otel.SetTextMapPropagator(otel.GetTextMapPropagator())
	otel.SetTextMapPropagator(propagation.Baggage{})
	client := inMemory(func(r *http.Request) (*http.Response, error) {
		assert.Empty(t, r.Header.Get("Traceparent"))
		return reply(r, http.StatusOK, nil), nil
	})
	ctx := testkit.Traced(t.Context())
	readAll(t)(taskhttp.Request("get", client, newRequest(ctx, t, http.MethodGet, "http://api.test")).Await(ctx))
}

func TestAStalledErrorBodyIsReadForHalfASecond(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, _ context.Context) {
		body, server := io.Pipe()
		go io.WriteString(server, "overloaded") //nolint:errcheck // it is read
		start := time.Now()
		var status *taskhttp.StatusError
		require.ErrorAs(t, taskhttp.CheckStatus(&http.Response{StatusCode: http.StatusServiceUnavailable, Body: body}), &status)
		assert.Equal(t, "overloaded", string(status.Body))
		assert.Equal(t, 500*time.Millisecond, time.Since(start))
	})
	onBothProtocols(t, func(t *testing.T, serve func(http.HandlerFunc) *site) {
		t.Parallel()
		s := serve(func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusServiceUnavailable)
			assert.NoError(t, http.NewResponseController(w).Flush())
			<-r.Context().Done()
		})
		assert.ErrorAs(t, s.get(t, "/").AwaitTry(t.Context()).Err(), new(*taskhttp.StatusError))
	})
}

func TestAnUpgradedConnectionCanBeHalfClosed(t *testing.T) {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if assert.NoError(t, err) {
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: count\r\n\r\n")
			n, _ := io.Copy(io.Discard, buffered)
			fmt.Fprint(conn, n)
		}
	}))
	defer s.Close()
	req, err := http.NewRequest(http.MethodGet, s.URL, nil)
	require.NoError(t, err)
	req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"count"}}
	resp, err := taskhttp.Request("upgrade", s.Client(), req).Await(t.Context())
	require.NoError(t, err)
	fmt.Fprint(resp.Body.(io.Writer), "hello")
	require.NoError(t, resp.Body.(interface{ CloseWrite() error }).CloseWrite())
	assert.Equal(t, "5", string(readAll(t)(resp, nil)))
}

func TestAFallbackWithNoBodyCanBeDiscarded(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		client := inMemory(func(*http.Request) (*http.Response, error) { return nil, errCause })
		for _, fallback := range []*http.Response{nil, {StatusCode: http.StatusNoContent}} {
			get := taskhttp.Request("get", client, newRequest(ctx, t, http.MethodGet, "http://api.test")).
				OrElse(func(error) (*http.Response, error) { return fallback, nil })
			assert.Same(t, io.EOF, task.Join(ctx, get, task.NewVoid("fails", func(context.Context) error { time.Sleep(time.Second); return io.EOF })))
			assert.ErrorIs(t, get.Result().Err(), task.ErrDiscarded)
		}
	})
}
