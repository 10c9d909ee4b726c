package tasktest_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
	"github.com/cotask/cotask/task/tasktest"
)

// Each of these is the body of a test function.

func ExampleExplore() {
	_ = func(t *testing.T) {
		tasktest.Explore(t, func(t *testing.T, ctx context.Context) {
			var config tasksync.Lazy[int]
			loads := 0
			get := func(ctx context.Context) (int, error) {
				return config.Get(ctx, "load", func(context.Context) (int, error) { loads++; return loads, nil })
			}
			values, err := task.All(ctx, task.New("a", get), task.New("b", get))
			require.NoError(t, err)
			assert.Equal(t, []int{1, 1}, values)
		})
	}
}

func ExampleCancelEverywhere() {
	_ = func(t *testing.T) {
		tasktest.CancelEverywhere(t, func(t *testing.T, ctx context.Context) {
			var mu tasksync.Mutex
			task.NewVoid("update", func(ctx context.Context) error {
				if err := mu.Lock(ctx); err != nil {
					return err
				}
				defer mu.Unlock()
				return task.Sleep(ctx, time.Second)
			}).AwaitTry(ctx)
			assert.True(t, mu.TryLock(), "the lock is free, wherever the update was cancelled")
		})
	}
}
