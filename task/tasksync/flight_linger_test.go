package tasksync_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
	"github.com/cotask/cotask/task/tasktest"
)

func TestNewcomersJoinARunThatLingers(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		f, fn := tasksync.Flight[string, int]{Linger: 3 * time.Second}, counting(20*time.Second)
		for range 6 { // each caller runs out of time, and so is the starter's deadline long past
			_, err := f.Do(testkit.Within(ctx, t, time.Second), "load", "k", fn)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			time.Sleep(2 * time.Second)
		}
		runs, err := task.Map(ctx, "callers", task.NoLimit, []string{"k", "k"}, func(ctx context.Context, key string) (int, error) {
			return f.Do(ctx, "load", key, fn)
		})
		require.NoError(t, err)
		assert.Equal(t, []int{1, 1}, runs)
	})
}

func TestARunIsCancelledOnceItHasLingeredAndWaitWaitsForItsEnd(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		f, start := tasksync.Flight[string, int]{Linger: 3 * time.Second}, time.Now()
		require.NoError(t, f.Wait(ctx))
		_, err := f.Do(testkit.Within(ctx, t, time.Second), "load", "k", func(ctx context.Context) (int, error) {
			err := task.Sleep(ctx, time.Hour)
			assert.Equal(t, 4*time.Second, time.Since(start))
			assert.True(t, cancelerr.RanOutOfTime(ctx), "a breaker would not count it")
			time.Sleep(time.Second)
			return 0, err
		})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		f.Forget("k")
		require.ErrorIs(t, f.Wait(testkit.Within(ctx, t, time.Second)), context.DeadlineExceeded)
		require.NoError(t, f.Wait(ctx))
		assert.Equal(t, 5*time.Second, time.Since(start))
	})
}

func TestTheValueOfARunThatEndsWhileItLingersIsDiscardedBeforeWaitReturns(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		discarded, start := 0, time.Now()
		f := tasksync.Flight[string, int]{Linger: time.Hour, OnDiscard: func(v int) { time.Sleep(time.Second); discarded = v }}
		_, err := f.Do(testkit.CancelledAfter(ctx, t, time.Second, nil), "load", "k", counting(time.Minute))
		require.ErrorIs(t, err, context.Canceled)
		require.NoError(t, f.Wait(ctx))
		assert.Equal(t, 1, discarded)
		assert.Equal(t, 61*time.Second, time.Since(start))
	})
}

func TestLingerDoesNotLetAStalledRunHoldItsKeyForEver(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		f, start := tasksync.Flight[string, int]{Linger: time.Second}, time.Now()
		_, err := f.Do(testkit.Within(ctx, t, time.Second), "load", "k", counting(time.Hour))
		for err != nil {
			_, err = f.Do(testkit.Within(ctx, t, time.Second), "load", "k", counting(0))
		}
		assert.Equal(t, 21*time.Second, time.Since(start))
		require.NoError(t, f.Wait(ctx))
	})
}

func TestANewcomerNeverGetsTheCancellationOfARunThatHasLingered(t *testing.T) {
	tasktest.Explore(t, func(t *testing.T, ctx context.Context) {
		f, fn := tasksync.Flight[string, int]{Linger: time.Second}, counting(time.Minute)
		_, _ = f.Do(testkit.Within(ctx, t, time.Second), "load", "k", fn)
		require.NoError(t, task.Sleep(ctx, time.Second))
		_, err := f.Do(ctx, "load", "k", fn)
		require.NoError(t, err)
		require.NoError(t, f.Wait(ctx))
	}, tasktest.Runs(100))
}

func TestWaitInItsOwnRunPanics(t *testing.T) {
	var f, other tasksync.Flight[string, int]
	ended := testkit.Ending(func() error {
		_, err := f.Do(t.Context(), "load", "k", func(ctx context.Context) (int, error) {
			assert.NoError(t, other.Wait(ctx))
			return 0, f.Wait(ctx)
		})
		return err
	})
	assert.Contains(t, testkit.PanicValue(ended), "would wait for itself")
}

func TestAStalledRunWhoseStarterHadNoDeadlineIsNotJoinedForEver(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		f, start := tasksync.Flight[string, int]{Linger: time.Second}, time.Now()
		_, err := f.Do(testkit.CancelledAfter(ctx, t, time.Second, nil), "load", "k", counting(time.Hour))
		for err != nil {
			_, err = f.Do(testkit.Within(ctx, t, time.Second), "load", "k", counting(0))
		}
		assert.Equal(t, 11*time.Second, time.Since(start))
		require.NoError(t, f.Wait(ctx))
	})
}
