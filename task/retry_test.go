package task_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/trycontainer"
)

// attempts is a task that returns the given errors in turn, and then 7.
// It notes the time before each attempt after the first.
func attempts(gaps *[]time.Duration, errs ...error) intTask {
	var last time.Time
	return task.New("flaky", func(context.Context) (int, error) {
		if !last.IsZero() {
			*gaps = append(*gaps, time.Since(last))
		}
		last = time.Now()
		if len(*gaps) < len(errs) {
			return 0, errs[len(*gaps)]
		}
		return 7, nil
	})
}

func TestRetryCountsTheFirstAttemptAndReturnsTheLast(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var gaps []time.Duration
		v, err := attempts(&gaps, errBoom, errOther).Retry(task.RetryPolicy{MaxAttempts: 3}).Await(ctx)
		require.NoError(t, err)
		assert.Equal(t, 7, v)

		gaps = nil
		assert.Same(t, errOther, errOf(attempts(&gaps, errBoom, errOther).Retry(task.RetryPolicy{MaxAttempts: 2}).Await(ctx)))
		assert.Len(t, gaps, 1)
	})
}

func TestTheDelayDoublesUpToTheCapAndIsThenJittered(t *testing.T) {
	for _, c := range []struct {
		policy         task.RetryPolicy
		initial, limit time.Duration
	}{
		{task.RetryPolicy{MaxAttempts: 200}, 100 * time.Millisecond, 30 * time.Second},
		{task.RetryPolicy{MaxAttempts: 200, InitialDelay: time.Second, MaxDelay: 5 * time.Second}, time.Second, 5 * time.Second},
	} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			var gaps []time.Duration
			require.Error(t, errOf(attempts(&gaps, slices.Repeat([]error{errBoom}, 200)...).Retry(c.policy).Await(ctx)))
			require.Len(t, gaps, 199)
			full := c.initial
			for _, gap := range gaps {
				require.True(t, full/2 <= gap && gap <= full, "%v is not in the upper half of %v", gap, full)
				full = min(2*full, c.limit)
			}
			assert.Less(t, slices.Min(gaps[100:]), c.limit*3/4, "still spread out at the cap")
		})
	}
}

type busyError time.Duration

func (busyError) Error() string               { return "busy" }
func (e busyError) RetryAfter() time.Duration { return time.Duration(e) }

func TestRetryAfterIsAMinimumWithJitterOnTop(t *testing.T) {
	for name, c := range map[string]struct {
		err         error
		least, most time.Duration
	}{
		"longer than the backoff": {fmt.Errorf("get: %w", busyError(8*time.Second)), 8 * time.Second, 10 * time.Second},
		"exactly MaxDelay":        {busyError(20 * time.Second), 20 * time.Second, 25 * time.Second},
		"the longest of several":  {errors.Join(busyError(1), busyError(8*time.Second)), 8 * time.Second, 10 * time.Second},
		"shorter":                 {busyError(time.Millisecond), time.Second / 2, time.Second},
		"zero":                    {busyError(0), time.Second / 2, time.Second},
		"negative":                {busyError(-time.Hour), time.Second / 2, time.Second},
	} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			var all []time.Duration
			for range 50 {
				var gaps []time.Duration
				require.NoError(t, errOf(attempts(&gaps, c.err).Retry(task.RetryPolicy{MaxAttempts: 2, InitialDelay: time.Second, MaxDelay: 20 * time.Second}).Await(ctx)))
				all = append(all, gaps...)
			}
			assert.GreaterOrEqual(t, slices.Min(all), c.least, name)
			assert.LessOrEqual(t, slices.Max(all), c.most, name)
			assert.Greater(t, slices.Max(all)-slices.Min(all), (c.most-c.least)/2, name)
		})
	}
}

func TestAHintBeyondMaxDelayEndsTheRetriesAtOnce(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		elapsed := stopwatch()
		for _, hint := range []busyError{busyError(30*time.Second + 1), math.MaxInt64} {
			assert.Equal(t, hint, errOf(after(0, 0, hint).Retry(task.RetryPolicy{MaxAttempts: 9}).Await(ctx)))
		}
		assert.Zero(t, elapsed())
	})
}

