package taskhttp_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"html"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/stream"
	"github.com/cotask/cotask/task/taskhttp"
	"github.com/cotask/cotask/trycontainer"
)

type responseTask = *task.Task[*http.Response]

var (
	errCause = errors.New("the cause")
	thrice   = task.RetryPolicy{MaxAttempts: 3, InitialDelay: 1}
	big      = bytes.Repeat([]byte("0123456789abcdef"), 4<<20/16)
)

// A site is a server on loopback, and a client that counts open response bodies.
type site struct {
	*httptest.Server
	client *http.Client
	open   atomic.Int64
}

func onBothProtocols(t *testing.T, test func(t *testing.T, serve func(http.HandlerFunc) *site)) {
	for _, major := range []int{1, 2} {
		t.Run(fmt.Sprint("HTTP", major), func(t *testing.T) {
			test(t, func(handler http.HandlerFunc) *site {
				s := &site{Server: httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					assert.Equal(t, major, r.ProtoMajor)
					handler(w, r)
				}))}
				s.EnableHTTP2, s.Config.ErrorLog = major == 2, log.New(io.Discard, "", 0)
				s.StartTLS()
				s.client = &http.Client{Transport: s}
				t.Cleanup(func() {
					assert.Zero(t, s.open.Load(), "response bodies left open")
					s.Close()
				})
				return s
			})
		})
	}
}

func (s *site) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := s.Client().Transport.RoundTrip(req)
	if err == nil {
		s.open.Add(1)
		body := resp.Body
		resp.Body = closer{body, sync.OnceValue(func() error { s.open.Add(-1); return body.Close() })}
	}
	return resp, err
}

type closer struct {
	io.Reader
	close func() error
}

func (c closer) Close() error { return c.close() }

func (s *site) request(t *testing.T, path string, body io.Reader) *http.Request {
	req, err := http.NewRequest(http.MethodPost, s.URL+path, body)
	require.NoError(t, err)
	req.Header.Set("Idempotency-Key", "1")
	return req
}

func (s *site) get(t *testing.T, path string) responseTask {
	return taskhttp.RequestOK("get", s.client, s.request(t, path, nil))
}

func readAll(t *testing.T) func(*http.Response, error) []byte {
	return func(resp *http.Response, err error) []byte {
		require.NoError(t, err)
		defer resp.Body.Close()
		data, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		return data
	}
}

func TestAHedgedBodyIsReadWholeAndTheLosersAreClosed(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, serve func(http.HandlerFunc) *site) {
		s := serve(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(big) })

		// Nobody ends until everybody has a response, so two of them lose one.
		var answered sync.WaitGroup
		answered.Add(3)
		mirror := func() responseTask {
			return s.get(t, "/").Timeout(time.Minute).Finally(func(trycontainer.Try[*http.Response]) { answered.Done(); answered.Wait() })
		}
		resp, err := task.New("download", func(ctx context.Context) (*http.Response, error) {
			return task.Hedge(ctx, 0, mirror(), mirror(), mirror())
		}).Timeout(time.Minute).Retry(thrice).Await(t.Context())
		assert.EqualValues(t, 1, s.open.Load())
		assert.True(t, bytes.Equal(big, readAll(t)(resp, err)))
		assert.Error(t, resp.Request.Context().Err(), "closing the body releases the context")
	})
}

func TestAResponseIsClosedWhenASiblingFails(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, serve func(http.HandlerFunc) *site) {
		s := serve(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(big) })
		got := promise.New[int]()
		first := s.get(t, "/").Finally(func(trycontainer.Try[*http.Response]) { got.Reject(errCause) })
		assert.Same(t, errCause, task.Join(t.Context(), first, task.New("fails", got.Await)))
		assert.ErrorIs(t, first.Result().Err(), task.ErrDiscarded)
	})
}

