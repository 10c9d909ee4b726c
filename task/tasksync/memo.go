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

// A Memo runs a function once for each key, and remembers the outcome for as long as the Memo
// lives: a value, an error or a panic. It suits one build or one request. The zero value is ready.
type Memo[K comparable, V any] struct{ flight Flight[K, V] }

// Do returns the outcome for key, and starts fn as a task with the given name if nobody has.
// Callers share a run as they do in a Flight, and one that asks for its own key, directly or
// through other runs, gets ErrCycle. Two runs for a key never overlap.
//
// Cancellation: an outcome that is known can always be read. Otherwise it is a safe point, and
// a cancelled caller leaves at once, except for the last: that one cancels the run, waits for it,
// and returns its result. Unless that is a success it is forgotten, and the next caller starts afresh.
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
