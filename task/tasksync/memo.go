package tasksync

import (
	"context"
	"fmt"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/container"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/trycontainer"
)

// A Memo calls a function once for each key, and remembers the outcome, whether that is a value, an
// error or a panic. Nothing in a Memo expires, so make a new Memo for each build or each request.
// The zero value is ready to use.
type Memo[K comparable, V any] struct{ flight Flight[K, V] }

// Do returns the outcome for key. If the outcome is not known yet, Do starts fn as a task with the
// given name, or waits for the call that another caller has started. Callers share that call as
// they do in [Flight.Do], except that two calls for one key never overlap.
//
// The function may call Do for other keys. If it asks for its own key, directly or through other
// shared calls, that request fails with [ErrCycle].
//
// # Cancellation
//
// Do returns a known outcome even if ctx is cancelled. Otherwise, if ctx is already cancelled, or
// is cancelled while Do waits, Do returns the cancellation error at once, and the shared call goes
// on for the other callers.
//
// The last caller to leave is the exception. That caller cancels the shared call, waits for the
// function to return, and returns the function's result. So no call outlives its callers. The Memo
// remembers the result of such a call only if it is a success. After a failure, the next caller
// starts a new call.
func (m *Memo[K, V]) Do(ctx context.Context, name string, key K, fn func(context.Context) (V, error)) (V, error) {
	if fn == nil {
		panic(fmt.Sprintf("tasksync: Memo.Do for %q with a nil function", name))
	}
	for {
		if outcome, ok := m.recall(key); ok {
			return outcome.Raise()
		}
		if outcome, ok := m.share(ctx, name, key, fn); ok {
			return outcome.Raise()
		}
	}
}

func (m *Memo[K, V]) recall(key K) (trycontainer.Try[V], bool) {
	m.flight.mu.Lock()
	defer m.flight.mu.Unlock()
	outcome, ok := m.flight.outcomes[key]
	return outcome, ok
}

// remember reports whether key can be found again, which a NaN cannot.
func remember[K comparable, V any](outcomes map[K]V, key K, outcome V) bool {
	if !container.IsFindable(key) {
		return false
	}
	outcomes[key] = outcome
	return true
}

// share waits for a run. It reports false if the caller has to look again: the outcome has
// just become known, or the run was one that others had cancelled.
func (m *Memo[K, V]) share(ctx context.Context, name string, key K, fn func(context.Context) (V, error)) (trycontainer.Try[V], bool) {
	failed := func(err error) (trycontainer.Try[V], bool) { return trycontainer.Of(*new(V), err), true }
	at, err := promise.AwaitTransform(ctx, OpFlight)
	if err != nil {
		return failed(err)
	}
	r, w, err := m.join(sched.Site(at), name, key, fn)
	if err != nil {
		return failed(err)
	}
	if r == nil {
		return trycontainer.Try[V]{}, false
	}
	cancelledByOthers, last := r.abandoned, false
	defer w.end() // the last caller goes on waiting after await
	err = r.await(sched.Site(at), OpFlight, nil, func() { last = r.abandon(ctx) })
	if last {
		r.awaitEnd(sched.Site(at))
	}
	r.link(ctx)
	switch {
	case err != nil && !last:
		return failed(err)
	case cancelledByOthers:
		return trycontainer.Try[V]{}, false
	}
	r.Task.Deliver()
	outcome := r.result()
	if last && cancel.Is(r.Context, outcome.Err()) {
		return failed(err)
	}
	return outcome, true
}

// join returns the run for key with flight.mu locked, or no run if the outcome is known.
func (m *Memo[K, V]) join(site sched.Site, name string, key K, fn func(context.Context) (V, error)) (joined *run[K, V], w *wait, err error) {
	f, waiter := &m.flight, runAt(site)
	f.mu.Lock()
	defer func() {
		if joined == nil {
			f.mu.Unlock()
		}
	}()
	if f.outcomes == nil {
		f.outcomes = make(map[K]trycontainer.Try[V])
	}
	if _, known := f.outcomes[key]; known {
		return nil, nil, nil
	}
	r := f.runs[key]
	if r == nil {
		r = f.newRun(site, name, key, fn)
		w = f.start(site, r, 0)
	} else if w, err = r.shared.awaitedBy(waiter); err != nil {
		return nil, nil, err
	}
	return r, w, nil
}

// abandon cancels the run, and reports true, if its last caller, who has ctx, has just left.
// It stays listed, so that a newcomer waits for its end. flight.mu is held.
func (r *run[K, V]) abandon(ctx context.Context) bool {
	if r.abandoned || r.shared.over.Load() || r.callers.Len() > 0 {
		return false
	}
	r.abandoned = true
	r.shared.region.Cancel(causeOfLeaving(ctx))
	return true
}

// awaitEnd waits for an abandoned run, whether or not site is cancelled.
func (r *run[K, V]) awaitEnd(site sched.Site) {
	r.flight.mu.Lock()
	if r.shared.over.Load() {
		r.flight.mu.Unlock()
		return
	}
	_, _ = r.callers.Wait(&r.flight.mu, sched.Wait[struct{}]{Site: site, Op: string(OpFlight), Blocker: r.Task, Insist: true, Idle: true})
}
