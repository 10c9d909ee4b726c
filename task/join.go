package task

import (
	"context"

	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/trycontainer"
)

// Joinable is a *Task of any type.
type Joinable interface {
	core() *sched.Task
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
	if err := await(ctx, "Join", tasks, rule{mode: failFast}, nil); err != nil {
		return err
	}
	for _, t := range tasks {
		t.core().Deliver()
	}
	return nil
}

// All is Join for tasks of one type. It returns their values in input order,
// or nil with an error.
func All[T any](ctx context.Context, tasks ...*Task[T]) ([]T, error) {
	if err := await(ctx, "All", tasks, rule{mode: failFast}, nil); err != nil {
		return nil, err
	}
	values := make([]T, len(tasks))
	for i, t := range tasks {
		values[i], _ = t.promise.Take().Get()
	}
	return values, nil
}

// AllTry runs tasks concurrently and returns the result of each, in input order.
// A failure or a panic cancels nobody.
//
// Cancellation: AllTry still waits, and it is in the results of the tasks that it
// stopped.
func AllTry[T any](ctx context.Context, tasks ...*Task[T]) []trycontainer.Try[T] {
	_ = await(ctx, "AllTry", tasks, rule{mode: keepGoing}, nil) // this mode never fails
	results := make([]trycontainer.Try[T], len(tasks))
	for i, t := range tasks {
		results[i] = t.promise.Take()
	}
	return results
}
