package taskhttp_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskdebug"
	"github.com/cotask/cotask/task/taskhttp"
	"github.com/cotask/cotask/task/tracing"
	"github.com/cotask/cotask/trycontainer"
)

const (
	callersTrace = "0af7651916cd43dd8448eb211c80319c"
	callersSpan  = "b7ad6b7169203331"
	traceparent  = "00-" + callersTrace + "-" + callersSpan + "-01"
)

func onlySpan(t *testing.T, spans *testkit.Spans) *testkit.Span {
	t.Helper()
	require.Len(t, spans.Ended(), 1)
	return spans.Ended()[0]
}

// serveOnce sends GET /users/7 to fn, through Handler.
func serveOnce(ctx context.Context, fn http.HandlerFunc) *httptest.ResponseRecorder {
	mux, w := http.NewServeMux(), httptest.NewRecorder()
	mux.Handle("GET /users/{id}", fn)
	taskhttp.Handler(mux).ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/users/7", nil))
	return w
}

func answer(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
}

func twoTasks(_ http.ResponseWriter, r *http.Request) {
	for _, name := range []string{"load user", "load orders"} {
		_, _ = task.NewVoid(name, func(context.Context) error { return nil }).Await(r.Context())
	}
}

func TestTheTasksOfAHandlerAreOneRequest(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		ctx, monitor := taskdebug.Watch(ctx)
		serveOnce(ctx, twoTasks)

		recent := monitor.Snapshot().Recent
		require.Len(t, recent, 1)
		require.Len(t, recent[0].Tasks, 3)
		assert.Equal(t, "GET /users/{id}", recent[0].Tasks[0].Name)
		assert.Contains(t, recent[0].Tasks[0].Defined, "handler_test.go")
	})
}

func TestAStatusFrom500IsAFailure(t *testing.T) {
	for status, errorType := range map[int]any{200: nil, 302: nil, 404: nil, 499: nil, 500: "500", 503: "503", 599: "599"} {
		ctx, spans := testkit.RecordSpans(t.Context())
		assert.Equal(t, status, serveOnce(ctx, answer(status)).Code)

		span := onlySpan(t, spans)
		assert.Equal(t, errorType, span.Attribute("error.type"))
		assert.Equal(t, errorType != nil, span.Code == codes.Error)
		assert.EqualValues(t, status, span.Attribute("http.response.status_code"))
		assert.Equal(t, "GET", span.Attribute("http.request.method"))
		assert.Equal(t, "/users/{id}", span.Attribute("http.route"))
	}
}

func TestAClientThatHangsUpIsACancellation(t *testing.T) {
	for name, c := range map[string]struct {
		then    http.HandlerFunc
		outcome string
	}{
		"no answer":  {func(http.ResponseWriter, *http.Request) {}, "canceled"},
		"a 500":      {answer(500), "canceled"},
		"an abort":   {func(w http.ResponseWriter, _ *http.Request) { w.(http.Flusher).Flush(); panic(http.ErrAbortHandler) }, "canceled"},
		"a late 200": {answer(200), "ok"},
		"a bug":      {func(http.ResponseWriter, *http.Request) { panic("boom") }, "panic"},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, spans := testkit.RecordSpans(t.Context())
			ctx, hangUp := context.WithCancel(ctx)
			defer hangUp()
			testkit.Ending(func() error {
				serveOnce(ctx, func(w http.ResponseWriter, r *http.Request) { hangUp(); c.then(w, r) })
				return nil
			})
			assert.Equal(t, c.outcome, onlySpan(t, spans).Attribute("task.outcome"))
		})
	}
}

func TestADeadlineThatEndsInA500IsATimeout(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		ctx, spans := testkit.RecordSpans(testkit.Within(ctx, t, time.Second))
		serveOnce(ctx, func(w http.ResponseWriter, r *http.Request) {
			<-r.Context().Done()
			w.WriteHeader(http.StatusGatewayTimeout)
		})
		assert.Equal(t, "timeout", onlySpan(t, spans).Attribute("task.outcome"))
	})
}

