package tasksync_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
	"github.com/cotask/cotask/task/tasktest"
	"github.com/cotask/cotask/trycontainer"
)

// squares takes a minute for each batch, and has nothing for 0.
func squares(j *testkit.Journal, size int) *tasksync.Batcher[int, int] {
	start := time.Now()
	return tasksync.NewBatcher("squares", size, 10*time.Second, func(ctx context.Context, keys []int) (map[int]int, error) {
		j.Add(fmt.Sprint(time.Since(start), keys))
		values := map[int]int{}
		for _, k := range slices.DeleteFunc(keys, func(k int) bool { return k == 0 }) {
			values[k] = k * k
		}
		if err := task.Sleep(ctx, time.Minute); err != nil {
			j.Add("cancelled")
			return nil, err
		}
		return values, nil
	})
}

// lookUp asks for key after that many seconds.
func lookUp(b *tasksync.Batcher[int, int], seconds, key int) *task.Task[int] {
	return task.New("look up", func(ctx context.Context) (int, error) {
		if err := task.Sleep(ctx, time.Duration(seconds)*time.Second); err != nil {
			return 0, err
		}
		return b.Get(ctx, key)
	})
}

func TestABatcherGathersBySizeOrTime(t *testing.T) {
	testkit.OnEachExecutor(t, func(t *testing.T, ctx context.Context, e executor.Executor) {
		var j testkit.Journal
		b := squares(&j, 3)
		var lookUps []*task.Task[int]
		for at, key := range []int{2, 3, 2, 0, 4, 5} {
			lookUps = append(lookUps, lookUp(b, at, key).On(e))
		}
		results := task.AllTry(ctx, lookUps...)
		assert.ErrorIs(t, results[3].Err(), tasksync.ErrMissing)
		values, err := trycontainer.Collect(slices.Delete(results, 3, 4))
		require.NoError(t, err)
		assert.Equal(t, []int{4, 9, 4, 16, 25}, values)
		assert.Equal(t, "3s [2 3 0] 14s [4 5]", j.String())
	})
}

func TestACallerThatLeavesABatchCancelsOnlyItself(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		var j testkit.Journal
		b := squares(&j, 9)
		results := task.AllTry(ctx, lookUp(b, 0, 1).Timeout(2*time.Second), lookUp(b, 1, 2), lookUp(b, 3, 2).Timeout(4*time.Second),
			lookUp(b, 4, 3).Timeout(5*time.Second), lookUp(b, 6, 3).Timeout(30*time.Second))
		assert.Equal(t, 4, results[1].ValueOr(0))
		assert.Equal(t, "10s [2 3]", j.String())
	})
}

func TestABatchIsCancelledOnceAllHaveLeft(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var j testkit.Journal
		b, logs := squares(&j, 9), testkit.Logs(t)
		task.AllTry(ctx, lookUp(b, 0, 1).Timeout(time.Second), lookUp(b, 2, 2).Timeout(20*time.Second))
		time.Sleep(time.Hour)
		assert.Equal(t, "12s [2] cancelled", j.String())
		assert.Empty(t, logs.String())
	})
}

func TestABatchThatFailsDoesSoForEachCaller(t *testing.T) {
	for text, ending := range testkit.BadEndings(errors.New("broken")) {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			b := tasksync.NewBatcher("t", 2, time.Hour, func(context.Context, []int) (map[int]int, error) { return nil, ending() })
			for _, result := range task.AllTry(ctx, lookUp(b, 0, 1), lookUp(b, 0, 2)) {
				assert.ErrorContains(t, result.Err(), text)
			}
		})
	}
}

func TestABatcherUnderEveryScheduleAndCancellation(t *testing.T) {
	scenario := func(t *testing.T, ctx context.Context) {
		b := squares(new(testkit.Journal), 2)
		assert.NoError(t, task.Scoped(context.WithoutCancel(ctx), func(_ context.Context, s *task.Scope) error {
			s.Go("leaves", func(context.Context) error { task.AllTry(ctx, lookUp(b, 0, 2), lookUp(b, 10, 3)); return nil })
			s.Go("stays", func(ctx context.Context) error {
				values, err := task.All(ctx, lookUp(b, 0, 2), lookUp(b, 10, 4))
				assert.Equal(t, []int{4, 16}, values)
				return err
			})
			return nil
		}))
	}
	tasktest.Explore(t, scenario, tasktest.Runs(300))
	tasktest.CancelEverywhere(t, scenario, tasktest.Runs(20))
}

func TestNewBatcherRefusesBadArguments(t *testing.T) {
	fetch := func(context.Context, []int) (map[int]int, error) { return nil, nil }
	assert.PanicsWithValue(t, `tasksync: NewBatcher for "t" with size 0 and delay 0s`, func() { tasksync.NewBatcher("t", 0, 0, fetch) })
	assert.Panics(t, func() { tasksync.NewBatcher("t", 1, -1, fetch) })
	assert.Panics(t, func() { tasksync.NewBatcher[int, int]("t", 1, 0, nil) })
	assert.Panics(t, func() { _, _ = new(tasksync.Batcher[int, int]).Get(t.Context(), 1) })
}

func TestABatchCanFailSingleKeys(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		errOdd, logs := errors.New("odd"), testkit.Logs(t)
		b := tasksync.NewBatcher("evens", 4, 0, func(ctx context.Context, _ []int) (map[int]int, error) {
			_ = task.Sleep(ctx, time.Minute)
			return map[int]int{1: 1, 2: 2, 4: 4}, tasksync.KeyErrors[int]{1: errOdd, 4: nil}
		})
		got := task.AllTry(ctx, lookUp(b, 0, 1), lookUp(b, 0, 2), lookUp(b, 0, 3), lookUp(b, 0, 4))
		assert.Equal(t, trycontainer.Of(0, errOdd), got[0])
		assert.Equal(t, trycontainer.Of(2, nil), got[1])
		require.ErrorIs(t, got[2].Err(), tasksync.ErrMissing)
		assert.Equal(t, trycontainer.Of(4, nil), got[3])
		assert.Empty(t, logs.Entries())

		_, err := b.Get(testkit.Within(ctx, t, time.Second), 1)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NoError(t, b.Wait(ctx))
		assert.Contains(t, logs.String(), `key \"1\": odd`, "nobody was left to tell")
	})
}

func TestWaitWaitsForABatchThatIsGatheringOrUnwinding(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		start := time.Now()
		b := tasksync.NewBatcher("slow", 10, 5*time.Second, func(context.Context, []int) (map[int]int, error) {
			time.Sleep(time.Minute)
			return nil, nil
		})
		go func() { _, _ = b.Get(testkit.Within(ctx, t, 6*time.Second), 1) }()
		time.Sleep(time.Second)
		require.NoError(t, b.Wait(ctx))
		assert.Equal(t, 65*time.Second, time.Since(start))
	})
}
