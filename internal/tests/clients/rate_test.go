package clients_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/policy"
	"github.com/cotask/cotask/task/tasktest"
)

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

// arrive starts a call under each context, in order, and returns when each ended and how. Each has
// a policy of its own.
func arrive(l policy.Limiter, contexts ...context.Context) ([]time.Duration, []error) {
	start, ended, errs := time.Now(), make([]time.Duration, len(contexts)), make([]error, len(contexts))
	var calls sync.WaitGroup
	for i, ctx := range contexts {
		calls.Go(func() {
			_, errs[i] = answer(0, nil).Through(policy.RateLimit(l)).Await(ctx)
			ended[i] = time.Since(start).Round(time.Microsecond)
		})
		synctest.Wait()
	}
	calls.Wait()
	return ended, errs
}

func TestCancelledWaitersTakeNoTokens(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		contexts := []context.Context{ctx}
		for i := range 200 { // the first in the queue is cancelled first
			contexts = append(contexts, testkit.CancelledAfter(ctx, t, time.Duration(1+i)*time.Millisecond, nil))
			if i%100 == 99 {
				contexts = append(contexts, ctx)
			}
		}
		ended, errs := arrive(rate.NewLimiter(1, 1), contexts...)
		assert.NoError(t, errors.Join(errs[0], errs[101], errs[202]))
		assert.Equal(t, []time.Duration{0, time.Second, 2 * time.Second}, []time.Duration{ended[0], ended[101], ended[202]})
	})
}

func TestAWaiterDoesNotHoldUpTheOthersOnceTheRateIsRaised(t *testing.T) {
	for _, low := range []rate.Limit{0, rate.Every(time.Hour)} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			l := rate.NewLimiter(low, 1)
			var early sync.WaitGroup
			early.Go(func() { arrive(l, ctx, ctx, ctx) })
			time.Sleep(time.Second)
			l.SetLimit(1000)
			ended, errs := arrive(l, ctx)
			assert.NoError(t, errs[0])
			assert.Less(t, ended[0], 10*time.Millisecond)
			early.Wait()
		})
	}
}

func TestAWaiterWhoseTokenWouldComeTooLateIsRefusedAtOnceBehindOthers(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		brief := testkit.Within(ctx, t, 2500*time.Millisecond)
		ended, errs := arrive(rate.NewLimiter(1, 1), brief, brief, brief, brief, ctx)
		assert.Equal(t, []time.Duration{0, time.Second, 2 * time.Second, 0, 3 * time.Second}, ended)
		assert.ErrorIs(t, errs[3], policy.ErrRateLimited)
	})
}

// A drowsyLimiter wakes a millisecond late, as a real timer may.
type drowsyLimiter struct{ *rate.Limiter }

func (l drowsyLimiter) Wait(ctx context.Context) error {
	defer time.Sleep(time.Millisecond)
	return l.Limiter.Wait(ctx)
}

func TestAQueueKeepsThePaceWhenTimersAreLate(t *testing.T) {
	for _, burst := range []int{1, 3, 50} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			const calls, interval = 1000, 100 * time.Microsecond
			contexts := make([]context.Context, calls)
			for i := range contexts {
				contexts[i] = ctx
			}
			ended, errs := arrive(drowsyLimiter{rate.NewLimiter(rate.Every(interval), burst)}, contexts...)
			require.NoError(t, errors.Join(errs...))
			for i, at := range ended {
				require.GreaterOrEqual(t, at, time.Duration(i+1-burst)*interval, "call %d is early", i)
			}
			assert.Less(t, ended[calls-1], calls*interval*11/10, "burst %d", burst)
		})
	}
}
