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

// A Flight lets concurrent callers that ask for the same key share one call of a function. It does
// what golang.org/x/sync/singleflight does, and also handles cancellation: a caller can leave
// without disturbing the others, and the shared call is cancelled when nobody wants its result any
// more.
//
// The zero value is ready to use. Set any fields before the first call of [Flight.Do].
type Flight[K comparable, V any] struct {
	// OnDiscard, if set, is called with the value of a shared call that succeeded after all its
	// callers had left. Use it to close a value that nobody is going to receive.
	OnDiscard func(V)

	// Linger is how long a shared call goes on after its last caller has left. It keeps work that
	// is nearly done from being thrown away when a client hangs up or retries. Zero means that the
	// call is cancelled at once.
	//
	// New callers join a lingering call, even if the deadline of the caller that started it has
	// passed. Callers that arrive one after another could then keep a stalled call alive for ever,
	// so they join it in this way only for a limited time after it first lingers. The limit is
	// about ten times Linger plus ten times the timeout of the caller that started the call.
	Linger time.Duration

	running WaitGroup // every run that has yet to end, joinable or not

	mu   sync.Mutex
	runs map[K]*run[K, V] // those that a newcomer may join

	// Both are nil in a plain Flight.
	kept     *atomic.Pointer[V]        // where a Lazy wants a success
	outcomes map[K]trycontainer.Try[V] // what a Memo remembers
}

// Do returns the result of the shared call for key. If no call for key is in progress, Do starts fn
// as a task with the given name. Otherwise Do waits for the call in progress, and does not use fn.
// If the function panics or calls [runtime.Goexit], every caller does the same. The result is not
// remembered after the call has returned.
//
// The shared call has the context values and the executor of the caller that started it, but not
// the deadline of any caller. Its span is a child of the span of the caller that started it, and
// the spans of the other callers link to it.
//
// If fn asks for its own key, directly or through other shared calls, that request fails with
// [ErrCycle] instead of deadlocking.
//
// # Cancellation
//
// If ctx is already cancelled, or is cancelled while Do waits, Do returns the cancellation error at
// once. The shared call goes on for the other callers. When the last caller has left and the Linger
// time is over, the shared call is cancelled. If the call then fails for a reason other than that
// cancellation, the failure is logged.
//
// Do does not wait for the cancelled function to return; [Flight.Wait] does. The next caller starts
// a new call straight away, so two calls for one key can briefly overlap.
//
// # Stalled calls
//
// A call that stalls cannot block its key for ever. Once the deadline of the caller that started a
// call has passed, the next caller starts a new call. The callers that are already waiting stay
// with the old call.
//
// The backend may be slow rather than stalled, so the new call accepts new callers for at least
// twice as long as the old call did. During that time, one caller every ten seconds gets a separate
// call, to test whether the backend has recovered. If the separate call returns before its caller
// leaves, the next caller starts a new call too.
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

// Forget makes the next Do for key start a new call instead of joining the call in progress. Use it
// after changing the data that the call in progress may already have read. The callers that are
// already waiting still get the result of the old call.
func (f *Flight[K, V]) Forget(key K) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.runs, key)
}

// Wait waits until none of f's shared calls is running. That includes calls that are lingering, and
// calls that have been cancelled but have not returned yet. Call Wait at shutdown, after the
// callers of Do have stopped and before you close anything that the shared calls use. Wait panics
// if it is called from one of f's own shared calls.
//
// If ctx is already cancelled, or is cancelled while Wait waits, Wait returns the cancellation
// error. The shared calls are not cancelled, and may still be running.
func (f *Flight[K, V]) Wait(ctx context.Context) error {
	if from := runAt(sched.Locate(ctx)); from != nil && from.countedIn.Load() == &f.running {
		panic("tasksync: Flight.Wait or Batcher.Wait in one of its own shared calls, which would wait for itself")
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
