package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/stats"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/policy"
	"github.com/cotask/cotask/task/taskhttp"
	"github.com/cotask/cotask/task/tracing"
)

// role makes the test binary a second process: the gateway, or a backend.
const role = "GATEWAY_TEST_ROLE"

func TestMain(m *testing.M) {
	switch os.Getenv(role) {
	case "gateway":
		main()
	case "backend":
		stallingBackend()
	default:
		slog.SetDefault(slog.New(slog.DiscardHandler))
		goleak.VerifyTestMain(m)
	}
}

// A rig is a gateway and its backends, on loopback.
type rig struct {
	*gateway
	front   *httptest.Server
	records memoryStore
	conns   atomic.Int64 // open, to either HTTP server
	rpcs    rpcCounter
}

// An rpcCounter counts the calls that a gRPC server gets.
type rpcCounter struct{ atomic.Int64 }

func (c *rpcCounter) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context {
	c.Add(1)
	return ctx
}
func (*rpcCounter) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (*rpcCounter) HandleRPC(context.Context, stats.RPCStats)                         {}
func (*rpcCounter) HandleConn(context.Context, stats.ConnStats)                       {}

func newRig(t testing.TB, ctx context.Context, c config, handler http.Handler) *rig {
	r := new(rig)
	start := func(handler http.Handler) *httptest.Server {
		s := httptest.NewUnstartedServer(taskhttp.Handler(handler))
		s.Config.BaseContext = func(net.Listener) context.Context { return context.WithoutCancel(ctx) }
		s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
			r.conns.Add(map[http.ConnState]int64{http.StateNew: 1, http.StateClosed: -1}[state])
		}
		s.Start()
		t.Cleanup(s.Close)
		return s
	}
	if handler != nil {
		c.backendsURL = start(handler).URL
	}
	c.timeout, c.hedgeDelay = cmp.Or(c.timeout, time.Hour), cmp.Or(c.hedgeDelay, time.Hour)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	loyalty := cmp.Or(c.backends, new(backends)).loyaltyServer(grpc.StatsHandler(&r.rpcs))
	loyalty.SetBaseContext(ctx)
	go func() { _ = loyalty.Serve(listener) }()
	t.Cleanup(loyalty.Stop)
	c.loyaltyAddr = listener.Addr().String()
	r.gateway, err = newGateway(ctx, c, &r.records)
	require.NoError(t, err)
	r.front = start(r.routes())
	t.Cleanup(func() {
		_ = r.audit.close(context.Background())
		_ = r.closeClients(context.Background())
	})
	return r
}

func fetch(ctx context.Context, client *http.Client, url string) (status int, body []byte, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, nil, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(resp.Body)
	return resp.StatusCode, body, err
}

func (r *rig) get(ctx context.Context, path string) (int, []byte, error) {
	return fetch(ctx, r.front.Client(), r.front.URL+path)
}

// intercept is healthy backends, except where override returns true.
func intercept(b *backends, override func(http.ResponseWriter, *http.Request) bool) http.Handler {
	healthy := b.routes()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !override(w, r) {
			healthy.ServeHTTP(w, r)
		}
	})
}

func TestAPageRetriesWhatItNeedsAndFallsBackOnTheRest(t *testing.T) {
	var userCalls atomic.Int64
	b := new(backends)
	r := newRig(t, t.Context(), config{}, intercept(b, func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case r.URL.Path == "/user/nobody":
			http.NotFound(w, r)
		case strings.HasPrefix(r.URL.Path, "/recommendations/"), r.URL.Path == "/orders/broken",
			r.URL.Path == "/user/ada" && userCalls.Add(1) < 3:
			w.Header().Set("Retry-After", "0")
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			return false
		}
		return true
	}))
	status, body, err := r.get(t.Context(), "/page/ada")
	require.NoError(t, err)
	assert.Equal(t, http.StatusOK, status)
	assert.JSONEq(t, `{"User":{"Name":"ada"},"Orders":[{"ID":1,"Cents":1250}],"Recommendations":["bestsellers"],"Points":300}`, string(body))

	for path, want := range map[string]int{"/page/nobody": http.StatusNotFound, "/page/broken": http.StatusBadGateway} {
		status, _, err = r.get(t.Context(), path)
		require.NoError(t, err)
		assert.Equal(t, want, status)
	}
	require.NoError(t, r.audit.close(t.Context()))
	assert.Equal(t, 1, r.records.written)
	assert.Equal(t, "page ada", r.records.latest[0].event)
}

func TestAPageDoesWithoutADeadGRPCBackendAndLeavesItAlone(t *testing.T) {
	r := newRig(t, t.Context(), config{backends: &backends{faults: 1}}, new(backends).routes())
	for range 20 {
		status, body, err := r.get(t.Context(), "/page/ada")
		require.NoError(t, err)
		assert.Equal(t, http.StatusOK, status)
		assert.Contains(t, string(body), `"Points":null`)
	}
	assert.EqualValues(t, 6, r.rpcs.Load(), "the breaker opens at the sixth failure")
}

func TestAClientsDisconnectCancelsTheBackendsRequests(t *testing.T) {
	var arrived, cancelled sync.WaitGroup
	arrived.Add(3)
	cancelled.Add(3)
	r := newRig(t, t.Context(), config{}, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		arrived.Done()
		<-r.Context().Done()
		cancelled.Done()
	}))
	ctx, disconnect := context.WithCancel(t.Context())
	go func() { arrived.Wait(); disconnect() }()
	_, _, err := r.get(ctx, "/page/ada")
	assert.ErrorIs(t, err, context.Canceled)
	cancelled.Wait()
}

