package tasksync

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/internal/cancelerr"
	"github.com/cotask/cotask/internal/errtree"
	"github.com/cotask/cotask/internal/lazyctx"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// A run is one shared call, and its own sched.Owner.
type run[K comparable, V any] struct {
	sched.Job
	flight  *Flight[K, V]
	shared  *shared[K]
	promise promise.TaskPromise[V]
	span    atomic.Pointer[trace.SpanContext] // nil unless it is traced and has begun

	// Guarded by flight.mu.
	callers   sched.WaitList[struct{}]
	patience  time.Duration // how long after its start newcomers join it, if it has a deadline
	nextProbe time.Time     // zero unless it has replaced a stale run; see isDueAProbe
	probed    *run[K, V]    // the run beside which it was started, if it is a probe
	woken     int           // by the result
	abandoned bool          // it is a Memo's, and has been cancelled
}

// shared is the part of a run that its context points into, so it holds no result.
type shared[K comparable] struct {
	node
	region  sched.Region
	site    sched.Site
	key     K
	keyless *string // the name of a Lazy's or a Batcher's, whose key says nothing; else nil
}

func (s *shared[K]) String() string {
	if s.keyless != nil {
		return *s.keyless
	}
	return errtree.Sprint(s.key)
}

func (f *Flight[K, V]) newRun(from sched.Site, name string, key K, fn func(context.Context) (V, error)) *run[K, V] {
	s := &shared[K]{key: key}
	_, isBatch := any(key).(batchNumber)
	s.vertex.Value, s.holder.Run = s, &s.node
	if f.kept != nil || isBatch {
		s.keyless = new(name)
	}
	s.region.OpenDetached(&from, &s.holder, false)
	s.site = s.region.Site()

	r := &run[K, V]{flight: f, shared: s}
	r.promise.Init(name, r.noteSpan(fn))
	if f.OnDiscard != nil {
		r.promise.Engine().OnDiscard(f.OnDiscard)
	}
	r.Task, r.Site, r.Owner = r.promise.Runnable(), &s.site, r
	r.Task.Core().ClaimOwn(new(sched.Frame))
	r.Hold(&s.holder, nil)
	r.Prepare(sched.CurrentExecutor(), false)
	return r
}

func (r *run[K, V]) noteSpan(fn func(context.Context) (V, error)) func(context.Context) (V, error) {
	if r.shared.site.Tracer() == nil {
		return fn
	}
	return func(ctx context.Context) (V, error) {
		r.span.Store(new(trace.SpanContextFromContext(ctx)))
		return fn(ctx)
	}
}

// isStaleFor reports whether a caller with that deadline should start afresh. One that is
// as late as the run's starter, as when both serve one request, gains nothing by that.
func (r *run[K, V]) isStaleFor(deadline time.Time) bool {
	own := r.shared.deadline
	return !own.IsZero() && (deadline.IsZero() || deadline.After(own)) && time.Until(own) <= 0
}

const probeInterval = 10 * time.Second

// isDueAProbe reports whether a newcomer should try a run of its own, and leave r to the others.
//
// After a long outage, newcomers would join r for minutes, though its call may never return. A probe
// finds out whether the backend answers again. r must have callers to spare, or it would be
// cancelled for lack of them. A caller that is itself a run may be a probe, and needs a fresh call.
func (r *run[K, V]) isDueAProbe(callerIsRun bool) bool {
	return !r.nextProbe.IsZero() && time.Until(r.nextProbe) <= 0 && (callerIsRun || r.callers.Len() > 1)
}

// link links a caller's span, which is in ctx, to the run's. The span of the caller that started
// the run is its parent already.
func (r *run[K, V]) link(ctx context.Context) {
	span := r.span.Load()
	if span == nil {
		return
	}
	caller, parent := trace.SpanFromContext(ctx), trace.SpanContextFromContext(r.shared.region.Context())
	if !caller.SpanContext().Equal(parent) {
		caller.AddLink(trace.Link{SpanContext: *span})
	}
}

var (
	errAllLeft   = errors.New("every caller of the shared work has left")
	allLeft      = lazyctx.Because(errAllLeft)
	lastTimedOut = lazyctx.Because(fmt.Errorf("%w: %w", errAllLeft, cancelerr.ErrCallerTimedOut))
)

// cancel is for a run whose last caller, who has ctx, has left. The cause says whether that caller
// ran out of time, because a circuit breaker inside the run has to count that as a failure.
func (r *run[K, V]) cancel(ctx context.Context) {
	if cancelerr.RanOutOfTime(ctx) {
		r.shared.region.Cancel(lastTimedOut)
	} else {
		r.shared.region.Cancel(allLeft)
	}
}

// await unlocks flight.mu, and waits for the result and for the places that w has lent.
// If the caller is cancelled first it calls left, under flight.mu.
func (r *run[K, V]) await(site sched.Site, op promise.Op, w *wait, left func()) (err error) {
	woken, ended := false, false
	defer func() {
		if woken && !ended { // an executor has panicked
			r.missed(struct{}{})
		}
	}()
	defer func() { w.end(site); ended = true }()
	_, err = r.callers.WaitWith(&r.flight.mu, sched.Wait[struct{}]{Site: site, Op: op, Blocker: r.Frame()},
		sched.Mishaps[struct{}]{Withdrawn: left, Undo: r.missed})
	woken = err == nil
	return err
}

// left is for a caller whose ctx has ended. It cancels the run if that was the last caller. It
// does so under flight.mu, so no newcomer can join a run that is cancelled.
func (r *run[K, V]) left(ctx context.Context) {
	if !r.shared.over.Load() && r.callers.Len() == 0 {
		r.unlist()
		r.cancel(ctx)
	}
}

func (r *run[K, V]) unlist() {
	if r.flight.runs[r.shared.key] == r {
		delete(r.flight.runs, r.shared.key)
	}
}

// Settled gives the result to the callers, or disposes of it if none is left.
func (r *run[K, V]) Settled(*sched.Job) {
	f := r.flight
	v, err := r.promise.Engine().Ended().Get()
	r.shared.holder.Leave()

	f.mu.Lock()
	r.unlist()
	r.shared.over.Store(true)
	kept := f.kept != nil && err == nil && f.kept.CompareAndSwap(nil, new(v))
	if f.outcomes != nil && (err == nil || !r.abandoned) {
		kept = remember(f.outcomes, r.shared.key, r.promise.Engine().Ended())
	}
	r.woken = r.callers.WakeAll()
	if r.probed != nil && r.woken > 0 { // the backend answers in time again
		r.probed.unlist()
	}
	delivered := r.woken > 0 || r.abandoned // its last caller stays for the result
	f.mu.Unlock()

	if f.kept != nil && err == nil {
		delivered = kept
	}
	if kept && err == nil {
		r.Task.Deliver()
	} else if !delivered {
		sched.Dispose(r.Context(), r.Task, false)
	}
}

// missed is for a caller that the result has woken, and whose executor keeps it from returning.
func (r *run[K, V]) missed(struct{}) {
	f := r.flight
	f.mu.Lock()
	r.woken--
	last := r.woken == 0
	f.mu.Unlock()

	kept := (f.kept != nil || f.outcomes != nil) && r.Task.Outcome().Err() == nil // or Settled has discarded it
	if last && !kept {
		sched.Dispose(r.Context(), r.Task, false)
	}
}
