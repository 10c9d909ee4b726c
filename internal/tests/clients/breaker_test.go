package clients_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sony/gobreaker/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/policy"
	"github.com/cotask/cotask/task/tasksync"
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
		assert.Equal(t, gobreaker.Counts{Requests: 3, TotalFailures: 3, ConsecutiveFailures: 3}, b.Counts())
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

func TestWhichInterruptedCallsCountAsFailures(t *testing.T) {
	hung := func() *task.Task[time.Duration] { return answer(time.Hour, nil).Timeout(time.Minute) }
	failsLate := func() *task.Task[struct{}] {
		return task.NewVoid("call", func(ctx context.Context) error { <-ctx.Done(); return errDown })
	}
	inFlight := func(ctx context.Context, guard task.Policy) {
		_, _ = new(tasksync.Flight[int, time.Duration]).Do(ctx, "load", 0, hung().Through(guard).Await)
	}
	for name, c := range map[string]struct {
		call   func(*testing.T, context.Context, task.Policy)
		counts bool
	}{
		"the caller's deadline": {func(t *testing.T, ctx context.Context, guard task.Policy) {
			hung().Through(guard).AwaitTry(testkit.Within(ctx, t, time.Second))
		}, true},
		"a Timeout to the right": {func(_ *testing.T, ctx context.Context, guard task.Policy) {
			hung().Through(guard).Timeout(time.Second).AwaitTry(ctx)
		}, true},
		"a token's deadline": {func(t *testing.T, ctx context.Context, guard task.Policy) {
			hung().CancelOn(cancel.FromContext(testkit.Within(ctx, t, time.Second))).Through(guard).AwaitTry(ctx)
		}, true},
		"the deadline of a Flight's caller": {func(t *testing.T, ctx context.Context, guard task.Policy) {
			inFlight(testkit.Within(ctx, t, time.Second), guard)
		}, true},
		"a Flight's caller that leaves": {func(t *testing.T, ctx context.Context, guard task.Policy) {
			inFlight(testkit.CancelledAfter(ctx, t, time.Second, nil), guard)
		}, false},
		"any error after a cancellation": {func(t *testing.T, ctx context.Context, guard task.Policy) {
			failsLate().Through(guard).AwaitTry(testkit.CancelledAfter(ctx, t, time.Second, nil))
		}, false},
		"any error after a CancelOn to the left": {func(t *testing.T, ctx context.Context, guard task.Policy) {
			failsLate().CancelOn(cancel.FromContext(testkit.CancelledAfter(ctx, t, time.Second, nil))).Through(guard).AwaitTry(ctx)
		}, false},
		"the timeout of a sibling in an errgroup": {func(_ *testing.T, ctx context.Context, guard task.Policy) {
			g, ctx := errgroup.WithContext(ctx)
			g.Go(func() error { return hung().Timeout(time.Second).AwaitTry(ctx).Err() })
			g.Go(func() error { return hung().Through(guard).AwaitTry(ctx).Err() })
			_ = g.Wait()
		}, false},
		"a deadline that had passed before": {func(_ *testing.T, ctx context.Context, guard task.Policy) {
			hung().Through(guard).Timeout(0).AwaitTry(ctx)
		}, false},
		"a deadline in a bulkhead's backlog": {func(t *testing.T, ctx context.Context, guard task.Policy) {
			bulkhead := policy.NewBulkhead(1, 1)
			hung().Through(bulkhead).Detach(ctx)
			synctest.Wait()
			hung().Through(bulkhead).Through(guard).AwaitTry(testkit.Within(ctx, t, time.Second))
		}, false},
		"a deadline in an executor's queue": {func(t *testing.T, ctx context.Context, guard task.Policy) {
			serial := executor.NewSerial("busy")
			task.NewVoid("hog", func(context.Context) error { time.Sleep(time.Minute); return nil }).On(serial).Detach(ctx)
			hung().On(serial).Through(guard).AwaitTry(testkit.Within(ctx, t, time.Second))
		}, false},
		"retries that were all refused": {func(t *testing.T, ctx context.Context, guard task.Policy) {
			hung().Through(policy.RateLimit(rate.NewLimiter(1, 0))).Retry(task.RetryPolicy{MaxAttempts: task.NoLimit}).Through(guard).AwaitTry(testkit.Within(ctx, t, time.Second))
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
				testkit.Logs(t)
				b, guard := newBreaker()
				c.call(t, ctx, guard)
				time.Sleep(2 * time.Hour)
				var want gobreaker.Counts
				if c.counts {
					want = gobreaker.Counts{Requests: 1, TotalFailures: 1, ConsecutiveFailures: 1}
				}
				assert.Equal(t, want, b.Counts())
			})
		})
	}
}

