package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"

	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskgrpc"
	"github.com/cotask/cotask/task/taskhttp"
	"github.com/cotask/cotask/task/tracing"
)

const describeMiddleware = "CPU time for each request, with 16 in flight and handlers that do nothing. Each request has a traceparent. " +
	"An HTTP request is a call of the handler, with no connection. A gRPC call goes over loopback, and its time is that of both ends."

const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"

// A setting is how many routes or methods a server has, and whether every request is traced.
type setting struct {
	keys   int
	traced bool
}

func middlewareRows() (rows []row) {
	for _, newRow := range []func(setting) row{httpRow, grpcServerRow, grpcClientRow} {
		for _, s := range []setting{{4, false}, {100_000, false}, {4, true}, {100_000, true}} {
			rows = append(rows, newRow(s))
		}
	}
	return rows
}

func (s setting) name(what, keys string) string {
	name := fmt.Sprintf("%s, %d %s", what, s.keys, keys)
	if s.keys >= 1000 {
		name = fmt.Sprintf("%s, %d,%03d %s", what, s.keys/1000, s.keys%1000, keys)
	}
	if s.traced {
		name += ", traced"
	}
	return name
}

// context returns ctx with the tracer of s for cotask, and provider returns the same for its peers.
func (s setting) context(ctx context.Context) context.Context {
	if s.traced {
		return tracing.WithProvider(ctx, provider)
	}
	return ctx
}

func (s setting) provider() trace.TracerProvider {
	if s.traced {
		return provider
	}
	return noop.NewTracerProvider()
}

// requesting makes requests for all the keys, in an order that a cache cannot follow.
func (s setting) requesting(ctx context.Context, times int, request func(ctx context.Context, key int)) {
	const stride = 7919
	serving(func(ctx context.Context) { request(ctx, int(requested.Add(stride))%s.keys) })(s.context(ctx), times)
}

var requested atomic.Int64

// A sink is a ResponseWriter that keeps only the status.
type sink struct{ status int }

func (*sink) Header() http.Header         { return nil }
func (*sink) Write(p []byte) (int, error) { return len(p), nil }
func (s *sink) WriteHeader(status int)    { s.status = status }
func (*sink) Flush()                      {}

func httpRow(s setting) row {
	type site struct {
		mux  *http.ServeMux
		urls []*url.URL
	}
	built := fixture(func() (site, func()) {
		site := site{mux: http.NewServeMux()}
		for key := range s.keys {
			site.mux.HandleFunc(fmt.Sprintf("GET /things%d/{id}", key), func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
			site.urls = append(site.urls, &url.URL{Path: fmt.Sprintf("/things%d/7", key)})
		}
		return site, func() {}
	})
	through := func(wrap func(http.Handler) http.Handler) workload {
		return func(ctx context.Context, times int) {
			h, urls := wrap(built().mux), built().urls
			template := &http.Request{Method: http.MethodGet, Proto: "HTTP/1.1", Host: "shop", Header: http.Header{"Traceparent": {traceparent}}, Body: http.NoBody}
			s.requesting(ctx, times, func(ctx context.Context, key int) {
				w, r := new(sink), template.WithContext(ctx)
				r.URL = urls[key]
				h.ServeHTTP(w, r)
				check(w.status, http.StatusNoContent, nil)
			})
		}
	}
	otel := otelhttp.NewMiddleware("shop", otelhttp.WithTracerProvider(s.provider()), otelhttp.WithPropagators(propagation.TraceContext{}))
	return row{s.name("`taskhttp.Handler`", "routes"), through(taskhttp.Handler), []peer{
		{"otelhttp", through(otel), 1},
		{"a bare mux", through(func(h http.Handler) http.Handler { return h }), 0},
	}}
}

func (s setting) otelgrpc() []otelgrpc.Option {
	return []otelgrpc.Option{otelgrpc.WithTracerProvider(s.provider()), otelgrpc.WithPropagators(propagation.TraceContext{})}
}

func bareServer() *grpc.Server { return grpc.NewServer() }

func bareClient([]string) grpc.DialOption { return grpc.EmptyDialOption{} }

func grpcServerRow(s setting) row {
	ours := func() *grpc.Server {
		server := taskgrpc.NewServer()
		server.SetBaseContext(s.context(context.Background()))
		return server.Server
	}
	otel := func() *grpc.Server {
		return grpc.NewServer(grpc.StatsHandler(otelgrpc.NewServerHandler(s.otelgrpc()...)))
	}
	return row{s.name("`taskgrpc.NewServer`", "methods"), s.calling(ours, bareClient), []peer{
		{"otelgrpc", s.calling(otel, bareClient), 0.9},
		{"a bare server", s.calling(bareServer, bareClient), 0},
	}}
}

// grpcClientRow gives no side a timeout, since a deadline costs gRPC itself a timer at each end.
func grpcClientRow(s setting) row {
	ours := func(names []string) grpc.DialOption {
		methods := make(map[string]taskgrpc.Method, len(names))
		for _, name := range names {
			methods[name] = taskgrpc.Method{Idempotent: true, Retry: task.RetryPolicy{MaxAttempts: attempts}}
		}
		return grpc.WithUnaryInterceptor(taskgrpc.UnaryClientInterceptor(taskgrpc.Method{}, methods))
	}
	otel := func([]string) grpc.DialOption {
		return grpc.WithStatsHandler(otelgrpc.NewClientHandler(s.otelgrpc()...))
	}
	return row{s.name("`taskgrpc`'s client with `Retry`", "methods"), s.calling(bareServer, ours), []peer{
		{"otelgrpc", s.calling(bareServer, otel), 0.9},
		{"a bare client", s.calling(bareServer, bareClient), 0},
	}}
}

// calling calls a server whose methods each answer with the number that they are sent.
func (s setting) calling(newServer func() *grpc.Server, client func(methods []string) grpc.DialOption) workload {
	type link struct {
		conn    *grpc.ClientConn
		methods []string
	}
	built := fixture(func() (l link, release func()) {
		service := &grpc.ServiceDesc{ServiceName: "bench.Echo"}
		for key := range s.keys {
			name := fmt.Sprint("Echo", key)
			l.methods = append(l.methods, "/bench.Echo/"+name)
			service.Methods = append(service.Methods, grpc.MethodDesc{MethodName: name, Handler: echoing(l.methods[key])})
		}
		server := newServer()
		server.RegisterService(service, nil)
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(err)
		go func() { _ = server.Serve(listener) }()
		l.conn, err = grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()), client(l.methods))
		must(err)
		return l, func() { _ = l.conn.Close(); server.Stop() }
	})
	return func(ctx context.Context, times int) {
		l := built()
		s.requesting(metadata.AppendToOutgoingContext(ctx, "traceparent", traceparent), times, func(ctx context.Context, key int) {
			reply := new(wrapperspb.Int64Value)
			err := l.conn.Invoke(ctx, l.methods[key], wrapperspb.Int64(int64(key)), reply)
			check(int(reply.GetValue()), key, err)
		})
	}
}

// echoing returns a handler like those that protoc generates.
func echoing(fullMethod string) grpc.MethodHandler {
	return func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		req := new(wrapperspb.Int64Value)
		if err := decode(req); err != nil {
			return nil, err
		}
		if intercept == nil {
			return req, nil
		}
		return intercept(ctx, req, &grpc.UnaryServerInfo{FullMethod: fullMethod}, func(_ context.Context, req any) (any, error) { return req, nil })
	}
}
