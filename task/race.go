package task

import (
	"context"
	"fmt"
	"time"
)

// Race runs the tasks concurrently until one of them succeeds or fails. It then cancels the others
// and waits for them to finish. An error that only repeats the cancellation of ctx does not decide
// the race. A task that is stopped by its own [Task.Timeout] or [Task.CancelOn] has failed, and
// does decide it.
//
// If the first task to finish succeeded, Race returns its value and ignores the errors of the other
// tasks. If it failed, Race returns the zero value and the errors, combined as in [Join]. To keep
// going after a failure, use [Any].
//
// The following holds for Race, [Any], [Quorum] and [Hedge] alike. A value that is not returned is
// discarded; see [Task.OnDiscard]. If any task panics, even one that has lost, the call panics with
// a [*trycontainer.PanicError]. If there are too few tasks, the error matches [ErrNoTasks].
//
// Cancellation: as for Join. A task that succeeds after ctx has been cancelled can still win.
func Race[T any](ctx context.Context, tasks ...*Task[T]) (T, error) {
	return first(ctx, "Race", rule{mode: racing, need: 1}, tasks)
}

// Any runs the tasks concurrently, and returns the value of the first task that succeeds. Before it
// returns, it cancels the other tasks and waits for them. If every task fails, Any returns the zero
// value and all the errors.
//
// A failure does not stop the other tasks. That includes an error marked with [Permanent], which
// says only that one particular call must not be repeated.
//
// Discarded values, panics and cancellation are handled as in [Race].
func Any[T any](ctx context.Context, tasks ...*Task[T]) (T, error) {
	return first(ctx, "Any", rule{mode: racing, need: 1, mayFail: len(tasks) - 1}, tasks)
}

// Quorum runs the tasks concurrently, and returns the values of the first n tasks that succeed, in
// the order in which they finished. Before it returns, it cancels the other tasks and waits for
// them.
//
// As soon as so many tasks have failed that n successes are impossible, Quorum cancels the rest,
// waits for them, and returns a nil slice and the errors. Quorum panics if n is negative.
//
// Discarded values, panics and cancellation are handled as in [Race].
func Quorum[T any](ctx context.Context, n int, tasks ...*Task[T]) ([]T, error) {
	if n < 0 {
		panic(fmt.Sprintf("task: Quorum of %d", n))
	}
	values := make([]T, 0, min(n, len(tasks)))
	err := await(ctx, "Quorum", tasks, rule{mode: racing, need: n, mayFail: len(tasks) - n}, func(i int) {
		v, _ := tasks[i].promise.Take().Get()
		values = append(values, v)
	})
	if err != nil {
		return nil, err
	}
	return values, nil
}

// Hedge is like [Any], but starts the tasks one at a time, in order. Use it to cut tail latency, by
// sending a second request only if the first is slow.
//
// The first task starts at once. The next task starts when delay has passed since the previous task
// started, or as soon as a task fails. No more tasks start after one has succeeded. If delay is
// zero or negative, all the tasks start at once, as in Any.
//
// Discarded values, panics and cancellation are handled as in [Race].
func Hedge[T any](ctx context.Context, delay time.Duration, tasks ...*Task[T]) (T, error) {
	return first(ctx, "Hedge", rule{mode: racing, need: 1, mayFail: len(tasks) - 1, delay: delay}, tasks)
}

// first returns the value of the one task that wins c.
func first[T any](ctx context.Context, call string, r rule, tasks []*Task[T]) (v T, err error) {
	err = await(ctx, call, tasks, r, func(i int) { v, _ = tasks[i].promise.Take().Get() })
	return v, err
}