func TestRetryDoesNotSleepForAnAttemptThatCannotBegin(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		elapsed, slow := stopwatch(), task.RetryPolicy{MaxAttempts: 9, InitialDelay: 10 * time.Second}
		soon, stop := context.WithTimeout(ctx, time.Second)
		defer stop()
		for _, err := range []error{
			errOf(after(0, 0, errBoom).Retry(slow).Timeout(time.Second).Await(ctx)),
			errOf(after(0, 0, errBoom).Retry(slow).Await(soon)),
			errOf(after(0, 0, errBoom).CancelOn(cancel.FromContext(soon)).Retry(slow).Await(ctx)),
			task.Join(soon, after(0, 0, errors.Join(errBoom, busyError(time.Hour))).Retry(task.RetryPolicy{MaxAttempts: 9})),
		} {
			assert.ErrorIs(t, err, errBoom)
			assert.ErrorIs(t, err, context.DeadlineExceeded)
		}
		assert.Equal(t, trycontainer.Of(7, nil), after(0, 0, errBoom).Retry(slow).OrElse(func(error) (int, error) { return 7, nil }).AwaitTry(soon))
		assert.Zero(t, elapsed())
	})
}

func TestATokenToTheLeftEndsTheRetries(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		for _, attempt := range []time.Duration{0, 600 * time.Millisecond} {
			elapsed, token := stopwatch(), cancel.FromContext(cancelledAfter(ctx, t, time.Second))
			_, err := after(attempt, 0, errBoom).CancelOn(token).Retry(task.RetryPolicy{MaxAttempts: 99}).Await(ctx)
			assert.ErrorIs(t, err, errBoom)
			assertCancelled(t, err)
			assert.Equal(t, time.Second, elapsed())
		}
	})
}

func TestABodyThatSucceededIsNeverRunAgain(t *testing.T) {
	type body = func(context.Context) error
	thrice := task.RetryPolicy{MaxAttempts: 3}
	shapes := map[string]func(context.Context, body) error{
		"its own Retry": func(ctx context.Context, pay body) error {
			return errOf(task.NewVoid("pay", pay).Retry(thrice).Await(ctx))
		},
		"under other modifiers": func(ctx context.Context, pay body) error {
			return errOf(task.NewVoid("pay", pay).Abandon().Timeout(time.Hour).
				OrElse(func(error) (struct{}, error) { return struct{}{}, errBoom }).Retry(thrice).Await(ctx))
		},
		"the body of Scoped": func(ctx context.Context, pay body) error {
			return errOf(task.NewVoid("outer", func(ctx context.Context) error {
				return task.Scoped(ctx, func(ctx context.Context, _ *task.Scope) error { return pay(ctx) })
			}).Retry(thrice).Await(ctx))
		},
	}
	for name, derive := range derivers {
		shapes["an ancestor's Retry, through "+name] = func(ctx context.Context, pay body) error {
			return errOf(task.NewVoid("outer", func(ctx context.Context) error { return derive(ctx, pay) }).Retry(thrice).Await(ctx))
		}
	}
	for name, run := range shapes {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			commits := 0
			assert.ErrorIs(t, run(ctx, func(ctx context.Context) error {
				task.Defer(ctx, time.Second, sleeping(0, errBoom))
				commits++
				return nil
			}), errBoom, name)
			assert.Equal(t, 1, commits, name)
		})
	}
}

func TestWhatIsNotRetried(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var gaps []time.Duration
		policy := task.RetryPolicy{MaxAttempts: 9, RetryIf: func(err error) bool { return err != errOther }}
		assert.Same(t, errOther, errOf(attempts(&gaps, errOther).Retry(policy).Await(ctx)))

		err := errOf(attempts(&gaps, fmt.Errorf("get: %w", task.Permanent(errBoom))).Retry(policy).Retry(policy).Await(ctx))
		assert.ErrorIs(t, err, errBoom)
		assert.EqualError(t, err, "get: boom")
		assert.Empty(t, gaps)
		assert.NoError(t, task.Permanent(nil))
		assert.True(t, task.IsPermanent(err))
		assert.False(t, task.IsPermanent(errBoom) || task.IsPermanent(nil))

		elapsed := stopwatch()
		assert.Equal(t, "boom", testkit.PanicValue(panics(0, "boom").Retry(policy).AwaitTry(ctx)))
		cancelled := cancelledAfter(ctx, t, time.Second)
		assert.True(t, cancel.Is(cancelled, errOf(bare("t").Retry(policy).Await(cancelled))))
		assert.Equal(t, time.Second, elapsed())
	})
}

