package tasktest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
	"github.com/cotask/cotask/task/tasktest"
)

// chargedTwice has a timeout between the charge and its answer.
func chargedTwice(t *testing.T, ctx context.Context) {
	charges := 0
	_, _ = void("charge", func(ctx context.Context) error { charges++; return safepoint.Check(ctx) }).
		Timeout(time.Second).Retry(task.RetryPolicy{MaxAttempts: 2}).Await(ctx)
	assert.Equal(t, 1, charges)
}

func TestOnlyTimeOutEverywhereLetsATimerOvertake(t *testing.T) {
	tasktest.Explore(t, chargedTwice, tasktest.Runs(10))
	tasktest.CancelEverywhere(t, func(t *testing.T, ctx context.Context) { chargedTwice(t, context.WithoutCancel(ctx)) })
}

// outcomes returns what the runs of TimeOutEverywhere come to, in order.
func outcomes(t *testing.T, fn func(context.Context) string, opts ...tasktest.Option) (seen []string) {
	tasktest.TimeOutEverywhere(t, func(_ *testing.T, ctx context.Context) { seen = append(seen, fn(ctx)) }, opts...)
	return seen
}

func TestEachPendingTimeoutFiresAtEachPoint(t *testing.T) {
	assert.Equal(t, []string{"t t t 0s false", "t t 1s true", "t t 1m0s true", "t t t 1s true", "t t t 1m0s true"}, outcomes(t, func(ctx context.Context) string {
		var order testkit.Journal
		start := time.Now()
		_, err := steps("t", 2, &order).Timeout(time.Second).Timeout(time.Minute).Await(ctx)
		_ = safepoint.Check(ctx) // where none is pending
		return fmt.Sprint(&order, " ", time.Since(start), " ", errors.Is(err, context.DeadlineExceeded))
	}))
}

func TestAContextsOwnDeadlineFiresToo(t *testing.T) {
	assert.Subset(t, outcomes(t, func(ctx context.Context) string {
		ctx, stop := context.WithTimeout(ctx, time.Second)
		defer stop()
		return fmt.Sprint(safepoint.Check(ctx))
	}), []string{"<nil>", "context deadline exceeded"})
}

func TestAHedgeOvertakesItsFirstAttempt(t *testing.T) {
	hedge := func(ctx context.Context) string {
		var order testkit.Journal
		_, _ = task.Hedge(ctx, time.Second, steps("a", 1, &order), steps("b", 1, &order))
		return order.String()
	}
	assert.Subset(t, outcomes(t, hedge, tasktest.Runs(1)), []string{"a a", "a b b a"})
	assert.Contains(t, outcomes(t, hedge, tasktest.Exhaustive(2)), "a b a b")
}

func TestABatchGoesBeforeItIsFull(t *testing.T) {
	assert.Subset(t, outcomes(t, func(ctx context.Context) string {
		var sizes testkit.Journal
		b := tasksync.NewBatcher("batch", 2, time.Second, func(_ context.Context, keys []int) (map[int]int, error) {
			sizes.Add(fmt.Sprint(len(keys)))
			return nil, nil
		})
		task.MapTry(ctx, "get", 2, []int{1, 2}, b.Get)
		return sizes.String()
	}), []string{"2", "1 1"})
}