func TestCancellationLooksTheSameOnBothProtocols(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, serve func(http.HandlerFunc) *site) {
		arrived := make(chan struct{}, 1)
		s := serve(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/half" {
				assert.NoError(t, http.NewResponseController(w).Flush())
			}
			arrived <- struct{}{}
			<-r.Context().Done()
			panic(http.ErrAbortHandler)
		})
		onArrival := func(err error) *task.Task[struct{}] {
			return task.NewVoid("sibling", func(context.Context) error { <-arrived; return err })
		}
		assert.Same(t, errCause, task.Join(t.Context(), s.get(t, "/"), onArrival(errCause)), "an echo is dropped")

		for _, path := range []string{"/", "/half"} {
			for _, own := range []bool{false, true} {
				ctx, stop := context.WithCancelCause(t.Context())
				req, under := s.request(t, path, nil), ctx
				if own {
					req, under = req.WithContext(ctx), t.Context()
				}
				if path == "/" {
					go func() { <-arrived; stop(errCause) }()
				}
				resp, err := taskhttp.Request("get", s.client, req).Await(under)
				if err == nil {
					<-arrived
					stop(errCause)
					_, err = io.ReadAll(resp.Body)
					_ = resp.Body.Close()
				}
				assert.ErrorIs(t, err, context.Canceled)
				assert.ErrorIs(t, err, errCause)
				stop(nil)
			}
		}
	})
}

func TestEachAttemptAndEachHedgeSendsTheWholeBody(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, serve func(http.HandlerFunc) *site) {
		var received testkit.Journal
		s := serve(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			received.Add(string(body))
			if len(received.Entries()) < 4 {
				w.WriteHeader(http.StatusBadGateway)
			}
		})
		req := s.request(t, "/", strings.NewReader("order"))
		readAll(t)(task.Hedge(t.Context(), time.Hour,
			taskhttp.RequestOK("a", s.client, req).Retry(thrice), taskhttp.RequestOK("b", s.client, req)))
		assert.Equal(t, "order order order order", received.String())
	})
}

func TestABodyThatCannotBeReplayedIsSentOnce(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, serve func(http.HandlerFunc) *site) {
		var received atomic.Int64
		s := serve(func(w http.ResponseWriter, _ *http.Request) { received.Add(1); w.WriteHeader(http.StatusBadGateway) })
		once := func() *http.Request { return s.request(t, "/", iotest.OneByteReader(strings.NewReader("order"))) }

		shared := once()
		for _, result := range []trycontainer.Try[*http.Response]{
			taskhttp.RequestOK("a", s.client, once()).Retry(thrice).AwaitTry(t.Context()),
			trycontainer.Of(task.Hedge(t.Context(), time.Hour, taskhttp.RequestOK("a", s.client, shared), taskhttp.RequestOK("b", s.client, shared))),
		} {
			assert.ErrorIs(t, result.Err(), taskhttp.ErrBodyConsumed)
			assert.ErrorContains(t, result.Err(), "502 Bad Gateway")
		}
		assert.EqualValues(t, 2, received.Load())
	})
}

func TestABodyThatIsNeverSentIsClosedOnce(t *testing.T) {
	closed := 0
	req, err := http.NewRequest(http.MethodPost, "http://127.0.0.1", closer{nil, func() error { closed++; return nil }})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	stop()
	assert.Error(t, task.Join(ctx, taskhttp.Request("a", nil, req), taskhttp.Request("b", nil, req)))
	assert.Equal(t, 1, closed)
}

func TestTheTasksSpanIsTheParentOnTheWire(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, serve func(http.HandlerFunc) *site) {
		s := serve(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, html.EscapeString(r.Header.Get("Traceparent")))
		})
		ctx, spans := testkit.RecordSpans(t.Context())
		req := s.request(t, "/", nil)
		sent := readAll(t)(taskhttp.Request("get", s.client, req).Await(ctx))

		span := spans.Ended()[0].SpanContext()
		assert.Equal(t, fmt.Sprintf("00-%s-%s-01", span.TraceID(), span.SpanID()), string(sent))
		assert.Len(t, req.Header, 1, "the caller's request is not changed")
	})
}

func TestARequestGivesUpTheTurn(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, serve func(http.HandlerFunc) *site) {
		var both sync.WaitGroup
		both.Add(2)
		s, serial := serve(func(http.ResponseWriter, *http.Request) { both.Done(); both.Wait() }), executor.NewSerial("serial")
		responses, err := task.All(t.Context(), s.get(t, "/").On(serial), s.get(t, "/").On(serial))
		require.NoError(t, err)
		for _, resp := range responses {
			assert.NoError(t, resp.Body.Close())
		}
	})
}