func TestRetryRerunsTheCleanupsAndTheModifiersToItsLeft(t *testing.T) {
	testkit.OnEachExecutor(t, func(t *testing.T, ctx context.Context, e executor.Executor) {
		var events testkit.Journal
		attempt := 0
		flaky := task.New("flaky", func(ctx context.Context) (int, error) {
			attempt++
			events.Add("body")
			task.Defer(ctx, 0, func(context.Context) error {
				events.Add("clean")
				return nil
			})
			if attempt < 3 {
				return 0, forever(ctx)
			}
			return attempt, nil
		}).Finally(func(trycontainer.Try[int]) { events.Add("finally") }).
			On(e).Timeout(time.Second).Retry(task.RetryPolicy{MaxAttempts: 3})
		require.NoError(t, errOf(flaky.Await(ctx)))
		assert.Equal(t, 3, flaky.Value())
		assert.Equal(t, "body clean body clean body clean finally", events.String())
	})
}

func TestACancellationNeverHidesTheLastRealError(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		for name, delay := range map[string]time.Duration{"during the delay": time.Hour, "during the next attempt": 1} {
			_, err := after(time.Second, 0, errBoom).Retry(task.RetryPolicy{MaxAttempts: 9, InitialDelay: delay}).
				Await(cancelledAfter(ctx, t, 1200*time.Millisecond))
			assert.ErrorIs(t, err, errBoom, name)
			assertCancelled(t, err)
		}
	})
}

func TestOrElseSeesFailuresButNoPanicOrOuterCancellation(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var seen []error
		fallback := func(err error) (int, error) { seen = append(seen, err); return 7, nil }
		assert.Equal(t, trycontainer.Of(1, nil), value(1).OrElse(fallback).AwaitTry(ctx))
		assert.Equal(t, trycontainer.Of(7, nil), after(1, 0, errBoom).OrElse(fallback).AwaitTry(ctx))
		assert.Equal(t, trycontainer.Of(7, nil), bare("slow").Timeout(1).OrElse(fallback).AwaitTry(ctx))

		assert.Equal(t, "boom", testkit.PanicValue(panics(0, "boom").OrElse(fallback).AwaitTry(ctx)))
		assertCancelled(t, errOf(bare("t").Timeout(time.Hour).OrElse(fallback).Await(cancelledAfter(ctx, t, time.Second))))
		assertCancelled(t, errOf(after(0, 0, errOther).Retry(task.RetryPolicy{MaxAttempts: 9}).OrElse(fallback).Await(cancelledAfter(ctx, t, 1))))
		assert.ErrorIs(t, errOf(bare("t").OrElse(fallback).Timeout(time.Second).Await(ctx)), context.DeadlineExceeded)
		require.Len(t, seen, 2)
		assert.Same(t, errBoom, seen[0])
		assert.ErrorIs(t, seen[1], context.DeadlineExceeded)
	})
}

func TestRetryMisusePanics(t *testing.T) {
	assert.PanicsWithValue(t, `task: Retry on task "value" with MaxAttempts 0; it counts the first attempt, or is task.NoLimit`, func() { value(1).Retry(task.RetryPolicy{}) })
	assert.PanicsWithValue(t, `task: Retry on task "value" with a negative delay`, func() { value(1).Retry(task.RetryPolicy{MaxAttempts: 1, MaxDelay: -1}) })
	assert.PanicsWithValue(t, `task: OrElse for "value" with a nil function`, func() { value(1).OrElse(nil) })
}

func TestARetryCutShortStillCarriesTheCause(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		steps := []intTask{after(0, 0, errBoom), bare("second")}
		_, err := task.New("flaky", func(ctx context.Context) (int, error) {
			defer func() { steps = steps[1:] }()
			return steps[0].Await(ctx)
		}).Retry(task.RetryPolicy{MaxAttempts: 9}).Timeout(time.Minute).Await(ctx)
		assert.EqualError(t, err, `task "flaky": boom; context deadline exceeded: task "flaky" timed out after 1m0s`)
	})
}

func TestTheFailureIsLoggedIfTheFunctionThatIsGivenItPanics(t *testing.T) {
	for name, failing := range map[string]intTask{
		"OrElse":  after(0, 0, errBoom).OrElse(func(error) (int, error) { panic("oops") }),
		"RetryIf": after(0, 0, errBoom).Retry(task.RetryPolicy{MaxAttempts: 2, RetryIf: func(error) bool { panic("oops") }}),
	} {
		logs := testkit.Logs(t)
		assert.Equal(t, "oops", testkit.PanicValue(failing.AwaitTry(t.Context())), name)
		assert.Contains(t, logs.String(), "boom", name)
	}
}
