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

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/policy"
	"github.com/cotask/cotask/task/tasktest"
)

// The tests of Breaker and RateLimit are in internal/tests/clients, with the real libraries.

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

func TestABulkheadCountsACallUntilItsKeepsAreReleased(t *testing.T) {
	keep := func(ctx context.Context) (func(), error) { return task.Keep(ctx), nil }
	for name, open := range map[string]func() *task.Task[func()]{
		"plain":           func() *task.Task[func()] { return task.New("open", keep) },
		"under a Timeout": func() *task.Task[func()] { return task.New("open", keep).Timeout(time.Hour) },
		"abandonable":     func() *task.Task[func()] { return task.New("open", keep).Abandon() },
		"by two children": func() *task.Task[func()] {
			return task.New("open", func(ctx context.Context) (func(), error) {
				both, err := task.All(ctx, task.New("a", keep), task.New("b", keep))
				time.AfterFunc(time.Second, both[0])
				return both[1], err
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
				bulkhead, start := policy.NewBulkhead(1, 1), time.Now()
				release, err := open().Through(bulkhead).Timeout(time.Hour).Await(ctx)
				require.NoError(t, err)
				time.AfterFunc(time.Minute, func() { release(); release() })

				results := task.AllTry(ctx, new(backend).call(0, nil).Through(bulkhead), new(backend).call(0, nil).Through(bulkhead))
				assert.ErrorIs(t, errors.Join(results[0].Err(), results[1].Err()), policy.ErrBulkheadFull)
				assert.Equal(t, time.Minute, time.Since(start), "the other waited in the backlog")
			})
		})
	}
}

func TestABulkheadIsLeftByAKeptValueThatIsNotDelivered(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		bulkhead := policy.NewBulkhead(1, 0)
		keeping := func(err error) *task.Task[int] {
			return task.New("open", func(ctx context.Context) (int, error) { task.Keep(ctx); return 0, err }).Through(bulkhead)
		}
		_, err := keeping(errDown).Retry(task.RetryPolicy{MaxAttempts: 3}).Await(ctx)
		assert.Same(t, errDown, err)
		_, err = task.All(ctx, keeping(nil), new(backend).call(time.Second, errDown))
		assert.Same(t, errDown, err)
		_, err = new(backend).call(0, nil).Through(bulkhead).Await(ctx)
		assert.NoError(t, err)
	})
}

func TestAnErrorAfterACancellationCostsNoToken(t *testing.T) {
	for _, byToken := range []bool{false, true} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			budget := policy.NewBudget(0.1, 1)
			late := func(run func(ctx context.Context, attempt func() *task.Task[struct{}])) {
				caller, leave := context.WithCancel(ctx)
				time.AfterFunc(time.Second, leave)
				under := map[bool]context.Context{false: caller, true: ctx}[byToken]
				run(under, func() *task.Task[struct{}] {
					return task.NewVoid("call", func(ctx context.Context) error { <-ctx.Done(); return errDown }).CancelOn(cancel.FromContext(caller))
				})
			}
			late(func(ctx context.Context, attempt func() *task.Task[struct{}]) {
				attempt().Retry(task.RetryPolicy{MaxAttempts: 3, Budget: budget}).AwaitTry(ctx)
			})
			late(func(ctx context.Context, attempt func() *task.Task[struct{}]) {
				_, _ = policy.Hedge(ctx, budget, time.Hour, attempt(), attempt(), attempt())
			})
			assert.NoError(t, budget.Spend())
		})
	}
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
		"MaxWait":     {func() { policy.MaxWait(-1) }},
		"PerKey":      {func() { policy.PerKey[int](1, nil) }, func() { policy.PerKey(0, func(int) task.Policy { return nil }) }, func() { new(policy.Keyed[int]).For(0) }},
		"For":         {func() { bulkheads[float64](nil).For(math.NaN()) }},
		"Hedge":       {func() { _, _ = policy.Hedge[int](t.Context(), nil, 0) }},
	} {
		for _, call := range calls {
			assert.Contains(t, testkit.PanicValue(testkit.Ending(func() error { call(); return nil })), name)
		}
	}
}
