package tasksync_test

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
	"github.com/cotask/cotask/task/tasktest"
)

func TestAKeyMutexIsFairForEachKey(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		var locks tasksync.KeyMutex[string]
		var j testkit.Journal
		keys := []string{"a", "a", "b", "a"}
		_, err := task.Map(ctx, "t", 4, []int{0, 1, 2, 3}, func(ctx context.Context, i int) (int, error) {
			time.Sleep(time.Duration(i))
			if err := locks.Lock(ctx, keys[i]); err != nil {
				return 0, err
			}
			defer locks.Unlock(keys[i])
			assert.False(t, locks.TryLock(keys[i]))
			j.Add(fmt.Sprint(keys[i], i))
			return 0, task.Sleep(ctx, time.Second)
		})
		require.NoError(t, err)
		assert.Equal(t, "a0 b2 a1 a3", j.String())
		assert.PanicsWithValue(t, "tasksync: KeyMutex.Unlock of a key that is not locked", func() { locks.Unlock("a") })
	})
}

func TestAKeyMutexExcludesAndEndsFreeUnderEveryCancellation(t *testing.T) {
	scenario := func(t *testing.T, ctx context.Context) {
		var locks tasksync.KeyMutex[int]
		var inside testkit.Gauge
		task.MapTry(ctx, "t", 3, []int{1, 1, 1}, func(ctx context.Context, key int) (int, error) {
			if err := locks.Lock(ctx, key); err != nil {
				return 0, err
			}
			defer locks.Unlock(key)
			inside.Enter()
			defer inside.Leave()
			return 0, task.Sleep(ctx, time.Second)
		})
		assert.LessOrEqual(t, inside.Peak(), 1)
		assert.PanicsWithValue(t, "tasksync: KeyMutex.Unlock of a key that is not locked", func() { locks.Unlock(1) })
	}
	tasktest.Explore(t, scenario, tasktest.Runs(100))
	tasktest.CancelEverywhere(t, scenario, tasktest.Runs(10))
}

func TestAKeyMutexKeepsNothingOfIdleKeys(t *testing.T) {
	const keys = 100_000
	var locks tasksync.KeyMutex[int]
	before := testkit.LiveHeap()
	for key := range keys {
		require.True(t, locks.TryLock(key))
	}
	for key := range keys - 1 {
		locks.Unlock(key)
	}
	assert.Less(t, testkit.LiveHeap()-before, int64(keys))
	runtime.KeepAlive(&locks)
}
