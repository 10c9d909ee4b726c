// Gateway is a complete HTTP service that is built on cotask. It calls its backends concurrently,
// yet it has no go statement of its own.
//
// Usage, from the root of the repository:
//
//	make gateway [ARGS='flags']
//
// The gateway needs no setup. It starts its own backends on the loopback interface, unless you give
// it their addresses with -backends and -loyalty. Pass -h to list all the flags.
//
// Start reading at gateway.go for the handlers, and at main.go for startup and shutdown.
//
// # Routes
//
// The gateway listens on 127.0.0.1:8080 by default. Each request runs as a task that is named after
// its route.
//
//   - GET /page/{user} calls HTTP and gRPC backends at the same time, and combines their results,
//     which have different types. The calls use timeouts, retries, a circuit breaker and fallbacks.
//   - GET /download/{name} streams a file to the client from one of several mirrors. The request is
//     hedged: if a mirror is slow to answer, the gateway asks another mirror too. Each mirror has
//     its own circuit breaker.
//   - GET /ready is a readiness probe for a load balancer.
//
// # Audit records
//
// Each page and each download produces an audit record. The handler does not wait for the record to
// be written. It submits the write to a task.Scope, which is a group of background tasks that lives
// as long as the server. The records go to PostgreSQL if DATABASE_URL is set, and otherwise stay in
// memory.
//
// # Shutdown
//
// On SIGTERM or Ctrl-C, the readiness probe begins to fail. The gateway goes on serving for the
// time that -drain sets, so that a load balancer can stop sending requests. The gateway then
// finishes as many requests and audit records as it can, and logs how many records it had to cut
// off.
//
// The flag -grace limits the whole shutdown, counted from the signal. Any work that is still
// running at that limit is cancelled.
//
// # Monitoring
//
// A page of the live tasks is at /debug/tasks on a separate address, which is 127.0.0.1:8081 by
// default. If OTEL_EXPORTER_OTLP_ENDPOINT is set, the gateway sends spans and metrics to that
// endpoint over HTTP.
package main

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/cotask/cotask/task/service"
)

type config struct {
	addr, debugAddr          string
	backendsURL, loyaltyAddr string
	timeout, hedgeDelay      time.Duration
	drain, grace             time.Duration
	backends                 *backends
	memory                   *memoryStore
}

func main() {
	c := config{backends: &backends{latency: 2 * time.Millisecond, slowMirror: 100 * time.Millisecond, blobSize: 4 << 20}, memory: new(memoryStore)}
	flag.StringVar(&c.addr, "addr", "127.0.0.1:8080", "listen on this address")
	flag.StringVar(&c.debugAddr, "debug", "127.0.0.1:8081", "serve the page of live tasks on this address")
	flag.StringVar(&c.backendsURL, "backends", "", "use the HTTP backends at this `URL`, and start none")
	flag.StringVar(&c.loyaltyAddr, "loyalty", "", "use the gRPC backend at this `address`, and start none")
	flag.DurationVar(&c.timeout, "timeout", 200*time.Millisecond, "limit each attempt at a call, and each silence of a mirror")
	flag.DurationVar(&c.hedgeDelay, "hedge", 10*time.Millisecond, "ask another mirror after this long")
	flag.DurationVar(&c.drain, "drain", 0, "at shutdown, fail the readiness probe for this long before refusing requests")
	flag.DurationVar(&c.grace, "grace", 25*time.Second, "limit the whole shutdown, including the drain")
	flag.DurationVar(&c.memory.latency, "audit-latency", 0, "make each audit record in memory take this long")
	flag.Float64Var(&c.backends.faults, "faults", 0, "make this share of backend calls fail, as many stall and as many panic")
	flag.Parse()
	if err := run(context.Background(), c); err != nil {
		slog.Error("gateway stopped", "error", err)
		os.Exit(1)
	}
}

// run lists each part after those that it needs, so that it stops before them.
func run(ctx context.Context, c config) error {
	if c.timeout <= 0 || c.drain < 0 || c.drain >= c.grace {
		return errors.New("-timeout must be positive, and -drain must be at least zero and less than -grace")
	}
	ctx, parts, err := observe(ctx, c)
	if err != nil {
		return err
	}
	if c.backendsURL == "" {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		c.backendsURL = "http://" + listener.Addr().String()
		parts = append(parts, service.HTTP("backends", newServer(c.backends.routes()), listener))
	}
	if c.loyaltyAddr == "" {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		c.loyaltyAddr = listener.Addr().String()
		parts = append(parts, service.GRPC("loyalty backend", c.backends.loyaltyServer(), listener))
	}
	var records store = c.memory
	if url := os.Getenv("DATABASE_URL"); url != "" {
		pool, err := pgxpool.New(ctx, url)
		if err != nil {
			return err
		}
		records, parts = postgresStore{pool}, append(parts, postgresStore{pool}.part())
	}
	g, err := newGateway(ctx, c, records)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", c.addr)
	if err != nil {
		return err
	}
	readiness, probe := service.Readiness(c.drain)
	mux := g.routes()
	mux.Handle("GET /ready", probe)

	// Requests get half of the time after the drain, and audit records a quarter. So neither
	// can use up the time of the parts that stop after it.
	api := service.HTTP("api", newServer(mux), listener)
	api.Grace = (c.grace - c.drain) / 2
	audit := service.Part{Name: "audit", Stop: g.audit.close, Grace: api.Grace / 2}
	clients := service.Part{Name: "clients", Stop: g.closeClients}

	all := service.InOrder("gateway", append(parts, clients, audit, api, readiness)...)
	all.Grace = c.grace
	return service.RunUntilSignal(ctx, all, service.Part{Name: "greeting", Run: func(context.Context, func()) error {
		slog.Info("listening", "try", "http://"+listener.Addr().String()+"/page/ada")
		return nil
	}})
}

func newServer(handler http.Handler) *http.Server {
	return &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
}
