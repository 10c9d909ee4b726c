package clients_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/policy"
)

// plainLimiter hides all but the two methods of a Limiter.
type plainLimiter struct{ policy.Limiter }

func TestMaxWaitRefusesAtOnceAndTakesNoToken(t *testing.T) {
	const interval = 49 * time.Second // a rate that floating point cannot hold
	for name, wrap := range map[string]func(*rate.Limiter) policy.Limiter{
		"x/time":  func(l *rate.Limiter) policy.Limiter { return l },
		"another": func(l *rate.Limiter) policy.Limiter { return plainLimiter{l} },
	} {
		t.Run(name, func(t *testing.T) {
			for maxWait, admitted := range map[time.Duration]int{0: 2, interval - time.Millisecond: 2, 3*interval + time.Millisecond: 5} {
				testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
					limiter, start := rate.NewLimiter(rate.Every(interval), 2), time.Now()
					pace := policy.RateLimit(wrap(limiter), policy.MaxWait(maxWait))
					var calls sync.WaitGroup
					for i := range 10 {
						calls.Go(func() {
							_, err := answer(0, nil).Through(pace).Await(ctx)
							if i < admitted {
								assert.NoError(t, err)
								return
							}
							assert.ErrorIs(t, err, policy.ErrRateLimited)
							assert.ErrorIs(t, err, task.ErrRefused)
							assert.Zero(t, time.Since(start))
						})
						synctest.Wait()
					}
					calls.Wait()
					assert.InDelta(t, 0, limiter.Tokens(), 1e-6)
				})
			}
		})
	}
}

func TestAWaitOfExactlyMaxWaitIsAllowed(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		pace := policy.RateLimit(rate.NewLimiter(rate.Every(49*time.Second), 1), policy.MaxWait(49*time.Second))
		require.NoError(t, task.Join(ctx, answer(0, nil).Through(pace), answer(0, nil).Through(pace)))
	})
}

// On fake time a task can arrive at the very moment at which a token falls due, give or take a rounding error.
func TestNoTaskWaitsLongerThanMaxWait(t *testing.T) {
	const maxWait = 260 * time.Millisecond
	for seed := range uint64(20) {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			random, pace := rand.New(rand.NewPCG(seed, 0)), policy.RateLimit(rate.NewLimiter(10, 3), policy.MaxWait(maxWait))
			var calls sync.WaitGroup
			for range 2000 {
				time.Sleep(time.Duration(random.IntN(6)) * 10 * time.Millisecond)
				calls.Go(func() {
					arrived := time.Now()
					answer(0, nil).Through(pace).AwaitTry(ctx)
					assert.LessOrEqual(t, time.Since(arrived), maxWait+time.Microsecond, "seed %d", seed)
				})
			}
			calls.Wait()
		})
	}
}

// blindLimiter has no token, and does not read deadlines.
type blindLimiter struct{}

func (blindLimiter) Allow() bool                    { return false }
func (blindLimiter) Wait(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }

func TestALimiterThatCannotForeseeItsWaitIsCutOffAtMaxWait(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		start := time.Now()
		_, err := answer(0, nil).Through(policy.RateLimit(blindLimiter{}, policy.MaxWait(time.Second))).Await(ctx)
		require.ErrorIs(t, err, policy.ErrRateLimited)
		require.NotErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, time.Second, time.Since(start))
	})
}

// A pausingLimiter holds up the first task that asks how many tokens there are.
type pausingLimiter struct {
	*rate.Limiter
	paused atomic.Bool
	resume chan struct{}
}

func (l *pausingLimiter) TokensAt(at time.Time) float64 {
	tokens := l.Limiter.TokensAt(at)
	if !l.paused.Swap(true) {
		<-l.resume
	}
	return tokens
}

func TestATaskThatIsBeingRefusedKeepsNoOtherFromItsToken(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		limiter := &pausingLimiter{Limiter: rate.NewLimiter(1, 1), resume: make(chan struct{})}
		pace := policy.RateLimit(limiter, policy.MaxWait(time.Millisecond))
		require.True(t, limiter.Allow())
		go func() { assert.ErrorIs(t, answer(0, nil).Through(pace).AwaitTry(ctx).Err(), policy.ErrRateLimited) }()
		time.Sleep(time.Second)
		require.NoError(t, answer(0, nil).Through(pace).AwaitTry(ctx).Err())
		close(limiter.resume)
		synctest.Wait()
	})
}
