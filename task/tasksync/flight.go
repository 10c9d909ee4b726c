package tasksync

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/trycontainer"
)

// A Flight lets concurrent callers share one run of a function for each key, as
// x/sync's singleflight does, but with cancellation. The zero value is ready.
type Flight[K comparable, V any] struct {
	// OnDiscard, if set, gets the value of a run that every caller has left.
	OnDiscard func(V)

	// Linger is how long a run goes on after its last caller has left, so that work which is nearly
	// done is not thrown away when a client hangs up or retries. Newcomers join the run meanwhile, even
	// if its starter's deadline has passed.
	//
	// Callers that come one by one could keep a stalled run going for ever. So a run is joined in this way
	// only for a while after it first lingers: about ten times Linger, plus ten times its starter's timeout.
	//
	// Set the fields before the first call of Do.
	Linger time.Duration

	running WaitGroup // every run that has yet to end, joinable or not

	mu   sync.Mutex
	runs map[K]*run[K, V] // those that a newcomer may join

	// Both are nil in a plain Flight.
	kept     *atomic.Pointer[V]        // where a Lazy wants a success
	outcomes map[K]trycontainer.Try[V] // what a Memo remembers
}

// Do returns the result of the run for key, and starts fn as a task with the given
// name if none is in progress. It waits without the executor's turn, and on fake
// time. A panic or Goexit is raised in every caller. Nothing is remembered.
//
// The run has the values and executor of the caller that started it, and nobody's
// deadline. Once that caller's deadline has passed, newcomers start afresh, so that a call
// which stalls cannot hold its key for ever. The call may only be slow, so newcomers join the
// fresh run for at least twice as long as they did the old one. While they do, one caller in every
// ten seconds gets a run of its own. If that ends in time, the next caller starts afresh.
//
// The run's span is a child of its starter's, and the spans of the other callers link to it.
//
// A run that asks for its own key, directly or through other runs, gets ErrCycle.
//
// Cancellation: it is a safe point, and a cancelled caller leaves at once. When the
// last has left, and any Linger is over, the run is cancelled and its failure, if any, is logged. A newcomer
// starts afresh, even while that run is still unwinding.
func (f *Flight[K, V]) Do(ctx context.Context, name string, key K, fn func(context.Context) (V, error)) (v V, err error) {
	if fn == nil {
		panic(fmt.Sprintf("tasksync: Flight.Do or Lazy.Get for %q with a nil function", name))
	}
	at, err := promise.AwaitTransform(ctx, OpFlight)
	if err != nil {
		return v, err
	}
	r, w, err := f.join(sched.Site(at), name, key, fn)
	if err != nil {
		return v, err
	}
	if r == nil {
		return *f.kept.Load(), nil
	}
	err = r.await(sched.Site(at), OpFlight, w, func() { r.left(ctx) })
	r.link(ctx)
	if err != nil {
		return v, err
	}
	if f.kept != nil && r.Task.Err == nil {
		return *f.kept.Load(), nil // an earlier run may have got there first
	}
	r.Task.Deliver()
	return r.result().Raise()
}

// Forget makes the next Do for key start a new run, as after a change that the one in
// progress may have missed. Those who wait for that one still get its result.
func (f *Flight[K, V]) Forget(key K) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.runs, key)
}

// Wait waits until no run is left. That includes the runs that linger, and those that have been cancelled
// and are still unwinding. Call it once the callers have stopped, before closing what the runs use.
// It panics in one of f's own runs.
//
// Cancellation: it is a safe point, and ends only this wait.
func (f *Flight[K, V]) Wait(ctx context.Context) error {
	if from := runAt(sched.Locate(ctx)); from != nil && from.countedIn.Load() == &f.running {
		panic("tasksync: Flight.Wait or Batcher.Wait in one of its own runs, which would wait for itself")
	}
	return f.running.Wait(ctx)
}

// join returns the run for key with f.mu locked, and the caller's wait for it if the caller is a run too.
// It returns no run with an error, or if a Lazy has its value.
func (f *Flight[K, V]) join(site sched.Site, name string, key K, fn func(context.Context) (V, error)) (joined *run[K, V], _ *wait, _ error) {
	f.mu.Lock()
	defer func() {
		if joined == nil { // or key cannot be hashed
			f.mu.Unlock()
		}
	}()
	if f.kept != nil && f.kept.Load() != nil {
		return nil, nil, nil
	}
	var patience time.Duration
	waiter := runAt(site)
	switch r := f.runs[key]; {
	case r == nil:
	case r.isStaleFor(deadlineOf(site.Context(), waiter)):
		patience = 2 * r.patience // so that in the end a run has callers for as long as it needs
	case r.isDueAProbe(waiter != nil):
		probe := f.newRun(site, name, key, fn)
		w := f.start(site, probe, 0)
		probe.probed, r.nextProbe, f.runs[key] = r, time.Now().Add(probeInterval), r // newcomers still join r
		return probe, w, nil
	default:
		w, err := r.shared.awaitedBy(waiter)
		if err != nil {
			return nil, nil, err
		}
		r.lingering.stop()
		return r, w, nil
	}
	r := f.newRun(site, name, key, fn)
	return r, f.start(site, r, patience), nil
}

// start begins the new run r, which the caller at site is going to wait for. Newcomers will join it until the
// caller's deadline, or for patience if that is longer. f.mu is held.
func (f *Flight[K, V]) start(site sched.Site, r *run[K, V], patience time.Duration) *wait {
	key, waiter := r.shared.key, runAt(site)
	if deadline := deadlineOf(site.Context(), waiter); !deadline.IsZero() {
		now := time.Now()
		r.patience = max(deadline.Sub(now), patience)
		r.shared.deadline = now.Add(r.patience)
		if patience > 0 {
			r.nextProbe = now.Add(probeInterval)
		}
	}
	w, _ := r.shared.awaitedBy(waiter) // before it starts, and so closes no cycle
	f.running.Add(1)
	r.Start(site.Executor(), &r.shared.node)
	if f.runs == nil {
		f.runs = make(map[K]*run[K, V])
	}
	if key == r.shared.key { // a NaN could never be found or deleted again
		f.runs[key] = r
	}
	return w
}

// deadlineOf returns when a caller's time is up, or zero for never. A run has no deadline,
// so a call inside one goes by that of the caller that started it.
func deadlineOf(ctx context.Context, from *node) time.Time {
	deadline, ok := ctx.Deadline()
	if from != nil && !from.over.Load() && !from.deadline.IsZero() && (!ok || from.deadline.Before(deadline)) {
		return from.deadline
	}
	return deadline
}
