package tasksync_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
)

func Example() {
	var mu tasksync.Mutex
	balance := 0
	_, err := task.Map(context.Background(), "deposit", task.NoLimit, []int{1, 2, 3}, func(ctx context.Context, amount int) (int, error) {
		if err := mu.Lock(ctx); err != nil {
			return 0, err
		}
		defer mu.Unlock()
		before := balance
		if err := safepoint.Yield(ctx); err != nil { // the lock is held across a wait
			return 0, err
		}
		balance = before + amount
		return balance, nil
	})
	fmt.Println(balance, err)
	// Output: 6 <nil>
}

func ExampleQueue() {
	var q tasksync.Queue[string]
	_ = q.TryPut("first")
	q.Close(errors.New("the feed broke"))
	for range 2 {
		item, err := q.Get(context.Background())
		fmt.Printf("%q %v\n", item, err)
	}
	// Output:
	// "first" <nil>
	// "" the feed broke
}

func ExampleLazy() {
	var config tasksync.Lazy[string]
	outcomes := []error{errors.New("not ready"), nil}
	load := func(context.Context) (string, error) {
		defer func() { outcomes = outcomes[1:] }()
		return "v1", outcomes[0]
	}
	for range 3 {
		_, err := config.Get(context.Background(), "load config", load)
		fmt.Println(err)
	}
	// Output:
	// not ready
	// <nil>
	// <nil>
}
