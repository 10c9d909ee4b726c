package clients_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/sony/gobreaker/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/policy"
	"github.com/cotask/cotask/task/tasktest"
)

var errDown = errors.New("the backend is down")

func answer(d time.Duration, err error) *task.Task[time.Duration] {
	return task.New("call", func(ctx context.Context) (time.Duration, error) {
		if stopped := task.Sleep(ctx, d); stopped != nil {
			return 0, stopped
		}
		return d, err
	})
}

// newBreaker's opens at the sixth failure in a row, for a minute.
func newBreaker() (*gobreaker.TwoStepCircuitBreaker[struct{}], task.Policy) {
	b := gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{})
	return b, policy.Breaker(b)
}

func trip(ctx context.Context, guard task.Policy) error {
	_, err := answer(0, errDown).Through(guard).Retry(task.RetryPolicy{MaxAttempts: task.NoLimit}).Await(ctx)
	return err
}

func TestAnOpenBreakerIsNotRetriedAndAHedgeGoesOn(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		_, guard := newBreaker()
		err := trip(ctx, guard)
		for _, want := range []error{errDown, policy.ErrBreakerOpen, gobreaker.ErrOpenState} {
			assert.ErrorIs(t, err, want)
		}
		start := time.Now()
		_, err = task.Hedge(ctx, time.Hour, answer(0, nil).Through(guard), answer(time.Second, nil))
		assert.NoError(t, err)
		assert.Equal(t, time.Second, time.Since(start))
	})
}

func TestOnlyWhatABackendDidCountsForOrAgainstIt(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		b, guard := newBreaker()
		_, _ = answer(time.Hour, nil).Timeout(time.Second).Through(guard).Await(ctx)
		_ = task.NewVoid("bug", func(context.Context) error { panic("bug") }).Through(guard).AwaitTry(ctx)
		for range 20 {
			_, err := task.Hedge(ctx, time.Second, answer(time.Hour, nil).Through(guard), answer(0, nil))
			require.NoError(t, err)
			_, err = answer(0, nil).Through(policy.RateLimit(rate.NewLimiter(1, 0))).Through(guard).Await(ctx)
			require.ErrorIs(t, err, policy.ErrRateLimited)
		}
		_, err := task.New("two steps", func(ctx context.Context) (time.Duration, error) {
			_, _ = answer(time.Hour, nil).Await(ctx)
			return answer(0, nil).Await(ctx)
		}).Timeout(time.Second).Through(guard).Await(ctx)
		require.ErrorIs(t, err, task.ErrNotStarted)
		assert.Equal(t, gobreaker.Counts{Requests: 43, TotalFailures: 3, ConsecutiveFailures: 3}, b.Counts())
	})
}

func TestACancelledTrialDoesNotJamABreaker(t *testing.T) {
	tasktest.CancelEverywhere(t, func(t *testing.T, ctx context.Context) {
		b, guard := newBreaker()
		lasting := context.WithoutCancel(ctx)
		require.Error(t, trip(lasting, guard))
		require.NoError(t, task.Sleep(lasting, 2*time.Minute))
		require.Equal(t, gobreaker.StateHalfOpen, b.State())
		_, _ = task.Any(ctx, answer(time.Second, nil).Through(guard), answer(time.Second, nil).Through(guard))
		_, err := answer(0, nil).Through(guard).Await(lasting)
		assert.NoError(t, err)
	}, tasktest.Runs(5))
}

func TestARateLimitPacesCallsWithoutTheTurn(t *testing.T) {
	testkit.OnEachExecutor(t, func(t *testing.T, ctx context.Context, e executor.Executor) {
		pace, start := policy.RateLimit(rate.NewLimiter(1, 1)), time.Now()
		paced := func() *task.Task[time.Duration] { return answer(0, nil).Through(pace).On(e) }
		other := task.NewVoid("other", func(ctx context.Context) error {
			err := task.Sleep(ctx, time.Millisecond)
			assert.Equal(t, time.Millisecond, time.Since(start))
			return err
		}).On(e)
		require.NoError(t, task.Join(ctx, paced(), paced(), paced(), other))
		assert.Equal(t, 2*time.Second, time.Since(start))

		_, err := paced().Timeout(time.Millisecond).Await(ctx)
		assert.ErrorIs(t, err, policy.ErrRateLimited)
		assert.Equal(t, 2*time.Second, time.Since(start), "it does not wait into the deadline")
	})
}

func TestACancelledWaitForARateLimitIsAnEcho(t *testing.T) {
	scenario := func(t *testing.T, ctx context.Context) {
		pace := policy.RateLimit(rate.NewLimiter(1, 1))
		err := task.Join(ctx, answer(0, nil).Through(pace), answer(0, nil).Through(pace), answer(time.Millisecond, errDown))
		assert.NotErrorIs(t, err, policy.ErrRateLimited)
		assert.True(t, err == errDown || errors.Is(err, tasktest.ErrInjected), err) //nolint:errorlint // and nothing else
	}
	tasktest.Explore(t, scenario, tasktest.Runs(100))
	tasktest.CancelEverywhere(t, scenario, tasktest.Runs(5))
}
