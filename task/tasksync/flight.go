package tasksync

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/internal/report"
	"github.com/cotask/cotask/internal/waitlist"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task/tracing"
)

// A Flight lets concurrent callers share one run of a function for each key, as
// x/sync's singleflight does, but with cancellation. The zero value is ready.
type Flight[K comparable, V any] struct {
	// OnDiscard, if set, gets the value of a run that every caller has left.
	OnDiscard func(V)

	mu   sync.Mutex
	runs map[K]*run[K, V]

	kept *atomic.Pointer[V] // where a Lazy wants a success; nil in a plain Flight
}

// Do returns the result of the run for key, and starts fn as a task with the given
// name if none is in progress. It waits without the executor's turn, and on fake
// time. A panic or Goexit is raised in every caller. Nothing is remembered.
//
// The run has the values and executor of the caller that started it, and nobody's
// deadline. Its span is a new root, and each caller's span links to it.
//
// Cancellation: it is a safe point, and a cancelled caller leaves at once. When the
// last has left, the run is cancelled and its failure, if any, is logged. A newcomer
// starts afresh, even while that run is still unwinding.
func (f *Flight[K, V]) Do(ctx context.Context, name string, key K, fn func(context.Context) (V, error)) (v V, err error) {
	if fn == nil {
		panic(fmt.Sprintf("tasksync: Flight.Do or Lazy.Get for %q with a nil function", name))
	}
	site, err := promise.AwaitTransform(ctx, OpFlight)
	if err != nil {
		return v, err
	}
	r := f.join(&site, name, key, fn)
	if r == nil {
		return *f.kept.Load(), nil
	}
	_, err = r.waiters.Wait(&site, OpFlight, &f.mu, struct{}{}, r.withdrawn, nil)
	if span := r.span.Load(); span != nil {
		trace.SpanFromContext(ctx).AddLink(trace.Link{SpanContext: *span})
	}
	if err != nil {
		return v, err
	}
	if f.kept != nil && r.promise.Outcome().Err() == nil {
		return *f.kept.Load(), nil // an earlier run may have got there first
	}
	return r.promise.Ended().Raise()
}

// Forget makes the next Do for key start a new run, as after a change that the one in
// progress may have missed. Those who wait for that one still get its result.
func (f *Flight[K, V]) Forget(key K) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.runs, key)
}

// join returns the run for key with f.mu locked, or nil if a Lazy has its value.
func (f *Flight[K, V]) join(site *promise.Site, name string, key K, fn func(context.Context) (V, error)) (r *run[K, V]) {
	f.mu.Lock()
	defer func() {
		if r == nil { // or key is of a type that cannot be hashed
			f.mu.Unlock()
		}
	}()
	if f.kept != nil && f.kept.Load() != nil {
		return nil
	}
	if existing := f.runs[key]; existing != nil {
		return existing
	}
	if f.runs == nil {
		f.runs = make(map[K]*run[K, V])
	}
	r = &run[K, V]{flight: f, key: key}
	if key == key { //nolint:gocritic // a NaN could never be found or deleted again
		f.runs[key] = r
	}
	r.start(site, name, fn)
	return r
}

// A run is the promise.Job of one shared call.
type run[K comparable, V any] struct {
	promise.Binding
	flight  *Flight[K, V]
	key     K
	promise promise.Promise[V]
	region  promise.Region
	lobby   *promise.Lobby // nil on the default executor
	site    promise.Site
	tracer  *promise.Tracer
	span    atomic.Pointer[trace.SpanContext] // nil unless it is traced and has begun
	waiters waitlist.List[struct{}]           // guarded by flight.mu
}

var errAllLeft = errors.New("every caller of the shared work has left")

func (r *run[K, V]) start(from *promise.Site, name string, fn func(context.Context) (V, error)) {
	r.site, r.tracer = r.region.OpenDetached(from, from.Tracer(tracing.Global()))
	if body := fn; r.tracer != nil {
		fn = func(ctx context.Context) (V, error) {
			r.span.Store(new(trace.SpanContextFromContext(ctx)))
			return body(ctx)
		}
	}
	r.promise.Init(name, fn)
	r.Frame().Claim()
	r.waiters.Blocker = r.Frame()
	if r.Init(r, promise.CurrentExecutor()); r.HasTurn() {
		r.lobby = new(promise.Lobby)
		r.lobby.Init(r.Context())
	}
	r.Start(r.lobby)
}

// withdrawn cancels the run if its last caller has just left. It does so under
// flight.mu, so no newcomer can join a run that is cancelled.
func (r *run[K, V]) withdrawn() {
	if r.waiters.Len() == 0 {
		r.unlist()
		r.region.Signal().Cancel(errAllLeft)
	}
}

func (r *run[K, V]) unlist() {
	if r.flight.runs[r.key] == r {
		delete(r.flight.runs, r.key)
	}
}

func (r *run[K, V]) Context() context.Context { return r.site.Context() }
func (r *run[K, V]) Frame() *promise.Frame    { return r.promise.Frame() }
func (r *run[K, V]) Run()                     { r.promise.Run(&r.site, r.tracer) }
func (r *run[K, V]) Skip(why error)           { r.promise.Skip(&r.site, why) }
func (r *run[K, V]) Released()                {}

func (r *run[K, V]) Settled() {
	if r.lobby != nil {
		r.lobby.Close()
	}
	f := r.flight
	v, err := r.promise.Ended().Get()

	f.mu.Lock()
	r.unlist()
	delivered := r.waiters.Len() > 0
	if f.kept != nil && err == nil {
		delivered = f.kept.CompareAndSwap(nil, new(v))
	}
	r.waiters.WakeAll()
	f.mu.Unlock()

	if delivered {
		return
	}
	if err == nil && f.OnDiscard != nil {
		f.OnDiscard(v)
	}
	if err := promise.Real(r.promise.Outcome(), r.Context()).Err(); err != nil {
		report.Failure(r.Context(), r.Frame().Name(), err)
	}
}
