package task_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/cotask/cotask/task"
)

// Join runs tasks of different types. When it returns nil, each task has a value.
func ExampleJoin() {
	user := task.New("load user", func(context.Context) (string, error) { return "ada", nil })
	orders := task.New("count orders", func(context.Context) (int, error) { return 3, nil })

	if err := task.Join(context.Background(), user, orders); err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(user.Value(), orders.Value())
	// Output: ada 3
}

// The first failure cancels the slow task. Join waits for that task, and leaves its
// "context canceled" out of the error.
func ExampleJoin_failure() {
	user := task.New("load user", func(context.Context) (string, error) {
		return "", errors.New("no such user")
	})
	orders := task.New("count orders", func(ctx context.Context) (int, error) {
		<-ctx.Done() // a slow query
		fmt.Println("the query has stopped")
		return 0, ctx.Err()
	})

	fmt.Println(task.Join(context.Background(), user, orders))
	// Output:
	// the query has stopped
	// no such user
}

// All returns the values in the order of its arguments, whichever task finishes first.
func ExampleAll() {
	count := func(shard string, rows int) *task.Task[int] {
		return task.New("count "+shard, func(context.Context) (int, error) { return rows, nil })
	}

	counts, err := task.All(context.Background(), count("eu", 12), count("us", 30))
	fmt.Println(counts, err)
	// Output: [12 30] <nil>
}

// A health check wants to hear from every backend, even if one of them is down.
func ExampleAllTry() {
	database := task.New("check database", func(context.Context) (string, error) {
		return "", errors.New("connection refused")
	})
	cache := task.New("check cache", func(context.Context) (string, error) { return "cache is up", nil })

	for _, result := range task.AllTry(context.Background(), database, cache) {
		status, err := result.Get()
		if err != nil {
			fmt.Println("error:", err)
			continue
		}
		fmt.Println(status)
	}
	// Output:
	// error: connection refused
	// cache is up
}

// At most two calls are in flight at once, and the values are in the order of the input.
func ExampleMap() {
	parse := func(_ context.Context, text string) (int, error) { return strconv.Atoi(text) }

	numbers, err := task.Map(context.Background(), "parse", 2, []string{"1", "2", "3"}, parse)
	fmt.Println(numbers, err)
	// Output: [1 2 3] <nil>
}

// One bad element does not stop the others.
func ExampleMapTry() {
	lines := []string{"1", "two", "3"}
	parse := func(_ context.Context, text string) (int, error) { return strconv.Atoi(text) }

	for i, result := range task.MapTry(context.Background(), "parse", 2, lines, parse) {
		n, err := result.Get()
		if err != nil {
			fmt.Printf("skipping %q\n", lines[i])
			continue
		}
		fmt.Println(n)
	}
	// Output:
	// 1
	// skipping "two"
	// 3
}

// Race returns the first answer, after it has cancelled the other task and waited for it.
func ExampleRace() {
	ask := func(mirror string, latency time.Duration) *task.Task[string] {
		return task.New("ask "+mirror, func(ctx context.Context) (string, error) {
			return "answer from " + mirror, task.Sleep(ctx, latency)
		})
	}

	fmt.Println(task.Race(context.Background(), ask("far", time.Hour), ask("near", 0)))
	// Output: answer from near <nil>
}

// Unlike Race, Any goes on after a failure, until some task succeeds.
func ExampleAny() {
	primary := task.New("ask primary", func(context.Context) (string, error) {
		return "", errors.New("connection refused")
	})
	replica := task.New("ask replica", func(context.Context) (string, error) {
		return "answer from replica", nil
	})

	fmt.Println(task.Any(context.Background(), primary, replica))
	// Output: answer from replica <nil>
}

// A write is complete when two of the three replicas have it. Quorum cancels the slow replica.
func ExampleQuorum() {
	write := func(replica string, latency time.Duration) *task.Task[string] {
		return task.New("write to "+replica, func(ctx context.Context) (string, error) {
			return replica, task.Sleep(ctx, latency)
		})
	}

	acks, err := task.Quorum(context.Background(), 2, write("a", 0), write("b", time.Hour), write("c", 0))
	fmt.Println(len(acks), err)
	// Output: 2 <nil>
}

// The primary has not answered after a millisecond, so Hedge asks the replica too.
func ExampleHedge() {
	ask := func(server string, latency time.Duration) *task.Task[string] {
		return task.New("ask "+server, func(ctx context.Context) (string, error) {
			return "answer from " + server, task.Sleep(ctx, latency)
		})
	}

	fmt.Println(task.Hedge(context.Background(), time.Millisecond, ask("primary", time.Hour), ask("replica", 0)))
	// Output: answer from replica <nil>
}
