package service

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"sync/atomic"

	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskhttp"
	"github.com/cotask/cotask/task/tasksync"
)

// HTTP returns a part that serves on listener, and closes it. It takes server over, and cannot be
// restarted. The server's fields are read when the part starts, so an earlier part may set them.
//
// If server.TLSConfig can supply a certificate, the part serves TLS with that configuration, and
// HTTP/2 unless the server has turned it off. A listener that gives TLS connections already is
// served as it is. If it wraps them, the wrapper must embed the net.Conn or have a NetConn method.
//
// Each request is a task, as under taskhttp.Handler.
//
// When the service stops, requests have the part's Grace to finish. Then their contexts are
// cancelled and their connections closed, and the part ends once their handlers have returned.
// That includes a handler that has hijacked its connection, or that streams events. Those should
// return when [Stopping] fires. A connection that has sent nothing is closed at once.
//
// Unless server has a BaseContext, requests get the values of the context that Run was given,
// such as the hooks of taskdebug.Watch, but not its span.
func HTTP(name string, server *http.Server, listener net.Listener) Part {
	if server == nil || listener == nil {
		panic(fmt.Sprintf("service: HTTP for %q with a nil server or listener", name))
	}
	h := &httpPart{server: server, listener: listener, source: callsite.Caller()}
	return Part{Name: name, Run: h.run, Stop: h.stop, listener: listener}.withSource(h.source)
}

type httpPart struct {
	server   *http.Server
	listener net.Listener
	handler  http.Handler
	source   uintptr // the call of HTTP

	used, closed atomic.Bool
	handlers     tasksync.RWMutex // each handler is a reader
	unused       connSet          // the connections that have yet to send a request
	hijacked     connSet          // until their handlers return
}

type connKey struct{}

func (h *httpPart) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !h.handlers.TryRLock() {
		panic(http.ErrAbortHandler)
	}
	defer h.handlers.RUnlock()
	if h.closed.Load() {
		panic(http.ErrAbortHandler)
	}
	conn, _ := r.Context().Value(connKey{}).(net.Conn)
	if r.ProtoMajor > 1 {
		h.noteHTTP2Request(conn)
	}
	defer h.hijacked.remove(conn)
	h.handler.ServeHTTP(w, r)
}

// noteHTTP2Request marks conn as used. An HTTP/2 server of the user's own may never call ConnState.
// If it also drops the connection's context, conn is nil, and every connection is marked as used.
func (h *httpPart) noteHTTP2Request(conn net.Conn) {
	if conn == nil {
		h.unused.clear()
	} else {
		h.unused.remove(conn)
	}
}

// takeOver has the server report to h, as well as to the functions that it has.
func (h *httpPart) takeOver(requests context.Context) {
	s := h.server
	connContext, connState := s.ConnContext, s.ConnState
	h.handler = taskhttp.Handler(cmp.Or[http.Handler](s.Handler, http.DefaultServeMux))
	h.handler = h.handler.(interface{ MadeAt(uintptr) http.Handler }).MadeAt(h.source)
	s.Handler, s.BaseContext = h, func(net.Listener) context.Context { return requests }
	s.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		if connContext != nil {
			ctx = connContext(ctx, conn)
		}
		return context.WithValue(ctx, connKey{}, conn)
	}
	s.ConnState = func(conn net.Conn, state http.ConnState) {
		h.track(conn, state)
		if connState != nil {
			connState(conn, state)
		}
	}
	s.TLSNextProto = maps.Clone(s.TLSNextProto)
	for protocol, serve := range s.TLSNextProto {
		if protocol != http2 && serve != nil { // net/http hands the connection over without calling ConnState
			s.TLSNextProto[protocol] = func(s *http.Server, conn *tls.Conn, handler http.Handler) {
				h.unused.remove(conn)
				serve(s, conn, handler)
			}
		}
	}
	// Shutdown would wait five seconds for each of these, though it no longer serves their requests.
	s.RegisterOnShutdown(h.unused.close)
}

func (h *httpPart) track(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		h.unused.add(conn)
	case http.StateHijacked:
		h.hijacked.add(conn)
	case http.StateActive, http.StateClosed:
		h.unused.remove(conn)
	}
}

func (h *httpPart) run(ctx context.Context, ready func()) error {
	if h.used.Swap(true) {
		return errors.New("an HTTP server cannot be run again")
	}
	requests, cutOff := context.WithCancel(h.baseContext(ctx))
	h.takeOver(requests)
	listener := withTLS(h.server, h.listener)
	ready()
	err := task.Blocking(context.WithoutCancel(ctx), func() error {
		defer context.AfterFunc(ctx, func() { _ = h.server.Close() })()
		if err := h.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		<-ctx.Done() // Serve returns as soon as Shutdown begins
		return nil
	})
	cutOff()
	_ = h.server.Close()
	h.hijacked.close()
	return cmp.Or(err, h.awaitHandlers(context.WithoutCancel(ctx)))
}

func (h *httpPart) stop(ctx context.Context) error {
	if err := task.Blocking(ctx, func() error { return h.server.Shutdown(ctx) }); err != nil {
		return err
	}
	return h.awaitHandlers(ctx)
}

func (h *httpPart) awaitHandlers(ctx context.Context) error {
	err := h.handlers.Lock(ctx)
	if err == nil {
		h.closed.Store(true)
		h.handlers.Unlock()
	}
	return err
}

func (h *httpPart) baseContext(ctx context.Context) context.Context {
	if h.server.BaseContext == nil {
		return requestValues(ctx)
	}
	return context.WithValue(h.server.BaseContext(h.listener), serverKey{}, instanceOf(ctx))
}

// requestValues returns the context for the requests of a server whose Run has ctx.
func requestValues(ctx context.Context) context.Context {
	if in := instanceOf(ctx); in != nil {
		ctx = context.WithValue(in.service.outside, serverKey{}, in)
	}
	return trace.ContextWithSpanContext(context.WithoutCancel(ctx), trace.SpanContext{})
}
