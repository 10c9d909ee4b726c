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

// A Server is a *grpc.Server that runs each call as a task.
//
// The task is named by the full method, as in "shop.Orders/Place". It fails if the call ends with
// a code that OpenTelemetry counts as a server's error: Unknown, DeadlineExceeded, Unimplemented,
// Internal, Unavailable or DataLoss. Its Undo functions run after any code but OK.
//
// If a handler panics, or returns an error that holds a *trycontainer.PanicError, the panic is
// logged with its stack and the client gets Internal, with a fixed message. The error of a cleanup
// is logged too, and turns a success into Internal.
//
// The task's span is a server span in the caller's trace. If a stats handler such as otelgrpc's has
// started a span for the call, the task's is an ordinary child of that.
//
// Cancellation: a handler is called even if its context is cancelled already.
type Server struct {
	*grpc.Server
	base atomic.Pointer[context.Context] // nil until SetBaseContext is called

	madeAt  uintptr  // the call of NewServer
	sources sync.Map // of the registered methods, by name; see sourceOf
}

// NewServer is grpc.NewServer for a Server.
//
// Interceptors that are given by grpc.ChainUnaryInterceptor or grpc.ChainStreamInterceptor run inside
// the task. One that is given by grpc.UnaryInterceptor or grpc.StreamInterceptor runs outside it,
// because gRPC puts that before all others.
func NewServer(opts ...grpc.ServerOption) *Server {
	s := &Server{madeAt: callsite.Caller()}
	first := []grpc.ServerOption{grpc.ChainUnaryInterceptor(s.unary), grpc.ChainStreamInterceptor(s.stream)}
	s.Server = grpc.NewServer(slices.Concat(first, opts)...)
	return s
}

// SetBaseContext lets the calls that begin from now on see the values of ctx, such as the hooks
// of taskdebug.Watch. A call's own values come first. Calls get neither the cancellation of ctx
// nor its span, and are not children of any task in it.
//
// service.GRPC calls it with the service's context. If it is called again, the earlier values come first.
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