func TestTheHandlerRunsEvenIfTheClientHasGone(t *testing.T) {
	assert.Equal(t, 204, serveOnce(testkit.CancelledAfter(t.Context(), t, 0, nil), answer(204)).Code)
}

func TestTheCallersTraceIsContinued(t *testing.T) {
	serve := func(ctx context.Context, header string) {
		r := httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
		r.Header.Set("Traceparent", header)
		taskhttp.Handler(answer(200)).ServeHTTP(httptest.NewRecorder(), r)
	}
	for name, around := range map[string]func(context.Context, func(context.Context)){
		"on its own": func(ctx context.Context, fn func(context.Context)) { fn(ctx) },
		"in a server's main task": func(ctx context.Context, fn func(context.Context)) {
			_, _ = task.NewVoid("main", func(ctx context.Context) error { fn(ctx); return nil }).Await(ctx)
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, spans := testkit.RecordSpans(t.Context())
			around(ctx, func(ctx context.Context) { serve(ctx, traceparent); serve(ctx, "nonsense") })

			continued, fresh := spans.Ended()[0], spans.Ended()[1]
			assert.Equal(t, callersTrace, continued.SpanContext().TraceID().String())
			assert.Equal(t, callersSpan, continued.Parent.SpanID().String())
			assert.False(t, fresh.Parent.IsValid())
			assert.Equal(t, trace.SpanKindServer, continued.Kind)
			assert.Equal(t, trace.SpanKindServer, fresh.Kind)
		})
	}
}

func TestARequestThatAHandlerMakesInProcessIsATaskOfItsOwn(t *testing.T) {
	ctx, spans := testkit.RecordSpans(t.Context())
	serveOnce(ctx, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = task.NewVoid("call", func(ctx context.Context) error {
			taskhttp.Handler(answer(200)).ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodPut, "/", nil))
			return nil
		}).Await(r.Context())
	})
	var got []string
	for _, span := range spans.Ended() {
		got = append(got, fmt.Sprint(span.Name, " ", span.Kind))
	}
	assert.Equal(t, []string{"PUT internal", "call internal", "GET /users/{id} server"}, got)
}

func TestNothingIsAllocatedForTracingWithoutAProvider(t *testing.T) {
	h, w := taskhttp.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if trace.SpanContextFromContext(r.Context()).IsValid() {
			t.Error("the header was read")
		}
	})), httptest.NewRecorder()
	r := httptest.NewRequestWithContext(tracing.Disable(t.Context()), http.MethodGet, "/", nil)
	without := testing.AllocsPerRun(100, func() { h.ServeHTTP(w, r) })
	r.Header.Set("Traceparent", traceparent)
	assert.Equal(t, without, testing.AllocsPerRun(100, func() { h.ServeHTTP(w, r) }))
	assert.LessOrEqual(t, without, 7.0) // one of them only with -tags purego
}

func TestAHandlerCanDeferAndUndo(t *testing.T) {
	for status, want := range map[int]string{200: "handler defer", 404: "handler defer", 500: "handler undo defer"} {
		var journal testkit.Journal
		logs := testkit.Logs(t)
		note := func(entry string) func(context.Context) error {
			return func(context.Context) error { journal.Add(entry); return nil }
		}
		serveOnce(t.Context(), func(w http.ResponseWriter, r *http.Request) {
			task.Defer(r.Context(), time.Second, note("defer"))
			task.Undo(r.Context(), time.Second, note("undo"))
			journal.Add("handler")
			w.WriteHeader(status)
		})
		assert.Equal(t, want, journal.String())
		assert.Empty(t, logs.Entries())
	}
}

