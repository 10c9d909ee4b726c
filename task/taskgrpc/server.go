package taskgrpc

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"

	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/internal/sched"
)

// A Server is a gRPC server that runs each call as a task. Create one with [NewServer]. It embeds a
// [*grpc.Server], so you register services and call Serve as usual.
//
// The task is named after the full method, such as "shop.Orders/Place". The task fails if the call
// ends with a code that OpenTelemetry counts as a server error: Unknown, DeadlineExceeded,
// Unimplemented, Internal, Unavailable or DataLoss.
//
// If a handler panics, or returns an error that wraps a *trycontainer.PanicError, the server logs
// the panic with its stack. The client gets the code Internal and the message "internal error".
//
// A handler may register cleanups with task.Defer and task.Undo. A function given to Undo runs if
// the call ends with any code other than OK. If a cleanup returns an error, the server logs the
// error, and a call that had succeeded fails with Internal.
//
// The task's span is a server span that continues the caller's trace. If a stats handler such as
// otelgrpc's has already started a span for the call, the task's span is an ordinary child of that
// span.
//
// Cancellation: a handler is called even if its context is already cancelled.
type Server struct {
	*grpc.Server
	base atomic.Pointer[context.Context] // nil until SetBaseContext is called

	madeAt  uintptr  // the call of NewServer
	sources sync.Map // of the registered methods, by name; see sourceOf
}

// NewServer is like [grpc.NewServer], but returns a [Server], which runs each call as a task.
//
// Add your own interceptors with [grpc.ChainUnaryInterceptor] and [grpc.ChainStreamInterceptor],
// which run them inside the task. An interceptor that you add with [grpc.UnaryInterceptor] or
// [grpc.StreamInterceptor] runs outside the task, because gRPC always calls it first. The server
// does not catch a panic in such an interceptor.
func NewServer(opts ...grpc.ServerOption) *Server {
	s := &Server{madeAt: callsite.Caller()}
	first := []grpc.ServerOption{grpc.ChainUnaryInterceptor(s.unary), grpc.ChainStreamInterceptor(s.stream)}
	s.Server = grpc.NewServer(slices.Concat(first, opts)...)
	return s
}

// SetBaseContext makes the values of ctx visible to every call that begins afterwards, much as the
// BaseContext field of an http.Server does. Use it, for example, to give calls the hooks that
// taskdebug.Watch installs. A call's own values take precedence over those of ctx.
//
// Calls inherit only the values. They do not inherit the cancellation or the span of ctx, and they
// do not become children of a task that ctx belongs to.
//
// If SetBaseContext is called more than once, calls see the values of all the contexts, and an
// earlier context takes precedence over a later one. service.GRPC calls SetBaseContext with the
// service's context. SetBaseContext panics if ctx is nil.
func (s *Server) SetBaseContext(ctx context.Context) {
	if ctx == nil {
		panic("taskgrpc: SetBaseContext with a nil context")
	}
	base := trace.ContextWithSpanContext(sched.Locate(ctx).HandOff(context.Background()), trace.SpanContext{})
	if earlier := s.base.Load(); earlier != nil {
		base = &based{*earlier, base}
	}
	s.base.Store(&base)
}

func (s *Server) withBase(ctx context.Context) context.Context {
	if base := s.base.Load(); base != nil {
		return &based{ctx, *base}
	}
	return ctx
}

// A based context has the values of base where it has none of its own.
type based struct {
	context.Context
	base context.Context
}

func (b *based) Value(key any) any {
	if value := b.Context.Value(key); value != nil {
		return value
	}
	return b.base.Value(key)
}

func (s *Server) unary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	return s.serve(ctx, info.Server, nameOf(info.FullMethod), func(ctx context.Context) (any, error) { return handler(ctx, req) })
}

func (s *Server) stream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	name := nameOf(info.FullMethod)
	if service == nil && info.IsClientStream && info.IsServerStream { // this is how gRPC calls an UnknownServiceHandler
		name = unknownMethod
	}
	_, err := s.serve(stream.Context(), service, name, func(ctx context.Context) (any, error) {
		return nil, handler(service, &taskStream{stream, ctx})
	})
	return err
}

// unknownMethod is the name for any method that is not registered, since a client can make up
// any number of those.
const unknownMethod = "unknown method"

// nameOf drops the first slash of a full method, as OpenTelemetry does for the name of a span.
func nameOf(fullMethod string) string { return strings.TrimPrefix(fullMethod, "/") }

// A taskStream is a stream with the context of its task.
type taskStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s *taskStream) Context() context.Context { return s.ctx }
