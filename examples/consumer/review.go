package main

import (
	"context"
	"time"

	"github.com/cotask/cotask/task"
)

// review stands in for a call to a fraud service. Such a service judges a payment by the account's
// earlier ones, which is why the pipeline uses MapByKey and not Map.
func review(ctx context.Context, e entry) (suspect bool, err error) {
	if err := task.Sleep(ctx, 10*time.Millisecond); err != nil {
		return false, err
	}
	return e.cents > 9_900, nil
}
