package service_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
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

func (l *pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	ours, theirs := net.Pipe()
	l.conns <- theirs
	return ours, nil
}

func (l *pipeListener) get() error {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: l.dial}}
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
				assert.Len(t, task.Stack(r.Context()), 1, "the request is a task with no parent")
				if span, ok := trace.SpanFromContext(r.Context()).(*testkit.Span); ok {
					assert.False(t, span.Parent.IsValid())
				}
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
	for attempts, want := range map[int]string{0: net.ErrClosed.Error(), 2: "cannot be run again"} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			testkit.Logs(t)
			listener := newPipeListener()
			time.AfterFunc(time.Second, func() { _ = listener.Close() })
			api := service.HTTP("api", &http.Server{ReadHeaderTimeout: time.Hour}, listener)
			api.Restart.MaxAttempts = attempts
			assert.ErrorContains(t, service.Run(ctx, api), want)
		})
	}
}

func TestAHijackedConnectionHasTheGraceAndIsThenClosed(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		listener, start := newPipeListener(), time.Now()
		server := &http.Server{ReadHeaderTimeout: time.Hour, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); assert.NoError(t, err) {
				stop()
				_, _ = io.Copy(io.Discard, conn)
			}
		})}
		go func() { assert.Error(t, listener.get()) }()
		assert.ErrorIs(t, service.Run(ctx, service.HTTP("api", server, listener)), context.DeadlineExceeded)
		assert.Equal(t, 10*time.Second, time.Since(start))
	})
}

func TestTheListenerOfAPartThatNeverStartsIsClosed(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		listener := newPipeListener()
		assert.Error(t, service.Run(ctx, service.Part{Name: "bad", Run: func(context.Context, func()) error { return errBroken }},
			service.HTTP("api", &http.Server{ReadHeaderTimeout: time.Hour}, listener)))
		_, err := listener.Accept()
		assert.ErrorIs(t, err, net.ErrClosed)
	})
}

// serving runs the parts, and returns a function that stops them.
func serving(ctx context.Context, parts ...service.Part) (stop func() error) {
	ctx, cancel := context.WithCancel(ctx)
	result := make(chan error, 1)
	go func() { result <- service.Run(ctx, parts...) }()
	return func() error { cancel(); return <-result }
}

func TestAnEarlierPartMaySetTheHandler(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		server, listener, served := &http.Server{ReadHeaderTimeout: time.Hour}, newPipeListener(), false
		stop := serving(ctx, service.Part{Name: "routes", Run: func(context.Context, func()) error {
			server.Handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served = true })
			return nil
		}}, service.HTTP("api", server, listener))
		assert.NoError(t, listener.get())
		assert.NoError(t, stop())
		assert.True(t, served)
	})
}

// An unhashableConn cannot be a map's key.
type unhashableConn struct {
	net.Conn
	_ func()
}

type wrappingListener struct{ net.Listener }

func (l wrappingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return unhashableConn{Conn: conn}, err
}

func TestConnectionsOfAnyTypeAreServedHijackedAndClosed(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		listener, requests := newPipeListener(), 0
		server := &http.Server{ReadHeaderTimeout: time.Hour, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			requests++
			if requests == 1 {
				return
			}
			if conn, _, err := http.NewResponseController(w).Hijack(); assert.NoError(t, err) {
				_, _ = io.Copy(io.Discard, conn)
			}
		})}
		stop := serving(ctx, service.HTTP("api", server, wrappingListener{listener}))
		assert.NoError(t, listener.get())
		go func() { assert.Error(t, listener.get()) }()
		synctest.Wait()
		assert.ErrorIs(t, stop(), context.DeadlineExceeded)
	})
}
