package task

import (
	"context"
	"fmt"
	"time"
)

// Race runs tasks concurrently until one returns a value or really fails. Then it
// cancels the rest, waits for them, and returns that value or the real failures.
//
// In all the racing forms, the losers' values are discarded and, after a win,
// their errors are dropped. A panic is raised again, even a loser's. With too few
// tasks the error matches ErrNoTasks.
//
// Cancellation: as for Join. A value that comes after it still wins.
func Race[T any](ctx context.Context, tasks ...*Task[T]) (T, error) {
	return first(ctx, "Race", rule{mode: racing, need: 1}, tasks)
}

// Any is Race, but goes on after a failure: it returns the first value, or every
// failure. It goes on after a Permanent error too, which is about one call alone.
func Any[T any](ctx context.Context, tasks ...*Task[T]) (T, error) {
	return first(ctx, "Any", rule{mode: racing, need: 1, mayFail: len(tasks) - 1}, tasks)
}

// Quorum is Any for n values, which it returns in finishing order. It fails, and
// returns nil, as soon as n is out of reach. It panics if n is negative.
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

// Hedge is Any with the tasks started one at a time: the next begins when one
// fails, or delay after the last began. None begins after a win. With no delay it is Any.
func Hedge[T any](ctx context.Context, delay time.Duration, tasks ...*Task[T]) (T, error) {
	return first(ctx, "Hedge", rule{mode: racing, need: 1, mayFail: len(tasks) - 1, delay: delay}, tasks)
}

// first returns the value of the one task that wins c.
func first[T any](ctx context.Context, call string, r rule, tasks []*Task[T]) (v T, err error) {
	err = await(ctx, call, tasks, r, func(i int) { v, _ = tasks[i].promise.Take().Get() })
	return v, err
}
