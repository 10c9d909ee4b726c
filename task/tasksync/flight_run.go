package tasksync

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/internal/errtree"
	"github.com/cotask/cotask/internal/report"
	"github.com/cotask/cotask/internal/waitlist"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task/tracing"
)

// A run is one shared call, and its promise.Job.
type run[K comparable, V any] struct {
	promise.Binding
	node
	flight  *Flight[K, V]
	key     K
	promise promise.Promise[V]
	region  promise.Region
	site    promise.Site
	tracer  *promise.Tracer
	lobby   promise.Lobby
	span    atomic.Pointer[trace.SpanContext] // nil unless it is traced and has begun

	// Guarded by flight.mu.
	callers waitlist.List[struct{}]
	woken   int // by the result
	over    bool
}

// isStaleFor reports whether a caller with that deadline should start afresh. One that is
// as late as the run's starter, as when both serve one request, gains nothing by that.
func (r *run[K, V]) isStaleFor(deadline time.Time) bool {
	return !r.deadline.IsZero() && (deadline.IsZero() || deadline.After(r.deadline)) && time.Until(r.deadline) <= 0
}

func (r *run[K, V]) String() string {
	if r.flight.kept != nil {
		return r.promise.Frame().Name() // a Lazy has no key
	}
	return errtree.Sprint(r.key)
}

// link links the span in ctx to the run's.
func (r *run[K, V]) link(ctx context.Context) {
	if span := r.span.Load(); span != nil {
		trace.SpanFromContext(ctx).AddLink(trace.Link{SpanContext: *span})
	}
}

func (r *run[K, V]) start(from *promise.Site, name string, fn func(context.Context) (V, error)) {
	r.site, r.tracer = r.region.OpenDetached(from, from.Tracer(tracing.Global()))
	if body := fn; r.tracer != nil {
		fn = func(ctx context.Context) (V, error) {
			r.span.Store(new(trace.SpanContextFromContext(ctx)))
			return body(ctx)
		}
	}
	r.promise.Init(name, fn)
	r.promise.Frame().Claim()
	r.callers.Blocker = r.promise.Frame()
	r.lobby.Init(r.site.Context())
	r.Init(r, promise.CurrentExecutor())
	r.Start(&r.lobby)
}

func (r *run[K, V]) Context() context.Context { return r.site.Context() }
func (r *run[K, V]) Frame() *promise.Frame    { return r.promise.Frame() }
func (r *run[K, V]) Run()                     { r.promise.Run(&r.site, r.tracer) }
func (r *run[K, V]) Skip(why error)           { r.promise.Skip(&r.site, why) }
func (r *run[K, V]) Released()                {}

var errAllLeft = errors.New("every caller of the shared work has left")

// left cancels the run if its last caller has just left. It does so under
// flight.mu, so no newcomer can join a run that is cancelled.
func (r *run[K, V]) left() {
	if !r.over && r.callers.Len() == 0 {
		r.unlist()
		r.region.Signal().Cancel(errAllLeft)
	}
}

func (r *run[K, V]) unlist() {
	if r.flight.runs[r.key] == r {
		delete(r.flight.runs, r.key)
	}
}

// Settled gives the result to the callers, or disposes of it if none is left.
func (r *run[K, V]) Settled() {
	r.lobby.Close()
	f := r.flight
	v, err := r.promise.Ended().Get()

	f.mu.Lock()
	r.unlist()
	r.over = true
	kept := f.kept != nil && err == nil && f.kept.CompareAndSwap(nil, new(v))
	r.woken = r.callers.WakeAll()
	delivered := r.woken > 0
	f.mu.Unlock()

	if f.kept != nil && err == nil {
		delivered = kept
	}
	if !delivered {
		r.dispose()
	}
}

// missed is for a caller that the result has woken, and that a hook keeps from returning.
func (r *run[K, V]) missed(struct{}) {
	f := r.flight
	f.mu.Lock()
	r.woken--
	last := r.woken == 0
	f.mu.Unlock()

	lazyValue := f.kept != nil && r.promise.Outcome().Err() == nil // Settled has kept or discarded it
	if last && !lazyValue {
		r.dispose()
	}
}

// dispose discards the value, or logs the failure, that no caller will get.
func (r *run[K, V]) dispose() {
	if v, err := r.promise.Ended().Get(); err == nil && r.flight.OnDiscard != nil {
		r.flight.OnDiscard(v)
	}
	ctx := r.region.Context()
	if err := promise.Real(r.promise.Outcome(), ctx).Err(); err != nil {
		report.Failure(ctx, r.promise.Frame().Name(), err)
	}
}
