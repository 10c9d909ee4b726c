package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskgrpc"
)

// mirrors is how many copies of each file there are.
const mirrors = 20

// backends stands in for the services behind the gateway.
type backends struct {
	latency    time.Duration // of every call
	slowMirror time.Duration // what mirror 0 adds to that
	faults     float64       // the share of calls that fail; as many stall, and as many panic
	blobSize   int
}

func (b *backends) routes() http.Handler {
	mux := http.NewServeMux()
	route := func(pattern string, serve func(context.Context, http.ResponseWriter, *http.Request) error) {
		mux.Handle(pattern, handle(func(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
			if healthy, err := b.misbehave(ctx, w, r); !healthy {
				return err
			}
			return serve(ctx, w, r)
		}))
	}
	reply := func(pattern string, value func(id string) any) {
		route(pattern, func(_ context.Context, w http.ResponseWriter, r *http.Request) error {
			w.Header().Set("Content-Type", "application/json")
			return json.NewEncoder(w).Encode(value(r.PathValue("id")))
		})
	}
	reply("GET /user/{id}", func(id string) any { return user{Name: id} })
	reply("GET /orders/{id}", func(string) any { return []order{{ID: 1, Cents: 1250}} })
	reply("GET /recommendations/{id}", func(string) any { return []string{"kettle", "teapot"} })

	blob := bytes.Repeat([]byte{'x'}, b.blobSize)
	route("GET /mirror/{mirror}/{name}", func(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
		if r.PathValue("mirror") == "0" {
			if err := task.Sleep(ctx, b.slowMirror); err != nil {
				return err
			}
		}
		if _, err := w.Write(blob); err != nil {
			return errors.Join(errTruncated, err)
		}
		return nil
	})
	return mux
}

// misbehave reports whether the call should go on.
func (b *backends) misbehave(ctx context.Context, w http.ResponseWriter, r *http.Request) (bool, error) {
	_, _ = io.Copy(io.Discard, r.Body) // until then, net/http cannot see the client go
	switch dice := rand.Float64(); {
	case dice < b.faults:
		http.Error(w, "overloaded", http.StatusServiceUnavailable)
		return false, nil
	case dice < 2*b.faults:
		return false, task.Sleep(ctx, time.Hour)
	case dice < 3*b.faults:
		panic("a bug in the backend")
	}
	err := task.Sleep(ctx, b.latency)
	return err == nil, err
}

func (b *backends) loyaltyServer(opts ...grpc.ServerOption) *taskgrpc.Server {
	points := func(ctx context.Context, user any) (any, error) {
		if rand.Float64() < b.faults {
			return nil, status.Error(codes.Unavailable, "overloaded")
		}
		return wrapperspb.Int64(100 * int64(len(user.(*wrapperspb.StringValue).Value))), task.Sleep(ctx, b.latency)
	}
	// protoc would generate this handler. It has to call the interceptor, which makes the call a task.
	handler := func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		user := new(wrapperspb.StringValue)
		if err := decode(user); err != nil {
			return nil, err
		}
		return intercept(ctx, user, &grpc.UnaryServerInfo{FullMethod: pointsMethod}, points)
	}
	server := taskgrpc.NewServer(opts...)
	server.RegisterService(&grpc.ServiceDesc{ServiceName: loyaltyService, Methods: []grpc.MethodDesc{{MethodName: "Points", Handler: handler}}}, nil)
	return server
}
