package service_test

import (
	"context"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/service"
)

// A pipeListener lets a server run on fake time.
type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newPipeListener() *pipeListener {
	return &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (*pipeListener) Addr() net.Addr { return new(net.TCPAddr) }
func (l *pipeListener) Close() error { l.once.Do(func() { close(l.closed) }); return nil }

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) get() error {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		ours, theirs := net.Pipe()
		l.conns <- theirs
		return ours, nil
	}}}
	resp, err := client.Get("http://pipe/")
	if err == nil {
		err = resp.Body.Close()
	}
	return err
}

type valueKey struct{}

func TestAnHTTPPartGivesRequestsItsGraceAndWaitsForThem(t *testing.T) {
	for takes, want := range map[time.Duration]string{5 * time.Second: "handled@6s pool@6s", time.Hour: "handled@11s pool@11s"} {
		testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
			ctx, stop := context.WithCancel(context.WithValue(ctx, valueKey{}, "value"))
			defer stop()
			l, listener, got := newTimeline(), newPipeListener(), make(chan error)
			server := &http.Server{ReadHeaderTimeout: time.Hour, Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				stop()
				assert.Equal(t, "value", r.Context().Value(valueKey{}))
				assert.Empty(t, task.Stack(r.Context()))
				assert.False(t, trace.SpanContextFromContext(r.Context()).IsValid())
				_ = task.Sleep(r.Context(), takes)
				time.Sleep(time.Second)
				l.Add("handled@" + time.Since(l.start).String())
			})}
			go func() { got <- listener.get() }()
			pool := service.Part{Name: "pool", Stop: func(context.Context) error {
				l.Add("pool@" + time.Since(l.start).Truncate(time.Second).String()) // Shutdown polls
				return nil
			}}
			err := service.Run(ctx, pool, service.HTTP("api", server, listener))
			assert.Equal(t, want, l.String())
			assert.Equal(t, takes == time.Hour, err != nil, err)
			assert.Equal(t, takes == time.Hour, <-got != nil)
		})
	}
}

func TestAListenerThatFailsStopsTheService(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		listener := newPipeListener()
		time.AfterFunc(time.Second, func() { _ = listener.Close() })
		assert.ErrorIs(t, service.Run(ctx, service.HTTP("api", &http.Server{ReadHeaderTimeout: time.Hour}, listener)), net.ErrClosed)
	})
}
