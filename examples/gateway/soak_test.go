package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tracing"
)

var soakRequests = flag.Int("soak", 2000, "how many requests TestSoak sends")

// spanCounter counts spans without keeping them.
type spanCounter struct {
	sdktrace.SpanProcessor
	began, ended atomic.Int64
}

func (c *spanCounter) OnStart(context.Context, sdktrace.ReadWriteSpan) { c.began.Add(1) }
func (c *spanCounter) OnEnd(sdktrace.ReadOnlySpan)                     { c.ended.Add(1) }

// buggyTransport panics now and then, so that panics go through the gateway's own tasks too.
type buggyTransport struct{ *http.Transport }

func (b buggyTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if rand.IntN(1000) == 0 {
		panic("a bug in the gateway")
	}
	return b.Transport.RoundTrip(req)
}

// liveHeap collects twice, as sync.Pool keeps its contents through one collection.
func liveHeap() int64 { runtime.GC(); return testkit.LiveHeap() }

func TestSoak(t *testing.T) {
	spans := &spanCounter{SpanProcessor: tracetest.NewSpanRecorder()}
	ctx := tracing.WithProvider(t.Context(), sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
	b := &backends{faults: 0.01, slowMirror: 50 * time.Millisecond, blobSize: 64 << 10}
	r := newRig(t, ctx, config{backends: b, timeout: 250 * time.Millisecond, hedgeDelay: 20 * time.Millisecond}, b.routes())
	r.client.Transport = buggyTransport{r.client.Transport.(*http.Transport)}
	clients := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}, Timeout: 5 * time.Second}

	goroutines, heap, start := runtime.NumGoroutine(), liveHeap(), time.Now()
	outcomes := drive(t, clients, r.front.URL, b.blobSize)
	t.Logf("%d requests in %v: %v", *soakRequests, time.Since(start).Round(time.Second), outcomes)
	assert.Greater(t, outcomes["200"], *soakRequests*8/10)
	assert.Zero(t, outcomes["wrong body"])

	// No grace, so that whatever is still being written has to be reported.
	expired, stop := context.WithTimeout(t.Context(), 0)
	defer stop()
	_ = r.audit.close(expired)

	// The servers' side of a closed connection takes a moment to end.
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		clients.CloseIdleConnections()
		_ = r.closeClients(context.Background())
		assert.Zero(t, r.conns.Load(), "open connections")
		assert.LessOrEqual(t, runtime.NumGoroutine(), goroutines+1, "goroutines, this one aside")
	}, 30*time.Second, 10*time.Millisecond)
	assert.Equal(t, spans.began.Load(), spans.ended.Load(), "spans")

	accepted, written := r.audit.accepted.Load(), r.audit.written.Load()
	reported := r.audit.failed.Load() + r.audit.cutOff.Load()
	assert.Equal(t, accepted, written+reported, "audit records")
	assert.EqualValues(t, written, r.records.written, "audit records that the store has")
	t.Logf("%d spans; audit records: %d accepted, %d written, %d reported", spans.ended.Load(), accepted, written, reported)

	// The runtime never frees its records of goroutines, which is most of the margin.
	grown := liveHeap() - heap
	t.Logf("the heap grew by %d KiB", grown>>10)
	assert.Less(t, grown, int64(2<<20))
}

// drive sends the requests, a tenth of which disconnect once they are sent, and counts
// how they end.
func drive(t *testing.T, client *http.Client, base string, blobSize int) map[string]int {
	ctx, stop := context.WithTimeout(t.Context(), 8*time.Minute)
	defer stop()
	numbers := make([]int, *soakRequests)
	for i := range numbers {
		numbers[i] = i
	}
	ends, err := task.Map(ctx, "load", 64, numbers, func(ctx context.Context, i int) (string, error) {
		if i%10 == 0 {
			var disconnect context.CancelFunc
			ctx, disconnect = context.WithCancel(ctx)
			defer disconnect()
			ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
				WroteRequest: func(httptrace.WroteRequestInfo) { time.AfterFunc(rand.N(time.Millisecond), disconnect) },
			})
		}
		path, whole := fmt.Sprint("/page/", i), func(body []byte) bool { return bytes.Contains(body, fmt.Appendf(nil, `{"Name":"%d"}`, i)) }
		if i%7 == 0 {
			path, whole = "/download/file", func(body []byte) bool { return len(body) == blobSize }
		}
		switch status, body, err := fetch(ctx, client, base+path); {
		case errors.Is(err, context.Canceled):
			return "disconnected", nil
		case err != nil:
			return "aborted", nil
		case status == http.StatusOK && !whole(body):
			return "wrong body", nil
		default:
			return strconv.Itoa(status), nil
		}
	})
	require.NoError(t, err)
	outcomes := map[string]int{}
	for _, end := range ends {
		outcomes[end]++
	}
	return outcomes
}
