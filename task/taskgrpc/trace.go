package taskgrpc

import (
	"context"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/cotask/cotask/internal/observe/semconv"
	"github.com/cotask/cotask/internal/observe/spans"
	"github.com/cotask/cotask/internal/sched"
)

// describe gives the span of the task in ctx the attributes that OpenTelemetry has for a call.
func describe(ctx context.Context, code codes.Code) {
	site := sched.Locate(ctx)
	if !site.Span().IsRecording() {
		return
	}
	method := site.Task().Name()
	if method == unknownMethod {
		method = semconv.Other
	}
	site.Span().SetAttributes(semconv.RPCSystemNameKey.String("grpc"), semconv.RPCMethodKey.String(method), semconv.RPCStatusCodeKey.String(codeName(code)))
}

// incoming lets a propagator read the metadata that a server has received, without copying all of it.
type incoming struct{ ctx context.Context }

func (in incoming) Get(key string) string {
	if values := in.Values(key); len(values) > 0 {
		return values[0]
	}
	return ""
}

func (in incoming) Values(key string) []string { return metadata.ValueFromIncomingContext(in.ctx, key) }

func (in incoming) Keys() []string {
	md, _ := metadata.FromIncomingContext(in.ctx)
	return slices.Collect(maps.Keys(md))
}

func (incoming) Set(string, string) {}

// outgoing lets a propagator write to the metadata that a client is going to send.
type outgoing struct {
	ctx context.Context
	md  metadata.MD // nil until the first Set, so that nothing is copied if there is no trace
}

// inject returns ctx with its trace in the metadata.
func (out *outgoing) inject(ctx context.Context) context.Context {
	*out = outgoing{ctx: ctx}
	spans.Propagator().Inject(ctx, out)
	if out.md == nil {
		return ctx
	}
	return metadata.NewOutgoingContext(ctx, out.md)
}

// Set replaces any value that key has. A proxy may have copied its caller's metadata.
func (out *outgoing) Set(key, value string) {
	if out.md == nil {
		out.md, _ = metadata.FromOutgoingContext(out.ctx)
	}
	if out.md == nil {
		out.md = metadata.MD{}
	}
	out.md.Set(key, value)
}

func (*outgoing) Get(string) string { return "" }
func (*outgoing) Keys() []string    { return nil }
