package sched

import (
	"context"

	"go.opentelemetry.io/otel/trace"
)

// Serve runs t on this goroutine, as the task of a request from another process. The caller
// then delivers or discards the result.
//
// Unlike an await, Serve is no safe point. The server has accepted the request, so its handler
// runs even if the client has gone.
func (t *Task) Serve(ctx context.Context) {
	t.Claim("Serve", &Frame{Role: ServerRole})
	s := Locate(ctx)
	t.Promise.Run(s, nil)
	if t.Err != nil {
		s.RegainTurn()
	}
}

// NeedsServerSpan reports whether a request that arrives at s is traced, and has no span yet.
//
// A span of this process in the context is taken to be the request's, from a middleware such as
// otelhttp. The exception is the span of a task that the whole server runs in.
func (s Site) NeedsServerSpan() bool {
	if s.Tracer() == nil {
		return false
	}
	for f := s.Task(); f != nil; f = f.Parent() {
		if f.Role == ServerRole {
			return false
		}
	}
	span := trace.SpanContextFromContext(s.ctx)
	return !span.IsValid() || span.IsRemote() || s.Span().IsCurrent(s.ctx)
}

// Rename gives the running task f and its span another name. It is for a server's task, since a
// router further in may be the first to know what the request is for.
func (f *Frame) Rename(name string) {
	f.needExtras().name.Store(&name)
	if seen := f.Observation(); seen != nil {
		seen.Span.SetName(name)
	}
}