func TestA404EndsARetryButNotAHedgeAndIsAValueToRequest(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, serve func(http.HandlerFunc) *site) {
		var asked testkit.Journal
		s := serve(func(w http.ResponseWriter, r *http.Request) {
			asked.Add(r.URL.Path)
			http.Error(w, "no such blob", http.StatusNotFound)
		})
		_, err := task.Hedge(t.Context(), time.Hour, s.get(t, "/a").Retry(thrice), s.get(t, "/b"))

		var status *taskhttp.StatusError
		require.ErrorAs(t, err, &status)
		assert.Equal(t, "no such blob\n", string(status.Body))
		assert.EqualError(t, status, fmt.Sprintf(`POST "%s/a": 404 Not Found`, s.URL))
		assert.Equal(t, "/a /b", asked.String())
		assert.NotEmpty(t, readAll(t)(taskhttp.Request("get", s.client, s.request(t, "/", nil)).Await(t.Context())))
	})
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestRetryAfterIsReadAsSecondsOrADate(t *testing.T) {
	const never, backoff = -1, 1
	for _, c := range []struct {
		status           int
		retryAfter, date string
		want             time.Duration
	}{
		{status: 304, want: never},
		{status: 400, want: never},
		{status: 403, retryAfter: "1", want: never},
		{status: 429, want: backoff},
		{status: 500, want: backoff},
		{status: 429, retryAfter: "120", want: 2 * time.Minute},
		{status: 503, retryAfter: "0", want: backoff},
		{status: 503, retryAfter: "99999999999999999999", want: never},
		{status: 503, retryAfter: "-5", want: backoff},
		{status: 503, retryAfter: "soon", want: backoff},
		{status: 503, retryAfter: "Sat, 01 Jan 2000 00:01:30 GMT", want: 90 * time.Second}, // a bubble begins at midnight
		{status: 503, retryAfter: "Fri, 31 Dec 1999 23:00:00 GMT", want: backoff},
		{status: 503, retryAfter: "Fri, 31 Dec 1999 23:00:07 GMT", date: "Fri, 31 Dec 1999 23:00:00 GMT", want: 7 * time.Second},
	} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			start, got, calls := time.Now(), time.Duration(never), 0
			client := &http.Client{Transport: transportFunc(func(*http.Request) (*http.Response, error) {
				calls++
				if calls == 2 {
					got = time.Since(start)
				}
				return &http.Response{StatusCode: c.status, Body: http.NoBody, Header: http.Header{"Retry-After": {c.retryAfter}, "Date": {c.date}}}, nil
			})}
			req, err := http.NewRequest(http.MethodGet, "http://example.test", nil)
			require.NoError(t, err)
			result := taskhttp.RequestOK("get", client, req).Retry(task.RetryPolicy{MaxAttempts: 2, InitialDelay: backoff, MaxDelay: time.Hour}).AwaitTry(ctx)
			assert.Equal(t, c.status >= 400, result.Err() != nil, "%+v", c)
			assert.True(t, c.want <= got && got <= c.want+c.want/4, "%+v: %v", c, got)
		})
	}
}

func TestRetryDoesNotWaitForARequestWhoseOwnContextHasEnded(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		own, stop := context.WithCancelCause(ctx)
		stop(errCause)
		req, err := http.NewRequestWithContext(own, http.MethodGet, "http://127.0.0.1", nil)
		require.NoError(t, err)
		start := time.Now()
		assert.ErrorIs(t, taskhttp.Request("get", nil, req).Retry(task.RetryPolicy{MaxAttempts: 5}).AwaitTry(ctx).Err(), errCause)
		assert.Zero(t, time.Since(start))
	})
}

func TestAStreamedResponseOutlivesALaterFailureAndTheLoop(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, serve func(http.HandlerFunc) *site) {
		s := serve(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/bad" {
				w.WriteHeader(http.StatusNotFound)
			}
			_, _ = w.Write(big)
		})
		ctx := t.Context()
		responses, err := stream.Collect(ctx, stream.Map("get", 2, stream.FromSlice([]string{"/", "/bad"}),
			func(ctx context.Context, path string) (*http.Response, error) { return s.get(t, path).Await(ctx) }))
		require.Error(t, err)
		for resp := range stream.Completed(s.get(t, "/"), s.get(t, "/")).All(ctx) { //nolint:errcheck // only the items matter here
			responses = append(responses, resp)
			break
		}
		require.Len(t, responses, 2)
		for _, resp := range responses {
			assert.Len(t, readAll(t)(resp, nil), len(big))
		}
	})
}
