package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"

	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
)

// HTTP returns a part that serves on listener, and closes it. It takes server over, for one run.
//
// When the service stops, requests have the part's Grace to finish. Then their contexts are
// cancelled and their connections closed, and the part ends once their handlers have returned.
//
// Unless server has a BaseContext, requests get the values of the context that Run was given,
// such as the hooks of taskdebug.Watch, but not its span.
func HTTP(name string, server *http.Server, listener net.Listener) Part {
	if server == nil || listener == nil {
		panic(fmt.Sprintf("service: HTTP for %q with a nil server or listener", name))
	}
	var handlers tasksync.RWMutex // each handler is a reader
	handler := cmp.Or[http.Handler](server.Handler, http.DefaultServeMux)
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !handlers.TryRLock() {
			panic(http.ErrAbortHandler)
		}
		defer handlers.RUnlock()
		handler.ServeHTTP(w, r)
	})
	run := func(ctx context.Context, ready func()) error {
		requests, cutOff := context.WithCancel(requestValues(ctx, server, listener))
		server.BaseContext = func(net.Listener) context.Context { return requests }
		ready()
		err := task.Blocking(context.WithoutCancel(ctx), func() error {
			defer context.AfterFunc(ctx, func() { _ = server.Close() })()
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			<-ctx.Done() // Serve returns as soon as Shutdown begins
			return nil
		})
		cutOff()
		_ = server.Close()
		return cmp.Or(err, handlers.Lock(context.WithoutCancel(ctx)))
	}
	stop := func(ctx context.Context) error {
		return task.Blocking(ctx, func() error { return server.Shutdown(ctx) })
	}
	return Part{Name: name, Run: run, Stop: stop}
}

func requestValues(ctx context.Context, server *http.Server, listener net.Listener) context.Context {
	if server.BaseContext != nil {
		return server.BaseContext(listener)
	}
	if outside, ok := ctx.Value(outsideKey{}).(context.Context); ok {
		ctx = outside
	}
	return trace.ContextWithSpanContext(context.WithoutCancel(ctx), trace.SpanContext{})
}

// A GRPCServer is a *grpc.Server.
type GRPCServer interface {
	Serve(net.Listener) error
	GracefulStop()
	Stop()
}

// GRPC returns a part that serves on listener, and closes it. It takes server over, for one run.
// When the service stops, calls have the part's Grace to finish, and are then cancelled.
func GRPC(name string, server GRPCServer, listener net.Listener) Part {
	if server == nil || listener == nil {
		panic(fmt.Sprintf("service: GRPC for %q with a nil server or listener", name))
	}
	var stopping atomic.Bool
	run := func(ctx context.Context, ready func()) error {
		ready()
		return task.Blocking(context.WithoutCancel(ctx), func() error {
			defer context.AfterFunc(ctx, server.Stop)()
			if err := server.Serve(listener); !stopping.Load() { // Serve fails if the stop has come first
				return err
			}
			return nil
		})
	}
	stop := func(ctx context.Context) error {
		stopping.Store(true)
		return task.Blocking(ctx, func() error { server.GracefulStop(); return nil })
	}
	return Part{Name: name, Run: run, Stop: stop}
}
