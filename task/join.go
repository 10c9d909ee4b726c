package task

import (
	"context"

	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/trycontainer"
)

// Joinable is a *Task of any type.
type Joinable interface {
	runnable() sched.Runnable
}

func (t *Task[T]) runnable() sched.Runnable {
	if t == nil {
		return nil
	}
	return t.promise.Runnable()
}

// Join runs tasks of any types concurrently, and returns when all have ended.
// After a nil error, read their values with Value.
//
// The first failure cancels the rest. The error is then every real failure,
// earliest first, without the echoes of that cancellation, and the values of the
// tasks that succeeded are discarded. A panic is raised again as a
// *trycontainer.PanicError.
//
// Cancellation: if ctx is cancelled already, no body begins. Later, Join still
// waits. Unless a task really failed or all succeeded, it returns the first echo that
// says what was cut short, which matches the cancellation and its cause.
func Join(ctx context.Context, tasks ...Joinable) error {
	if len(tasks) == 0 {
		return nil
	}
	if err := newParty(tasks, failFast).await(ctx, "Join", promise.OpJoin); err != nil {
		return err
	}
	for _, t := range tasks {
		t.runnable().Deliver()
	}
	return nil
}

// All is Join for tasks of one type. It returns their values in input order,
// or nil with an error.
func All[T any](ctx context.Context, tasks ...*Task[T]) ([]T, error) {
	if len(tasks) > 0 {
		if err := newParty(tasks, failFast).await(ctx, "All", promise.OpJoin); err != nil {
			return nil, err
		}
	}
	values := make([]T, len(tasks))
	for i, t := range tasks {
		values[i], _ = t.take().Get()
	}
	return values, nil
}

// AllTry runs tasks concurrently and returns the result of each, in input order.
// A failure or a panic cancels nobody.
//
// Cancellation: AllTry still waits, and it is in the results of the tasks that it
// stopped.
func AllTry[T any](ctx context.Context, tasks ...*Task[T]) []trycontainer.Try[T] {
	if len(tasks) > 0 {
		_ = newParty(tasks, keepGoing).await(ctx, "AllTry", promise.OpJoin) // this mode never fails
	}
	results := make([]trycontainer.Try[T], len(tasks))
	for i, t := range tasks {
		results[i] = t.take()
	}
	return results
}
