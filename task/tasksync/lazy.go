package tasksync

import (
	"context"
	"sync"
	"sync/atomic"
)

// A Lazy is a value that is made on first use. Concurrent callers share one call of the function
// that makes the value, as the callers of a [Flight] do. The zero value is ready to use.
//
// A Lazy keeps the first successful value for good. Unlike [sync.OnceValues], it never keeps a
// failure, so the next caller tries again.
type Lazy[T any] struct {
	// OnDiscard, if set, is called with any value that is made after the Lazy already has one. Set
	// it before the first call of Get.
	//
	// A second value is possible because calls can overlap. If the caller that started a call
	// leaves or passes its deadline, the next caller may start another call, and both calls may
	// succeed.
	OnDiscard func(T)

	once   sync.Once
	value  atomic.Pointer[T]
	flight Flight[struct{}, T]
}

// Get returns the value. If the value has not been made yet, Get starts fn as a task with the given
// name, or waits for the call that another caller has started.
//
// Once the value has been made, Get returns it even if ctx is cancelled. Until then, cancellation
// works as for [Flight.Do]: a cancelled caller returns at once, and the call of fn is cancelled
// when its last caller has left.
func (l *Lazy[T]) Get(ctx context.Context, name string, fn func(context.Context) (T, error)) (T, error) {
	if v := l.value.Load(); v != nil {
		return *v, nil
	}
	l.once.Do(func() { l.flight.kept, l.flight.OnDiscard = &l.value, l.OnDiscard })
	return l.flight.Do(ctx, name, struct{}{}, fn)
}
