package policy_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/policy"
)

func ExampleBudget() {
	retry := task.RetryPolicy{MaxAttempts: 3, InitialDelay: time.Nanosecond, Budget: policy.NewBudget(0.1, 10)}
	calls := 0
	for range 100 {
		_, _ = task.NewVoid("ask", func(context.Context) error {
			calls++
			return errors.New("down")
		}).Retry(retry).Await(context.Background())
	}
	fmt.Println(calls, "calls for 100 requests")
	// Output: 110 calls for 100 requests
}
