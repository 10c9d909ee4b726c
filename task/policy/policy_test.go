package policy_test

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/policy"
	"github.com/cotask/cotask/task/tasktest"
)

// The tests of Breaker and RateLimit are in internal/clients, with the real libraries.

var errDown = errors.New("the backend is down")

// A backend counts its calls.
type backend struct{ calls atomic.Int64 }

func (b *backend) call(d time.Duration, err error) *task.Task[int] {
	return task.New("call", func(ctx context.Context) (int, error) {
		b.calls.Add(1)
		if stopped := task.Sleep(ctx, d); stopped != nil {
			return 0, stopped
		}
		return 1, err
	})
}

func TestABudgetKeepsNestedRetriesFromMultiplying(t *testing.T) {
	const requests = 1000
	shared := policy.NewBudget(0.1, 10)
	for name, c := range map[string]struct {
		budget func() task.RetryBudget
		most   float64
	}{
		"no budget":          {func() task.RetryBudget { return nil }, 27},
		"one for all levels": {func() task.RetryBudget { return shared }, 1.01},
		"one for each level": {func() task.RetryBudget { return policy.NewBudget(0.1, 10) }, 1.03},
	} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			var dead backend
			budgets := []task.RetryBudget{c.budget(), c.budget(), c.budget()}
			var level func(n int) *task.Task[int]
			level = func(n int) *task.Task[int] {
				if n == len(budgets) {
					return dead.call(time.Millisecond, errDown)
				}
				return task.New("level", func(ctx context.Context) (int, error) { return level(n + 1).Await(ctx) }).
					Retry(task.RetryPolicy{MaxAttempts: 3, Budget: budgets[n]})
			}
			for _, result := range task.MapTry(ctx, "load", 16, make([]int, requests), func(ctx context.Context, _ int) (int, error) { return level(0).Await(ctx) }) {
				require.ErrorIs(t, result.Err(), errDown)
			}
			assert.Equal(t, c.most, float64(dead.calls.Load())/requests, name)
		})
	}
}

func TestSuccessesRefillABudgetUpToItsBurst(t *testing.T) {
	b := policy.NewBudget(0.1, 2)
	spendAll := func() (n int) {
		for b.Spend() == nil {
			n++
		}
		return n
	}
	assert.Equal(t, 2, spendAll())
	for _, c := range []struct{ successes, tokens int }{{9, 0}, {1, 1}, {1000, 2}} {
		for range c.successes {
			b.Earn()
		}
		assert.Equal(t, c.tokens, spendAll())
	}
}

func TestHedgesAndRetriesShareABudget(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var slow backend
		budget := policy.NewBudget(0.1, 1)
		for range 100 {
			_, err := policy.Hedge(ctx, budget, time.Second, slow.call(time.Minute, nil), slow.call(time.Minute, nil))
			require.NoError(t, err)
		}
		assert.EqualValues(t, 110, slow.calls.Load())

		_, err := slow.call(0, errDown).Retry(task.RetryPolicy{MaxAttempts: 9, Budget: budget}).Await(ctx)
		assert.ErrorIs(t, err, policy.ErrBudgetSpent)
		_, err = policy.Hedge(ctx, budget, time.Second, slow.call(0, errDown), slow.call(0, nil))
		assert.ErrorIs(t, err, errDown)
		assert.ErrorIs(t, err, policy.ErrBudgetSpent)

		refuse := func(context.Context, func(context.Context) error) error { return errDown }
		_, err = policy.Hedge(ctx, budget, time.Second, slow.call(0, nil).Through(refuse), slow.call(0, nil))
		assert.NoError(t, err, "a refused task has sent nothing")
	})
}

func TestABulkheadQueuesAndThenRefuses(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		var b backend
		bulkhead, start := policy.NewBulkhead(2, 3), time.Now()
		refused := 0
		for _, result := range task.MapTry(ctx, "load", 8, make([]int, 8), func(ctx context.Context, _ int) (int, error) {
			return b.call(time.Second, nil).Through(bulkhead).Await(ctx)
		}) {
			if errors.Is(result.Err(), policy.ErrBulkheadFull) && errors.Is(result.Err(), task.ErrNotStarted) {
				refused++
			}
		}
		assert.Equal(t, 3, refused)
		assert.Equal(t, 3*time.Second, time.Since(start))
	})
}

func TestPoliciesLeakNothingUnderAnyScheduleOrCancellation(t *testing.T) {
	scenario := func(t *testing.T, ctx context.Context) {
		var b backend
		bulkhead, budget := policy.NewBulkhead(1, 1), policy.NewBudget(0.1, 2)
		attempt := func(err error) *task.Task[int] {
			return b.call(time.Minute, err).Through(bulkhead).Retry(task.RetryPolicy{MaxAttempts: 2, Budget: budget})
		}
		_, _ = policy.Hedge(ctx, budget, time.Second, attempt(errDown), attempt(nil), attempt(nil))
		assert.LessOrEqual(t, b.calls.Load(), int64(3))
		_, err := task.All(context.WithoutCancel(ctx), b.call(time.Second, nil).Through(bulkhead), b.call(time.Second, nil).Through(bulkhead))
		assert.NoError(t, err)
	}
	tasktest.Explore(t, scenario, tasktest.Runs(200))
	tasktest.CancelEverywhere(t, scenario, tasktest.Runs(10))
}

func TestBadArgumentsPanicInTheNameOfTheCall(t *testing.T) {
	for name, calls := range map[string][]func(){
		"NewBulkhead": {func() { policy.NewBulkhead(0, 0) }, func() { policy.NewBulkhead(1, -2) }},
		"NewBudget":   {func() { policy.NewBudget(0, 1) }, func() { policy.NewBudget(math.NaN(), 1) }, func() { policy.NewBudget(1, 0) }, new(policy.Budget).Earn},
		"Breaker":     {func() { policy.Breaker[int](nil) }},
		"RateLimit":   {func() { policy.RateLimit(nil) }},
		"Hedge":       {func() { _, _ = policy.Hedge[int](t.Context(), nil, 0) }},
	} {
		for _, call := range calls {
			assert.Contains(t, testkit.PanicValue(testkit.Ending(func() error { call(); return nil })), name)
		}
	}
}
