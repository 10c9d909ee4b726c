// Gateway is an HTTP service built on cotask, with no go statement of its own.
// It starts its backends on loopback, unless it is given their address.
//
//	GET /page/{user}      a typed fan-out, with timeouts, retries and a fallback
//	GET /download/{name}  a hedged download, streamed to the client
//
// Both hand an audit record to a scope that lives as long as the server. On SIGTERM
// or Ctrl-C it finishes what it can, and says how many records it cut off.
//
// Its live tasks are at /debug/tasks, on an address of their own. If
// OTEL_EXPORTER_OTLP_ENDPOINT is set, it sends spans and metrics there, over HTTP.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tracing"
)

type config struct {
	addr, backendsURL   string
	debugAddr           string
	timeout, hedgeDelay time.Duration
	grace               time.Duration
	backends            *backends
}

func main() {
	c := config{backends: &backends{latency: 2 * time.Millisecond, slowMirror: 100 * time.Millisecond, blobSize: 4 << 20}}
	flag.StringVar(&c.addr, "addr", "127.0.0.1:8080", "listen on this address")
	flag.StringVar(&c.debugAddr, "debug", "127.0.0.1:8081", "serve the page of live tasks on this address")
	flag.StringVar(&c.backendsURL, "backends", "", "use the backends at this `URL`, and start none")
	flag.DurationVar(&c.timeout, "timeout", 200*time.Millisecond, "limit each attempt at a call, and each silence of a mirror")
	flag.DurationVar(&c.hedgeDelay, "hedge", 10*time.Millisecond, "ask another mirror after this long")
	flag.DurationVar(&c.grace, "grace", 5*time.Second, "at shutdown, wait this long for requests, and again for audit records")
	flag.Float64Var(&c.backends.faults, "faults", 0, "make this share of backend calls fail, as many stall and as many panic")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := runObserved(ctx, c); err != nil {
		slog.Error("gateway stopped", "error", err)
		os.Exit(1)
	}
}

// run serves until ctx ends. The backends stop last, since the audit needs them.
func run(ctx context.Context, c config) error {
	if c.backendsURL != "" {
		return runGateway(ctx, c)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	c.backendsURL = "http://" + listener.Addr().String()
	lasting, stopBackends := context.WithCancel(context.WithoutCancel(ctx))
	defer stopBackends()
	return task.Scoped(untraced(ctx), func(_ context.Context, s *task.Scope) error {
		s.Go("backends", func(context.Context) error { return serve(lasting, listener, c.backends.routes(), c.grace) })
		defer stopBackends()
		return runGateway(ctx, c)
	})
}

func runGateway(ctx context.Context, c config) error {
	listener, err := net.Listen("tcp", c.addr)
	if err != nil {
		return err
	}
	g := newGateway(ctx, c)
	defer g.client.CloseIdleConnections()
	slog.Info("listening", "try", "http://"+listener.Addr().String()+"/page/ada")
	served := serve(ctx, listener, g.routes(), c.grace)

	graceful, stop := context.WithTimeout(context.WithoutCancel(ctx), c.grace)
	defer stop()
	return errors.Join(served, g.audit.close(graceful))
}

func newGateway(ctx context.Context, c config) *gateway {
	g := &gateway{
		backends: c.backendsURL, timeout: c.timeout, hedgeDelay: c.hedgeDelay,
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}},
	}
	g.audit = newAuditor(ctx, g)
	return g
}

// serve runs a server until ctx ends, and then lets its requests finish for up to grace.
func serve(ctx context.Context, listener net.Listener, handler http.Handler, grace time.Duration) error {
	// Requests get the values of ctx, and outlive it until the grace is over.
	requests, cutOff := safepoint.Shield(ctx, grace)
	defer cutOff()
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second,
		BaseContext: func(net.Listener) context.Context { return requests },
	}
	defer server.Close()

	return task.Scoped(untraced(ctx), func(serving context.Context, s *task.Scope) error {
		s.Go("accept", func(context.Context) error {
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			return nil
		})
		select {
		case <-ctx.Done():
		case <-serving.Done():
		}
		if err := server.Shutdown(requests); err != nil {
			return fmt.Errorf("requests were cut off after %v", grace)
		}
		return nil
	})
}

// untraced is for the tasks that last as long as the server. They stop when told to,
// and their spans would say nothing.
func untraced(ctx context.Context) context.Context {
	return tracing.Disable(context.WithoutCancel(ctx))
}
