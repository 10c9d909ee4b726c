package taskhttp

import (
	"context"
	"net/http"
	"sync/atomic"

	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/internal/sched/gls"
)

// A served is the context under which a Handler runs its task. It lets a Handler further in tell whether
// it has the same request. Background work may keep it, so it does not point to the request.
type served struct {
	context.Context
	target    string  // the request's RequestURI, which middleware leaves alone
	goroutine uintptr // the one that runs the task
	status    atomic.Int64
}

type servedKey struct{}

func (s *served) Value(key any) any {
	if key == (servedKey{}) {
		return s
	}
	return s.Context.Value(key)
}

// enclosing returns the task that a Handler further out has made, and its served. It returns nil unless that
// is the innermost task in the context of r.
func enclosing(r *http.Request) (*sched.Frame, *served) {
	f := sched.Locate(r.Context()).Task()
	if f == nil || f.Role != sched.ServerRole {
		return nil, nil
	}
	s, ok := f.Value(servedKey{}).(*served)
	if !ok {
		return nil, nil // the task is that of a gRPC call
	}
	return f, s
}

// isOnCallersGoroutine reports whether the outer task runs on the calling goroutine, and so cannot end before
// the inner handler does. Behind an http.TimeoutHandler it can, and would run the handler's cleanups too soon.
func (s *served) isOnCallersGoroutine() bool { return s.goroutine == gls.ID() }

// apart returns the context for a request that has come over a hijacked connection, as those of
// h2c.NewHandler do. The task in ctx lasts as long as that connection, and must not be the parent of all of them.
func apart(ctx context.Context) context.Context {
	site := sched.Locate(ctx)
	if site.Span().IsCurrent(ctx) {
		ctx = trace.ContextWithSpanContext(ctx, trace.SpanContext{})
	}
	return sched.Locate(ctx).HandOff(ctx)
}
