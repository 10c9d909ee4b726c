package taskhttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskhttp"
)

// inMemory returns a client that opens no socket.
func inMemory(answer transportFunc) *http.Client { return &http.Client{Transport: answer} }

func reply(req *http.Request, status int, header http.Header) *http.Response {
	return &http.Response{StatusCode: status, Header: header, Body: http.NoBody, Request: req}
}

func newRequest(ctx context.Context, t *testing.T, method, url string) *http.Request {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader("order"))
	require.NoError(t, err)
	return req
}

func TestWhichStatusesAreRetriedForWhichRequests(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		for _, kind := range []string{"GET", "HEAD", "OPTIONS", "TRACE", "POST", "PUT", "PATCH", "DELETE", "POST Idempotency-Key", "PUT X-Idempotency-Key"} {
			method, key, keyed := strings.Cut(kind, " ")
			idempotent := keyed || slices.Contains([]string{"GET", "HEAD", "OPTIONS", "TRACE"}, method)
			for status := 400; status < 600; status++ {
				req, sent := newRequest(context.Background(), t, method, "http://api.test"), 0
				if keyed {
					req.Header[key] = nil
				}
				client := inMemory(func(*http.Request) (*http.Response, error) { sent++; return reply(nil, status, nil), nil })
				_, err := taskhttp.RequestOK("send", client, req).Retry(thrice).Await(ctx)

				retried := slices.Contains([]int{408, 421, 425, 429}, status) || idempotent && status >= 500 && status != 501 && status != 505
				require.Equal(t, retried, sent == 3, "%s %d", kind, status)
				require.Equal(t, retried, !task.IsPermanent(err), "%s %d", kind, status)
			}
		}
	})
}

func TestAPostIsRepeatedAfterA503OnlyIfThatSaysWhen(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		for retryAfter, want := range map[string]int{"": 1, "soon": 1, "0": 3, "2": 3, time.Now().Format(http.TimeFormat): 3} {
			for _, fallback := range []bool{false, true} { // which hides that the error is Permanent
				sent := 0
				client := inMemory(func(r *http.Request) (*http.Response, error) {
					sent++
					return reply(r, http.StatusServiceUnavailable, http.Header{"Retry-After": {retryAfter}}), nil
				})
				pay := taskhttp.RequestOK("pay", client, newRequest(context.Background(), t, http.MethodPost, "http://api.test"))
				if fallback {
					pay.OrElse(func(error) (*http.Response, error) { return nil, errCause })
				}
				_, err := pay.Retry(thrice).Await(ctx)
				assert.Error(t, err)
				assert.Equal(t, want, sent, "Retry-After: %s", retryAfter)
			}
		}
	})
}

func TestAPostThatMayHaveTakenEffectIsSentOnce(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, serve func(http.HandlerFunc) *site) {
		var applied atomic.Int64
		s := serve(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			if r.URL.Path == "/busy" {
				w.WriteHeader(http.StatusTooManyRequests)
				return
			}
			applied.Add(1)
			if status, err := strconv.Atoi(r.URL.Path[1:]); err == nil {
				http.Redirect(w, r, "/busy", status)
				return
			}
			panic(http.ErrAbortHandler)
		})
		for path, want := range map[string]int64{"/hang-up": 1, "/302": 1, "/303": 1, "/307": 3, "/308": 3} {
			applied.Store(0)
			_, err := taskhttp.RequestOK("pay", s.client, newRequest(t.Context(), t, http.MethodPost, s.URL+path)).Retry(thrice).Await(t.Context())
			require.Error(t, err)
			assert.Equal(t, want, applied.Load(), path)
		}
	})
}

func TestAPostIsRetriedIfItNeverHadAConnection(t *testing.T) {
	refused := &net.OpError{Op: "dial", Err: errors.New("connection refused")}
	for name, dial := range map[string]func(context.Context) (net.Conn, error){
		"refused":   func(context.Context) (net.Conn, error) { return nil, refused },
		"no answer": func(context.Context) (net.Conn, error) { time.Sleep(time.Minute); return nil, refused },
	} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			var dials atomic.Int64
			client := &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
				dials.Add(1)
				return dial(ctx)
			}}}
			_, err := taskhttp.Request("pay", client, newRequest(ctx, t, http.MethodPost, "http://api.test")).Timeout(time.Second).Retry(thrice).Await(ctx)
			assert.False(t, task.IsPermanent(err), name)
			time.Sleep(time.Hour)
			assert.EqualValues(t, 3, dials.Load(), name)
		})
	}
	for redirected, want := range map[bool]int{false: 3, true: 1} {
		posts := 0
		client := inMemory(func(r *http.Request) (*http.Response, error) {
			if r.Method == http.MethodPost {
				posts++
				if redirected {
					return reply(r, http.StatusSeeOther, http.Header{"Location": {"/"}}), nil
				}
			}
			return nil, fmt.Errorf("wrapped: %w", refused)
		})
		_, err := taskhttp.Request("pay", client, newRequest(t.Context(), t, http.MethodPost, "http://api.test/")).Retry(thrice).Await(t.Context())
		assert.ErrorIs(t, err, refused)
		assert.Equal(t, want, posts)
	}
}

func TestAPostThatTimesOutIsSentOnceWhateverItsModifiers(t *testing.T) {
	for name, modify := range map[string]func(responseTask) responseTask{
		"Timeout": func(t responseTask) responseTask { return t.Timeout(time.Second) },
		"Abandon": func(t responseTask) responseTask { return t.Abandon().Timeout(time.Second) },
		"OrElse": func(t responseTask) responseTask {
			return t.Timeout(time.Second).OrElse(func(error) (*http.Response, error) { return nil, errCause })
		},
	} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			var sent atomic.Int64
			client := inMemory(func(r *http.Request) (*http.Response, error) {
				sent.Add(1)
				<-r.Context().Done()
				return nil, r.Context().Err()
			})
			_, err := modify(taskhttp.Request("pay", client, newRequest(ctx, t, http.MethodPost, "http://api.test"))).Retry(thrice).Await(ctx)
			assert.EqualValues(t, 1, sent.Load(), name)
			if name == "Timeout" {
				assert.True(t, os.IsTimeout(err) && task.IsPermanent(err))
				assert.ErrorAs(t, err, new(*url.Error))
			}
		})
	}
}

func TestTheClientsOwnRedirectPolicyStillHoldsForAPost(t *testing.T) {
	hops := 0
	client := inMemory(func(r *http.Request) (*http.Response, error) {
		hops++
		return reply(r, http.StatusTemporaryRedirect, http.Header{"Location": {"/"}}), nil
	})
	post := func() (*http.Response, error) {
		return taskhttp.Request("pay", client, newRequest(t.Context(), t, http.MethodPost, "http://api.test")).Await(t.Context())
	}
	_, err := post()
	assert.EqualError(t, err, `Post "/": stopped after 10 redirects`)
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	assert.Empty(t, readAll(t)(post()))
	assert.Equal(t, 11, hops)
}