func TestACancelledTrialIsTakenOverByTheNextCall(t *testing.T) {
	for _, trials := range []uint32{1, 3} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			b := gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
				MaxRequests:  trials,
				IsSuccessful: func(err error) bool { return !errors.Is(err, errDown) },
			})
			require.Error(t, trip(ctx, policy.Breaker(b)))
			time.Sleep(2 * time.Minute)
			admitted := func(ctx context.Context) (n uint32) { // each call has a policy of its own
				for _, result := range task.MapTry(ctx, "calls", 10, make([]int, 10), func(ctx context.Context, _ int) (time.Duration, error) {
					return answer(time.Minute, nil).Through(policy.Breaker(b)).Await(ctx)
				}) {
					if !errors.Is(result.Err(), gobreaker.ErrTooManyRequests) {
						n++
					}
				}
				return n
			}
			for range 5 {
				assert.Equal(t, trials, admitted(testkit.CancelledAfter(ctx, t, time.Second, nil)))
				assert.Equal(t, gobreaker.StateHalfOpen, b.State())
			}
			assert.Equal(t, trials, admitted(ctx))
			assert.Equal(t, gobreaker.StateClosed, b.State())
		})
	}
}

func TestATrialIsNotKeptOnceAnotherHasFailed(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		b := gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{MaxRequests: 3})
		guard := policy.Breaker(b)
		require.Error(t, trip(ctx, guard))
		time.Sleep(2 * time.Minute)
		task.AllTry(testkit.CancelledAfter(ctx, t, time.Second, nil), answer(time.Hour, nil).Through(guard), answer(time.Hour, nil).Through(guard))
		for range 2 {
			answer(0, errDown).Through(guard).AwaitTry(ctx)
			assert.Equal(t, gobreaker.StateOpen, b.State())
			time.Sleep(2 * time.Minute)
		}
	})
}

func TestACallFromBeforeABreakerOpenedIsNotHeardAfterwards(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		testkit.Logs(t)
		b, guard := newBreaker()
		answer(2*time.Minute, nil).Through(guard).Detach(ctx)
		answer(time.Hour, errDown).Through(guard).Detach(ctx)
		require.Error(t, trip(ctx, guard))
		time.Sleep(5 * time.Minute)
		assert.Equal(t, gobreaker.StateHalfOpen, b.State(), "an old success is no trial")

		require.NoError(t, answer(0, nil).Through(guard).AwaitTry(ctx).Err())
		time.Sleep(time.Hour)
		assert.Zero(t, b.Counts())
	})
}

func TestBreakersThatAreDroppedDuringATrialTakeBoundedMemory(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		drop := func(n int) int64 {
			for range n {
				b := gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{ReadyToTrip: func(gobreaker.Counts) bool { return true }})
				answer(0, errDown).Through(policy.Breaker(b)).AwaitTry(ctx)
				time.Sleep(2 * time.Minute)
				caller, leave := context.WithCancel(ctx) // with no t.Cleanup, which would take memory itself
				time.AfterFunc(time.Second, leave)
				answer(time.Hour, nil).Through(policy.Breaker(b)).AwaitTry(caller)
			}
			return testkit.LiveHeap()
		}
		full := drop(5000)
		assert.Less(t, drop(5000)-full, int64(1<<20))
	})
}
