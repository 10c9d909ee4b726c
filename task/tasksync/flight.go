package tasksync

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/cotask/cotask/promise"
)

// A Flight lets concurrent callers share one run of a function for each key, as
// x/sync's singleflight does, but with cancellation. The zero value is ready.
type Flight[K comparable, V any] struct {
	// OnDiscard, if set, gets the value of a run that every caller has left.
	OnDiscard func(V)

	mu   sync.Mutex
	runs runTable[K, V]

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
	plain := site.Unobserved()
	r, unstarted := f.join(&site, plain, name, key, fn)
	if r == nil {
		return *f.kept.Load(), nil
	}
	watched := r.watched // nil unless the run is traced, or some caller is not plain
	if plain {
		done := r.needDone()
		if f.mu.Unlock(); unstarted {
			go r.runPlain()
		}
		select {
		case <-done:
		case <-ctx.Done():
			err = r.leave(ctx)
		}
	} else {
		_, err = r.needWatched().waiters.Wait(&site, OpFlight, &f.mu, struct{}{}, r.withdrawn, r.missed)
	}
	watched.link(ctx)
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
	if r := f.runs.find(key); r != nil {
		f.runs.remove(r)
	}
}

// join adds a caller to the run for key, and returns it with f.mu locked, or returns nil if
// a Lazy has its value. A caller is plain if it concerns no hook and no executor.
func (f *Flight[K, V]) join(site *promise.Site, plain bool, name string, key K, fn func(context.Context) (V, error)) (r *run[K, V], unstarted bool) {
	f.mu.Lock()
	defer func() {
		if r == nil { // or key cannot be hashed, or an executor has panicked
			f.mu.Unlock()
		}
	}()
	if f.kept != nil && f.kept.Load() != nil {
		return nil, false
	}
	joined := f.runs.find(key)
	if joined == nil {
		joined = &run[K, V]{flight: f, key: key}
		unstarted = joined.prepare(site, plain, name, fn)
		f.runs.add(joined)
	}
	joined.callers++
	return joined, unstarted
}
