package task

import (
	"context"

	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/trycontainer"
)

// A Joinable is a [*Task] with any type of value. It lets [Join] accept tasks of different types in
// one call.
type Joinable interface {
	core() *sched.Task
}

// Join runs the tasks concurrently, and returns when all of them have finished. The tasks may have
// different types. If Join returns nil, every task has succeeded, and you can read the values with
// [Task.Value].
//
// When a task fails, Join cancels the others and waits for them. Join then returns the errors of
// the tasks that failed, leaving out those that only report this cancellation. A single error is
// returned unchanged. Several errors are combined, earliest first, so that [errors.Is] finds each
// of them. The values of the tasks that succeeded are discarded; see [Task.OnDiscard].
//
// When a task panics, Join cancels the others, waits for them, and panics with a
// [*trycontainer.PanicError].
//
// Cancellation: if ctx is already cancelled, no body begins. If ctx is cancelled later, Join still
// waits for every task. It returns nil if they all succeeded anyway, and the errors as above if
// some failed for another reason. Otherwise its error matches the cancellation and its cause. Where
// possible, that error is the first one from a task that says what was interrupted.
func Join(ctx context.Context, tasks ...Joinable) error {
	if err := await(ctx, "Join", tasks, rule{mode: failFast}, nil); err != nil {
		return err
	}
	for _, t := range tasks {
		t.core().Deliver()
	}
	return nil
}

// All runs tasks of one type concurrently, and returns their values in the order of the arguments.
// If there is an error, the slice is nil. Failures, panics and cancellation are handled as in
// [Join].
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

// AllTry runs the tasks concurrently, and returns the result of each, in the order of the
// arguments. A task that fails or panics does not cancel the others. Its error or panic is stored
// in its [trycontainer.Try].
//
// Cancellation: AllTry still waits for every task. Each task that the cancellation stopped has the
// cancellation error as its result.
func AllTry[T any](ctx context.Context, tasks ...*Task[T]) []trycontainer.Try[T] {
	_ = await(ctx, "AllTry", tasks, rule{mode: keepGoing}, nil) // this mode never fails
	results := make([]trycontainer.Try[T], len(tasks))
	for i, t := range tasks {
		results[i] = t.promise.Take()
	}
	return results
}
