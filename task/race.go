package task

import (
	"context"
	"fmt"
	"time"

	"github.com/cotask/cotask/promise"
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
	return first(race(ctx, "Race", &contest{need: 1}, tasks))
}

// Any is Race, but goes on after a failure: it returns the first value, or every
// failure. It goes on after a Permanent error too, which is about one call alone.
func Any[T any](ctx context.Context, tasks ...*Task[T]) (T, error) {
	return first(race(ctx, "Any", &contest{need: 1, spare: len(tasks) - 1}, tasks))
}

// Quorum is Any for n values, which it returns in finishing order. It fails, and
// returns nil, as soon as n is out of reach. It panics if n is negative.
func Quorum[T any](ctx context.Context, n int, tasks ...*Task[T]) ([]T, error) {
	if n < 0 {
		panic(fmt.Sprintf("task: Quorum of %d", n))
	}
	return race(ctx, "Quorum", &contest{need: n, spare: len(tasks) - n}, tasks)
}

// Hedge is Any with the tasks started one at a time: the next begins when one
// fails, or delay after the last began. None begins after a win. With no delay it is Any.
func Hedge[T any](ctx context.Context, delay time.Duration, tasks ...*Task[T]) (T, error) {
	return first(race(ctx, "Hedge", &contest{need: 1, spare: len(tasks) - 1, delay: delay}, tasks))
}

func first[T any](values []T, err error) (v T, _ error) {
	if err != nil {
		return v, err
	}
	return values[0], nil
}

func race[T any](ctx context.Context, call string, c *contest, tasks []*Task[T]) ([]T, error) {
	c.party = newParty(tasks, failFast)
	c.party.contest = c
	if err := c.party.await(ctx, call, promise.OpRace); err != nil {
		return nil, err
	}
	values := make([]T, len(c.winners))
	for place, i := range c.winners {
		values[place], _ = tasks[i].take().Get()
	}
	return values, nil
}
