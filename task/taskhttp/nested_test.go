package taskhttp_test

import (
	"bufio"
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskhttp"
)

func get(ctx context.Context, target string) *http.Request {
	return httptest.NewRequestWithContext(ctx, http.MethodGet, target, nil)
}

func usersMux(fn http.HandlerFunc) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /users/{id}", fn)
	return taskhttp.Handler(mux)
}

func TestASubRequestDoesNotRenameTheRequestThatMadeIt(t *testing.T) {
	ctx, spans := testkit.RecordSpans(t.Context())
	batch := http.NewServeMux()
	batch.HandleFunc("GET /batch", func(_ http.ResponseWriter, r *http.Request) {
		usersMux(answer(http.StatusOK)).ServeHTTP(httptest.NewRecorder(), get(r.Context(), "/users/7"))
	})
	taskhttp.Handler(batch).ServeHTTP(httptest.NewRecorder(), get(ctx, "/batch"))
	require.Len(t, spans.Ended(), 2)
	assert.Equal(t, "GET /users/{id}", spans.Ended()[0].Name)
	assert.Equal(t, "GET /batch", spans.Ended()[1].Name)
}

type hijackable struct{ http.ResponseWriter }

func (hijackable) Hijack() (net.Conn, *bufio.ReadWriter, error) { return nil, nil, nil }

func TestEachRequestOnAHijackedConnectionIsOneOfItsOwn(t *testing.T) {
	for method, tasks := range map[string]int{"PRI": 2, http.MethodGet: 3} {
		ctx, spans := testkit.RecordSpans(t.Context())
		users := usersMux(func(_ http.ResponseWriter, r *http.Request) { assert.Len(t, task.Stack(r.Context()), 1) })
		asH2C := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _, err := http.NewResponseController(w).Hijack()
			assert.NoError(t, err)
			for range 2 {
				users.ServeHTTP(httptest.NewRecorder(), get(r.Context(), "/users/7"))
			}
		})
		first := get(ctx, "/users/7")
		if method == "PRI" {
			first.Method, first.RequestURI = method, "*"
		}
		taskhttp.Handler(asH2C).ServeHTTP(hijackable{httptest.NewRecorder()}, first)
		require.Len(t, spans.Ended(), tasks)
		for _, span := range spans.Ended() {
			assert.Equal(t, trace.SpanKindServer, span.Kind)
			assert.False(t, span.Parent.IsValid())
		}
	}
}

func TestAHandlerBehindATimeoutHandlerKeepsItsCleanupsUntilItReturns(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var events testkit.Journal
		note := func(event string) func(context.Context) error {
			return func(context.Context) error { events.Add(event); return nil }
		}
		slow := usersMux(func(w http.ResponseWriter, r *http.Request) {
			task.Undo(r.Context(), 0, note("undone"))
			task.Defer(r.Context(), 0, note("early"))
			time.Sleep(time.Minute)
			task.Defer(r.Context(), 0, note("late"))
			_, _ = w.Write([]byte("too late"))
			events.Add("returned")
		})
		ctx, spans := testkit.RecordSpans(ctx)
		taskhttp.Handler(http.TimeoutHandler(slow, time.Second, "")).ServeHTTP(httptest.NewRecorder(), get(ctx, "/users/7"))
		assert.Equal(t, "GET /users/{id}", onlySpan(t, spans).Name)
		time.Sleep(time.Hour)
		assert.Equal(t, "returned late early undone", events.String())
	})
}

func TestAnUndoNeverRunsWhenTheClientIsToldOfSuccess(t *testing.T) {
	testkit.Logs(t)
	undone := false
	undo := func(context.Context) error { undone = true; return nil }
	w := serveOnce(t.Context(), func(w http.ResponseWriter, r *http.Request) {
		task.Undo(r.Context(), 0, undo)
		task.Defer(r.Context(), 0, func(context.Context) error { return errors.New("unrelated") })
		w.WriteHeader(http.StatusCreated)
	})
	assert.Equal(t, http.StatusCreated, w.Code)
	assert.False(t, undone)

	gone, hangUp := context.WithCancel(t.Context())
	hangUp()
	assert.PanicsWithValue(t, http.ErrAbortHandler, func() {
		serveOnce(gone, func(_ http.ResponseWriter, r *http.Request) { task.Undo(r.Context(), 0, undo) })
	}, "net/http would send 200")
	assert.True(t, undone)
}
