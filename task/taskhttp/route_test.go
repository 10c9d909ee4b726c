package taskhttp_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskdebug"
	"github.com/cotask/cotask/task/taskhttp"
	"github.com/cotask/cotask/task/taskmetrics"
)

// passing is a middleware that passes on the request that it is given.
func passing(h http.Handler) http.Handler { return http.HandlerFunc(h.ServeHTTP) }

// copying is a middleware that passes on a copy.
func copying(h http.Handler) http.Handler {
	type key struct{}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), key{}, true)))
	})
}

func muxOf(pattern string, h http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle(pattern, h)
	return mux
}

func TestEachArrangementGivesOneTaskWithTheBestName(t *testing.T) {
	const route = "GET /users/{id}"
	type h = http.Handler
	wrap, users := taskhttp.Handler, func(leaf h) h { return muxOf(route, leaf) }
	for name, c := range map[string]struct {
		arrange       func(leaf h) h
		during, atEnd string
	}{
		"around a mux":        {func(leaf h) h { return wrap(users(leaf)) }, route, route},
		"around nested muxes": {func(leaf h) h { return wrap(muxOf("/users/", users(leaf))) }, route, route},
		"on a route":          {func(leaf h) h { return users(wrap(leaf)) }, route, route},
		"twice":               {func(leaf h) h { return wrap(wrap(users(leaf))) }, route, route},
		"around and on":       {func(leaf h) h { return wrap(users(wrap(leaf))) }, route, route},
		"with no mux":         {wrap, "GET", "GET"},

		"around middleware":            {func(leaf h) h { return wrap(passing(users(leaf))) }, "GET", route},
		"middleware between muxes":     {func(leaf h) h { return wrap(muxOf("/users/", passing(users(leaf)))) }, "GET /users/", route},
		"around a copy":                {func(leaf h) h { return wrap(copying(users(leaf))) }, "GET", "GET"},
		"a copy between muxes":         {func(leaf h) h { return wrap(muxOf("/users/", copying(users(leaf)))) }, "GET /users/", "GET /users/"},
		"on both sides of a copy":      {func(leaf h) h { return wrap(copying(wrap(users(leaf)))) }, route, route},
		"around a copy and on a route": {func(leaf h) h { return wrap(copying(users(wrap(leaf)))) }, route, route},
		"middleware after the second":  {func(leaf h) h { return wrap(copying(wrap(passing(users(leaf))))) }, "GET", route},
		"the innermost knows best":     {func(leaf h) h { return wrap(passing(muxOf("/", copying(wrap(users(leaf)))))) }, route, route},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
				metrics := new(testkit.Metrics)
				ctx, err := taskmetrics.WithProvider(ctx, metrics)
				require.NoError(t, err)
				ctx, spans := testkit.RecordSpans(ctx)
				ctx, monitor := taskdebug.Watch(ctx)

				c.arrange(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
					require.Len(t, task.Stack(r.Context()), 1)
					assert.Equal(t, c.during, task.Stack(r.Context())[0].Name)
					assert.Equal(t, c.during, monitor.Snapshot().Tasks[0].Name)
				})).ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/users/7", nil))

				assert.Equal(t, c.atEnd, onlySpan(t, spans).Name)
				assert.Equal(t, trace.SpanKindServer, onlySpan(t, spans).Kind)
				assert.Equal(t, c.atEnd, monitor.Snapshot().Names[0].Name)
				assert.Equal(t, c.atEnd, monitor.Snapshot().Recent[0].Tasks[0].Name)
				assert.Equal(t, 1, metrics.Totals()["task.ended "+c.atEnd])
			})
		})
	}
}

func TestNothingThatAClientMakesUpIsInAName(t *testing.T) {
	mux := http.NewServeMux()
	for _, pattern := range []string{"GET /users/{id}", "/files/{owner}/", "PROPFIND /dav/", "example.org/about", "CONNECT /rpc"} {
		mux.Handle(pattern, answer(200))
	}
	for _, c := range []struct{ method, target, name string }{
		{"GET", "/users/secret?secret", "GET /users/{id}"},
		{"HEAD", "/users/secret", "GET /users/{id}"},
		{"POST", "/files/secret/secret", "POST /files/{owner}/"},
		{"PROPFIND", "/dav/secret", "PROPFIND /dav/"},
		{"GET", "http://example.org/about", "GET example.org/about"},
		{"SECRET", "/files/secret/", "HTTP /files/{owner}/"},
		{"GET", "/secret", "GET"},                             // 404
		{"SECRET", "/users/secret", "HTTP"},                   // 405
		{"GET", "/files/secret", "GET /files/{owner}/"},       // redirected, to add a slash
		{"GET", "/secret/../users/secret", "GET /users/{id}"}, // redirected, to clean the path
		{"GET", "/secret//secret", "GET"},
		{"OPTIONS", "*", "OPTIONS"},
		{"CONNECT", "/rpc", "CONNECT /rpc"},
		{"CONNECT", "/files/secret", "CONNECT"},
		{"CONNECT", "/files/a%20secret", "CONNECT"},
		{"CONNECT", "secret:443", "CONNECT"},
	} {
		for _, h := range []http.Handler{mux, passing(mux), copying(taskhttp.Handler(mux))} {
			ctx, spans := testkit.RecordSpans(t.Context())
			taskhttp.Handler(h).ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, c.method, c.target, nil))
			span := onlySpan(t, spans)
			assert.Equal(t, c.name, span.Name, "%s %s", c.method, c.target)
			for _, a := range span.Attributes {
				assert.NotRegexp(t, "(?i)secret", a.Value.AsInterface())
			}
		}
	}
}