func TestAStalledGRPCBackendOpensItsBreakerToo(t *testing.T) {
	r := newRig(t, t.Context(), config{backends: &backends{latency: time.Hour}, timeout: 50 * time.Millisecond}, nil)
	for range 2 {
		_, err := r.points("ada").Await(t.Context())
		require.ErrorIs(t, err, context.DeadlineExceeded)
	}
	_, err := r.points("ada").Await(t.Context())
	assert.ErrorIs(t, err, policy.ErrBreakerOpen)
}

func TestTheTraceOfAPageReachesTheGRPCBackend(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	traced := tracing.WithProvider(t.Context(), sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
	r := newRig(t, traced, config{}, new(backends).routes())
	_, _, err := r.get(t.Context(), "/page/ada")
	require.NoError(t, err)

	request := spans.Started()[0]
	assert.Equal(t, "GET /page/{user}", request.Name())
	var kinds []trace.SpanKind
	for _, s := range spans.Started() {
		if s.Name() == "gateway.Loyalty/Points" && s.SpanContext().TraceID() == request.SpanContext().TraceID() {
			kinds = append(kinds, s.SpanKind())
		}
	}
	assert.Equal(t, []trace.SpanKind{trace.SpanKindClient, trace.SpanKindServer}, kinds)
}

// spawn runs this binary in another role, and returns what it writes.
func spawn(t *testing.T, as string, args ...string) (*exec.Cmd, *bufio.Scanner) {
	child := exec.CommandContext(t.Context(), os.Args[0], args...) //nolint:gosec // this test binary
	child.Env = append(os.Environ(), role+"="+as, "DATABASE_URL=")
	out, err := child.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	t.Cleanup(func() { _ = child.Wait() })
	return child, bufio.NewScanner(out)
}

func nextLine(t *testing.T, lines *bufio.Scanner) string {
	require.True(t, lines.Scan(), "the other process has ended")
	return lines.Text()
}

// stallingBackend prints its URL, and then each call's span as it starts and as it is cancelled.
func stallingBackend() {
	otel.SetTracerProvider(sdktrace.NewTracerProvider())
	server := httptest.NewServer(taskhttp.Handler(handle(func(ctx context.Context, _ http.ResponseWriter, _ *http.Request) error {
		span := trace.SpanFromContext(ctx).(sdktrace.ReadOnlySpan)
		fmt.Fprintln(os.Stderr, span.SpanContext().TraceID(), span.Parent().SpanID())
		err := task.Sleep(ctx, time.Hour)
		fmt.Fprintln(os.Stderr, err)
		return err
	})))
	fmt.Fprintln(os.Stderr, server.URL)
	select {}
}

func TestCancellationAndTheTraceCrossToAnotherProcess(t *testing.T) {
	_, backend := spawn(t, "backend")
	spans := tracetest.NewSpanRecorder()
	traced := tracing.WithProvider(t.Context(), sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
	r := newRig(t, traced, config{backendsURL: nextLine(t, backend)}, nil)

	ctx, disconnect := context.WithCancel(t.Context())
	defer disconnect()
	go func() { _, _, _ = r.get(ctx, "/page/ada") }()
	parents := []string{nextLine(t, backend), nextLine(t, backend), nextLine(t, backend)}

	var calls []string
	for _, s := range spans.Started() {
		if s.Name() == "GET" {
			calls = append(calls, fmt.Sprint(spans.Started()[0].SpanContext().TraceID(), " ", s.SpanContext().SpanID()))
		}
	}
	assert.ElementsMatch(t, calls, parents)
	disconnect()
	for range 3 {
		assert.Equal(t, "context canceled", nextLine(t, backend))
	}
}

// BenchmarkHedging shows what hedging does when one mirror in twenty is slow.
func BenchmarkHedging(b *testing.B) {
	for _, delay := range []time.Duration{time.Hour, 10 * time.Millisecond} {
		b.Run(fmt.Sprint("delay=", delay), func(b *testing.B) {
			var asked atomic.Int64
			mirrors := &backends{latency: 2 * time.Millisecond, slowMirror: 100 * time.Millisecond, blobSize: 16 << 10}
			r := newRig(b, b.Context(), config{hedgeDelay: delay}, intercept(mirrors, func(_ http.ResponseWriter, r *http.Request) bool {
				if r.Method == http.MethodGet {
					asked.Add(1)
				}
				return false
			}))
			var ms []float64
			for b.Loop() {
				start := time.Now()
				_, body, err := r.get(b.Context(), "/download/file")
				ms = append(ms, time.Since(start).Seconds()*1000)
				require.NoError(b, err)
				require.Len(b, body, mirrors.blobSize)
			}
			slices.Sort(ms)
			b.ReportMetric(ms[len(ms)/2], "p50-ms")
			b.ReportMetric(ms[len(ms)*99/100], "p99-ms")
			b.ReportMetric(float64(asked.Load())/float64(len(ms)), "mirrors/op")
		})
	}
}

func TestANameCannotLeadOutOfABackendsDirectory(t *testing.T) {
	r := newRig(t, t.Context(), config{}, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("a backend was asked for %s", r.URL) }))
	for _, path := range []string{"/download/%2e%2e", "/page/%2e"} {
		status, _, err := r.get(t.Context(), path)
		require.NoError(t, err)
		assert.Equal(t, http.StatusNotFound, status)
	}
}
