package tasksync

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/trycontainer"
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
	lingering *lingering    // nil until it has gone on with no callers
	abandoned bool          // it is a Memo's, and has been cancelled
}

// shared is the part of a run that its context points into, so it holds no result.
type shared[K comparable] struct {
	node
	region  sched.Region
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
	s.vertex.Value = s
	s.countedIn.Store(&f.running)
	if _, isBatch := any(key).(batchNumber); isBatch || f.kept != nil {
		s.keyless = new(name)
	}
	s.region.OpenShared(from, &s.node)

	r, starter := &run[K, V]{flight: f, shared: s}, from.Context()
	s.callers.Store(new(func() []context.Context {
		f.mu.Lock()
		defer f.mu.Unlock()
		return append(r.callers.Contexts(), starter)
	}))
	source := callsite.Func(fn)
	if from.Tracer() != nil {
		fn = r.noteSpan(fn)
	}
	r.promise.Init(name, fn)
	r.Task, r.Context, r.Owner = sched.TaskOf(&r.promise), s.region.Context(), r
	r.Task.Code = source
	if from.Hooks() != nil {
		r.Task.NeedOptions() // so that the task can say who holds up its callers
	}
	if onDiscard := f.OnDiscard; onDiscard != nil {
		r.Task.NeedOptions().OnDiscard = []sched.Callback{func(t *sched.Task, _ error) { onDiscard(*sched.ValueOf[V](t)) }}
	}
	r.Task.Claim("Flight.Do", new(sched.Frame))
	return r
}

func (r *run[K, V]) result() trycontainer.Try[V] { return sched.ResultOf[V](r.Task) }

func (r *run[K, V]) noteSpan(fn func(context.Context) (V, error)) func(context.Context) (V, error) {
	return func(ctx context.Context) (V, error) {
		r.span.Store(new(trace.SpanContextFromContext(ctx)))
		return fn(ctx)
	}
}

// isStaleFor reports whether a caller with that deadline should start afresh. One that is
// as late as the run's starter, as when both serve one request, gains nothing by that.
func (r *run[K, V]) isStaleFor(deadline time.Time) bool {
	switch l := r.lingering; {
	case l == nil:
	case time.Until(l.joinUntil) > 0:
		return false
	case l.alarm.IsSet(): // it has no caller, and has lingered for as long as it may
		return true
	}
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
	allLeft      = cancelerr.Cause(errAllLeft)
	lastTimedOut = cancelerr.Cause(fmt.Errorf("%w: %w", errAllLeft, cancelerr.ErrCallerTimedOut))
)

// causeOfLeaving returns the cause for a run whose last caller, who has ctx, has left. It says whether that
// caller ran out of time, because a circuit breaker inside the run has to count that as a failure.
func causeOfLeaving(ctx context.Context) error {
	if cancelerr.RanOutOfTime(ctx) {
		return lastTimedOut
	}
	return allLeft
}

// await unlocks flight.mu, waits for the result, and then ends w. If the caller is cancelled first
// it calls left, under flight.mu.
func (r *run[K, V]) await(site sched.Site, op promise.Op, w *wait, left func()) error {
	defer w.end()
	_, err := r.callers.WaitOr(&r.flight.mu, sched.Wait[struct{}]{Site: site, Op: string(op), Blocker: r.Task, Idle: true}, left)
	return err
}

// left is for a caller whose ctx has ended. If that was the last caller, the run lingers or is cancelled.
// flight.mu is held.
func (r *run[K, V]) left(ctx context.Context) {
	switch {
	case r.shared.over.Load() || r.callers.Len() > 0:
	case r.flight.Linger > 0:
		r.linger(causeOfLeaving(ctx))
	default:
		r.cancel(causeOfLeaving(ctx))
	}
}

// cancel is called under flight.mu, so no newcomer can join a run that is cancelled.
func (r *run[K, V]) cancel(cause error) {
	r.unlist()
	r.shared.region.Cancel(cause)
}

func (r *run[K, V]) unlist() {
	if r.flight.runs[r.shared.key] == r {
		delete(r.flight.runs, r.shared.key)
	}
}

// Settled gives the result to the callers, or disposes of it if none is left.
func (r *run[K, V]) Settled(*sched.Job) {
	f := r.flight
	defer f.running.Done()
	v, err := r.result().Get()
	r.shared.callers.Store(nil)
	r.shared.countedIn.Store(nil)

	f.mu.Lock()
	r.unlist()
	r.lingering.stop()
	r.shared.over.Store(true)
	kept := f.kept != nil && err == nil && f.kept.CompareAndSwap(nil, new(v))
	if f.outcomes != nil && (err == nil || !r.abandoned) {
		kept = remember(f.outcomes, r.shared.key, r.result())
	}
	if r.probed != nil && r.callers.Front() != nil { // the backend answers in time again
		r.probed.unlist()
	}
	awaited := r.abandoned // its last caller stays for the result
	delivered := r.callers.UnlockAndWakeAll(&f.mu) > 0 || awaited

	if f.kept != nil && err == nil {
		delivered = kept
	}
	if kept && err == nil {
		r.Task.Deliver()
	} else if !delivered {
		r.Task.Dispose(r.Context, false)
	}
}
