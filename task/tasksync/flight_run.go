package tasksync

import (
	"context"
	"errors"
	"runtime/pprof"
	"sync/atomic"

	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/report"
	"github.com/cotask/cotask/internal/waitlist"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task/tracing"
)

// A run is one shared call. Its size is much of its cost, so what only hooks, executors
// and tracing need is apart from it.
type run[K comparable, V any] struct {
	flight  *Flight[K, V]
	key     K
	promise promise.Promise[V]
	region  promise.Region

	// Guarded by flight.mu.
	done    chan struct{} // which all the plain callers share; nil if there has been none
	watched *watchedRun
	callers int32
	over    bool
}

type watchedRun struct {
	waiters waitlist.List[struct{}]           // the callers that are not plain
	span    atomic.Pointer[trace.SpanContext] // nil unless it is traced and has begun
}

// link links the span in ctx to the run's. w may be nil.
func (w *watchedRun) link(ctx context.Context) {
	if w != nil && w.span.Load() != nil {
		trace.SpanFromContext(ctx).AddLink(trace.Link{SpanContext: *w.span.Load()})
	}
}

func (r *run[K, V]) needDone() <-chan struct{} {
	if r.done == nil {
		r.done = make(chan struct{})
	}
	return r.done
}

func (r *run[K, V]) needWatched() *watchedRun {
	if r.watched == nil {
		r.watched = new(watchedRun)
		r.watched.waiters.Blocker = r.promise.Frame()
	}
	return r.watched
}

// prepare makes r a task. It starts it too, unless it is plain: that is better done
// without flight.mu, and is left to the caller.
func (r *run[K, V]) prepare(from *promise.Site, plain bool, name string, fn func(context.Context) (V, error)) (unstarted bool) {
	site, tracer := r.region.OpenDetached(from, from.Tracer(tracing.Global()))
	if body := fn; tracer != nil {
		watched := r.needWatched()
		fn = func(ctx context.Context) (V, error) {
			watched.span.Store(new(trace.SpanContextFromContext(ctx)))
			return body(ctx)
		}
	}
	r.promise.Init(name, fn)
	r.promise.Frame().Claim()
	if plain && tracer == nil {
		return true
	}
	j := &runJob[K, V]{run: r, site: site, tracer: tracer}
	j.lobby.Init(site.Context())
	j.Init(j, promise.CurrentExecutor())
	j.Start(&j.lobby)
	return false
}

func (r *run[K, V]) runPlain() {
	site := promise.Locate(r.region.Context())
	pprof.SetGoroutineLabels(site.Context())
	defer r.conclude()
	r.promise.Run(&site, nil)
}

// A runJob is the promise.Job of a run that is not plain.
type runJob[K comparable, V any] struct {
	promise.Binding
	run    *run[K, V]
	site   promise.Site
	tracer *promise.Tracer
	lobby  promise.Lobby
}

func (j *runJob[K, V]) Context() context.Context { return j.site.Context() }
func (j *runJob[K, V]) Frame() *promise.Frame    { return j.run.promise.Frame() }
func (j *runJob[K, V]) Run()                     { j.run.promise.Run(&j.site, j.tracer) }
func (j *runJob[K, V]) Skip(why error)           { j.run.promise.Skip(&j.site, why) }
func (j *runJob[K, V]) Settled()                 { j.lobby.Close(); j.run.conclude() }
func (j *runJob[K, V]) Released()                {}

// leave withdraws a plain caller and returns its cancellation, unless the result has come first.
func (r *run[K, V]) leave(ctx context.Context) error {
	r.flight.mu.Lock()
	defer r.flight.mu.Unlock()
	if r.over {
		return nil
	}
	r.withdrawn()
	return cancel.Err(ctx)
}

var errAllLeft = errors.New("every caller of the shared work has left")

// withdrawn cancels the run if its last caller has just left. It does so under
// flight.mu, so no newcomer can join a run that is cancelled.
func (r *run[K, V]) withdrawn() {
	if r.callers--; r.callers == 0 {
		r.flight.runs.remove(r)
		r.region.Signal().Cancel(errAllLeft)
	}
}

// conclude gives the result to the callers, or disposes of it if none is left.
func (r *run[K, V]) conclude() {
	f := r.flight
	v, err := r.promise.Ended().Get()

	f.mu.Lock()
	f.runs.remove(r)
	r.over = true
	delivered := r.callers > 0
	if f.kept != nil && err == nil {
		delivered = f.kept.CompareAndSwap(nil, new(v))
	}
	if r.watched != nil {
		r.watched.waiters.WakeAll()
	}
	f.mu.Unlock()
	if r.done != nil { // which nobody can set any more
		close(r.done)
	}

	if !delivered {
		r.dispose()
	}
}

// missed is for a caller that conclude has woken, and that a hook keeps from returning.
func (r *run[K, V]) missed(struct{}) {
	f := r.flight
	f.mu.Lock()
	r.callers--
	last := r.callers == 0
	f.mu.Unlock()

	lazyValue := f.kept != nil && r.promise.Outcome().Err() == nil // conclude has kept or discarded it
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