func TestACleanupsErrorIsLogged(t *testing.T) {
	for _, status := range []int{200, 500} {
		logs := testkit.Logs(t)
		w := serveOnce(t.Context(), func(w http.ResponseWriter, r *http.Request) {
			task.Defer(r.Context(), time.Second, func(context.Context) error { return errors.New("cannot unlock") })
			w.WriteHeader(status)
		})
		assert.Equal(t, status, w.Code)
		assert.Contains(t, logs.String(), "cannot unlock")
		assert.Contains(t, logs.String(), "GET /users/{id}")
	}
}

func buggyHandler(http.ResponseWriter, *http.Request) { panic("boom") }

func TestAPanicReachesTheServerWithItsStack(t *testing.T) {
	var logs testkit.Journal
	server := httptest.NewUnstartedServer(taskhttp.Handler(http.HandlerFunc(buggyHandler)))
	server.Config.ErrorLog = log.New(&logs, "", 0)
	server.Start()
	_, err := server.Client().Get(server.URL)
	server.Close()
	require.Error(t, err)
	assert.Contains(t, logs.String(), "http: panic serving")
	assert.Contains(t, logs.String(), "boom")
	assert.Contains(t, logs.String(), "buggyHandler")
}

func TestAPanicIsOnTheSpanOfARenamedTask(t *testing.T) {
	ctx, spans := testkit.RecordSpans(t.Context())
	mux := http.NewServeMux()
	mux.HandleFunc("GET /users/{id}", buggyHandler)
	ended := testkit.Ending(func() error {
		taskhttp.Handler(passing(mux)).ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/users/7", nil))
		return nil
	})
	assert.Equal(t, []string{"GET /users/{id}"}, ended.Err().(*trycontainer.PanicError).Tasks)
	require.Len(t, onlySpan(t, spans).Events, 1)
}

func TestGoexitEndsTheTask(t *testing.T) {
	ctx, spans := testkit.RecordSpans(t.Context())
	ended := testkit.Ending(func() error {
		serveOnce(ctx, func(http.ResponseWriter, *http.Request) { runtime.Goexit() })
		return nil
	})
	assert.Equal(t, trycontainer.ErrGoexit, ended.Err())
	assert.Equal(t, "panic", onlySpan(t, spans).Attribute("task.outcome"))
}

func TestErrAbortHandlerCutsTheResponseShortAndIsNotLogged(t *testing.T) {
	abort := func(context.Context) error { panic(http.ErrAbortHandler) }
	for name, fn := range map[string]func(context.Context) error{
		"in the handler": abort,
		"in a child":     func(ctx context.Context) error { return task.Join(ctx, task.NewVoid("child", abort)) },
	} {
		t.Run(name, func(t *testing.T) {
			logs := testkit.Logs(t) // which also gets the server's log
			server, spans := start(t, false, func(w http.ResponseWriter, r *http.Request) {
				fmt.Fprint(w, "half")
				w.(http.Flusher).Flush()
				_ = fn(r.Context())
			})
			resp, err := server.Client().Get(server.URL)
			require.NoError(t, err)
			defer resp.Body.Close()
			_, err = io.ReadAll(resp.Body)
			require.ErrorIs(t, err, io.ErrUnexpectedEOF)
			server.Close()

			assert.Empty(t, logs.Entries())
			assert.Equal(t, "error", spans.Ended()[len(spans.Ended())-1].Attribute("task.outcome"))
		})
	}
}

func TestMiddlewareFurtherOutSeesThePattern(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /users/{id}", func(_ http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "7 Ann", r.PathValue("id")+" "+r.FormValue("name"))
	})
	r := httptest.NewRequest(http.MethodPost, "/users/7", strings.NewReader("name=Ann"))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	taskhttp.Handler(mux).ServeHTTP(httptest.NewRecorder(), r)
	assert.Equal(t, "POST /users/{id}", r.Pattern)
	assert.Empty(t, task.Stack(r.Context()))
}

func TestHandlerOfNilPanics(t *testing.T) {
	assert.PanicsWithValue(t, "taskhttp: Handler with a nil handler", func() { taskhttp.Handler(nil) })
}
