package tasksync

import (
	"context"
	"sync"
	"sync/atomic"
)

// A Lazy is a value that is made when first asked for. Callers share a run as they do
// in a Flight. A success is kept for good, and a failure never is, so the next caller
// tries again. The zero value is ready.
type Lazy[T any] struct {
	// OnDiscard, if set, gets a second value. There can be one if a run succeeds after
	// its starter has left or run out of time, and so does the next.
	OnDiscard func(T)

	once   sync.Once
	value  atomic.Pointer[T]
	flight Flight[struct{}, T]
}

// Get returns the value, and makes it with fn, as a task with the given name, if
// nobody has. It waits without the executor's turn, and on fake time.
//
// Cancellation: as for Flight.Do. A value that has been made can always be read.
func (l *Lazy[T]) Get(ctx context.Context, name string, fn func(context.Context) (T, error)) (T, error) {
	if v := l.value.Load(); v != nil {
		return *v, nil
	}
	l.once.Do(func() { l.flight.kept, l.flight.OnDiscard = &l.value, l.OnDiscard })
	return l.flight.Do(ctx, name, struct{}{}, fn)
}
