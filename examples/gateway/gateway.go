package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/sony/gobreaker/v2"
	"google.golang.org/grpc"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/policy"
	"github.com/cotask/cotask/task/stream"
	"github.com/cotask/cotask/task/taskhttp"
)

// A gateway answers each request by calling several backends.
type gateway struct {
	backends       string // base URL
	client         *http.Client
	timeout        time.Duration // for one attempt at one call
	hedgeDelay     time.Duration
	mirrorBreakers *policy.Keyed[int]
	loyalty        *grpc.ClientConn
	audit          *auditor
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

func newGateway(ctx context.Context, c config, records store) (*gateway, error) {
	loyalty, err := dialLoyalty(c.loyaltyAddr, c.timeout)
	if err != nil {
		return nil, err
	}
	return &gateway{
		backends:       c.backendsURL,
		client:         &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}},
		timeout:        c.timeout,
		hedgeDelay:     c.hedgeDelay,
		mirrorBreakers: policy.PerKey(10*time.Minute, func(int) task.Policy { return newBreaker(isNotFound) }),
		loyalty:        loyalty,
		audit:          newAuditor(ctx, records, c.timeout),
	}, nil
}

// newBreaker returns a breaker that opens for five seconds after six failures in a row. An error
// for which isAnswer returns true is no failure, since it comes from a backend that works.
func newBreaker(isAnswer func(error) bool) task.Policy {
	return policy.Breaker(gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:      5 * time.Second,
		IsSuccessful: func(err error) bool { return err == nil || isAnswer(err) },
	}))
}

func (g *gateway) closeClients(context.Context) error {
	g.client.CloseIdleConnections()
	return g.loyalty.Close()
}

func (g *gateway) routes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("GET /page/{user}", handle(g.servePage))
	mux.Handle("GET /download/{name}", handle(g.serveDownload))
	return mux
}

// servePage is a typed fan-out: two calls that it needs, and two that it can do without.
func (g *gateway) servePage(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
	id, err := segment(r, "user")
	if err != nil {
		return err
	}
	who := getJSON[user](g, "load user", "/user/"+id).Timeout(g.timeout).Retry(retry)
	orders := getJSON[[]order](g, "load orders", "/orders/"+id).Timeout(g.timeout).Retry(retry)
	tips := getJSON[[]string](g, "load recommendations", "/recommendations/"+id).Timeout(g.timeout).
		OrElse(func(error) ([]string, error) { return []string{"bestsellers"}, nil })
	points := g.points(id).OrElse(func(error) (*int64, error) { return nil, nil })
	if err := task.Join(ctx, who, orders, tips, points); err != nil {
		return err
	}
	if err := g.audit.record(ctx, "page "+id); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(page{who.Value(), orders.Value(), tips.Value(), points.Value()})
}

// clientPatience is how long a client may take over one chunk. Without it, one that stops reading would hold its download for ever.
const clientPatience = 10 * time.Second

// serveDownload sends no status until a mirror has answered, so that it can still send an error.
func (g *gateway) serveDownload(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
	name, err := segment(r, "name")
	if err != nil {
		return err
	}
	begun := false
	err = stream.ForEach(ctx, g.download(name), func(ctx context.Context, chunk []byte) error {
		if !begun {
			if err := g.audit.record(ctx, "download "+name); err != nil {
				return err
			}
			w.Header().Set("Content-Type", "application/octet-stream")
			begun = true
		}
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(clientPatience)) // not every writer has one
		_, err := w.Write(chunk)
		return err
	})
	if err != nil && begun {
		return errors.Join(errTruncated, err)
	}
	return err
}

// segment returns a value from the request's path, in a form that is safe in the path of a backend.
func segment(r *http.Request, name string) (string, error) {
	value := r.PathValue(name)
	if value == "." || value == ".." { // PathEscape leaves these alone, and they would name another directory
		return "", errBadName
	}
	return url.PathEscape(value), nil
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
