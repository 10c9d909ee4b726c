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

// HTTP returns a part that runs server on listener. Each request runs as a task, because the part
// wraps the server's handler in [taskhttp.Handler].
//
// The part starts and stops the server and closes the listener, so do not do those things yourself.
// The part cannot be restarted. It reads the server's fields when it starts, so an earlier part may
// still set them.
//
// When the part begins to stop, it closes every connection that has sent nothing. Requests in
// progress have the part's Grace to finish. After that, the part cancels their contexts, closes
// their connections, and waits for their handlers to return. The part also waits for a handler that
// streams events or has hijacked its connection. Such a handler should return when the token from
// [Stopping] is cancelled.
//
// If server.TLSConfig can supply a certificate, the part serves TLS with that configuration, and
// offers HTTP/2 unless the server has turned HTTP/2 off. If listener already returns TLS
// connections, the part does not add TLS again. The part recognizes a TLS connection inside a
// wrapper only if the wrapper embeds the [net.Conn] or has a NetConn method.
//
// Unless server has a BaseContext, requests see the values of the context that was passed to [Run],
// such as the hooks that taskdebug.Watch installs. Requests do not inherit the span of that
// context.
//
// HTTP panics if server or listener is nil.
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
