package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/url"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskhttp"
)

// A gateway answers each request by calling several backends.
type gateway struct {
	backends   string // base URL
	client     *http.Client
	timeout    time.Duration // for one attempt at one call
	hedgeDelay time.Duration
	loyalty    *loyalty
	audit      *auditor
}

type (
	user  struct{ Name string }
	order struct{ ID, Cents int }
	page  struct {
		User            user
		Orders          []order
		Recommendations []string
		Points          *int64 // null if they are not to be had
	}
)

var retry = task.RetryPolicy{MaxAttempts: 3, InitialDelay: 10 * time.Millisecond}

func (g *gateway) routes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("GET /page/{user}", handle("serve page", g.servePage))
	mux.Handle("GET /download/{name}", handle("serve download", g.serveDownload))
	return mux
}

// servePage is a typed fan-out: two calls that it needs, and two that it can do without.
func (g *gateway) servePage(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
	id := url.PathEscape(r.PathValue("user"))
	who := getJSON[user](g, "load user", "/user/"+id).Timeout(g.timeout).Retry(retry)
	orders := getJSON[[]order](g, "load orders", "/orders/"+id).Timeout(g.timeout).Retry(retry)
	tips := getJSON[[]string](g, "load recommendations", "/recommendations/"+id).Timeout(g.timeout).
		OrElse(func(error) ([]string, error) { return []string{"bestsellers"}, nil })
	points := g.loyalty.points(id).OrElse(func(error) (*int64, error) { return nil, nil })
	if err := task.Join(ctx, who, orders, tips, points); err != nil {
		return err
	}
	if err := g.audit.record(ctx, "page "+id); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(page{who.Value(), orders.Value(), tips.Value(), points.Value()})
}

// serveDownload asks up to three mirrors, and streams the first answer.
func (g *gateway) serveDownload(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
	name := url.PathEscape(r.PathValue("name"))
	var attempts []*task.Task[*http.Response]
	for _, mirror := range rand.Perm(mirrors)[:3] {
		req, err := g.newRequest(fmt.Sprintf("/mirror/%d/%s", mirror, name))
		if err != nil {
			return err
		}
		attempts = append(attempts, g.askMirror(req).Retry(retry))
	}
	resp, err := task.Hedge(ctx, g.hedgeDelay, attempts...)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if err := g.audit.record(ctx, "download "+name); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	if _, err := io.Copy(w, resp.Body); err != nil {
		return errors.Join(errTruncated, err)
	}
	return nil
}

func (g *gateway) newRequest(path string) (*http.Request, error) {
	return http.NewRequest(http.MethodGet, g.backends+path, nil) //nolint:gosec // the host is ours, and the path is escaped
}

// getJSON decodes inside the task, so that its Timeout and Retry cover the body too.
func getJSON[T any](g *gateway, name, path string) *task.Task[T] {
	return task.New(name, func(ctx context.Context) (v T, err error) {
		req, err := g.newRequest(path)
		if err != nil {
			return v, task.Permanent(err)
		}
		resp, err := taskhttp.RequestOK("GET", g.client, req).Await(ctx)
		if err != nil {
			return v, err
		}
		defer resp.Body.Close()
		err = json.NewDecoder(resp.Body).Decode(&v)
		return v, err
	})
}

var errTruncated = errors.New("the response was cut short")

// handle runs each request as a task, in the caller's trace, and turns its error
// into a status. The request's context ends when the client disconnects.
func handle(name string, serve func(context.Context, http.ResponseWriter, *http.Request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
		_, err := task.NewVoid(name, func(ctx context.Context) error { return serve(ctx, w, r) }).Await(ctx)

		status, _ := errors.AsType[*taskhttp.StatusError](err)
		switch {
		case err == nil || cancel.Is(ctx, err): // done, or nobody is listening
		case errors.Is(err, errTruncated):
			panic(http.ErrAbortHandler) // a clean end would pass for the whole file
		case status != nil && status.StatusCode == http.StatusNotFound:
			http.NotFound(w, r)
		case errors.Is(err, task.ErrScopeFull) || errors.Is(err, task.ErrScopeClosed):
			http.Error(w, "try again later", http.StatusServiceUnavailable)
		default:
			slog.ErrorContext(ctx, "request failed", "handler", name, "error", err)
			http.Error(w, "a backend failed", http.StatusBadGateway)
		}
	})
}
