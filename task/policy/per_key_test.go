package policy_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/policy"
)

// bulkheads has a bulkhead of one slot for each key, and counts how many it has made.
func bulkheads[K comparable](made *atomic.Int64) *policy.Keyed[K] {
	return policy.PerKey(time.Minute, func(K) task.Policy {
		made.Add(1)
		return policy.NewBulkhead(1, 0)
	})
}

func TestEachKeyHasAPolicyOfItsOwn(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		var b backend
		var made, refused atomic.Int64
		tenants := bulkheads[int](&made)
		var calls sync.WaitGroup
		for i := range 30 {
			calls.Go(func() {
				if _, err := b.call(time.Second, nil).Through(tenants.For(i % 3)).Await(ctx); errors.Is(err, policy.ErrBulkheadFull) {
					refused.Add(1)
				}
			})
		}
		calls.Wait()
		assert.Equal(t, []int64{3, 3, 27}, []int64{made.Load(), b.calls.Load(), refused.Load()})
	})
}

func TestAKeysPolicyIsForgottenOnlyAfterItHasBeenIdle(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		var b backend
		var made atomic.Int64
		tenants := bulkheads[string](&made)
		kept := tenants.For("a")
		callAfter := func(pause time.Duration) error {
			time.Sleep(pause)
			_, err := b.call(0, nil).Through(kept).Await(ctx)
			return err
		}
		for range 3 {
			require.NoError(t, callAfter(time.Minute-1))
		}
		assert.EqualValues(t, 1, made.Load())
		require.NoError(t, callAfter(time.Minute))
		assert.EqualValues(t, 2, made.Load())

		long := b.call(2*time.Hour, nil).Through(tenants.For("a")).Detach(ctx)
		require.ErrorIs(t, callAfter(time.Hour), policy.ErrBulkheadFull, "a call is running in it")
		require.ErrorIs(t, callAfter(time.Hour/2), policy.ErrBulkheadFull)
		_, err := long.Await(ctx)
		require.NoError(t, err)

		release, err := task.New("open", func(ctx context.Context) (func(), error) { return task.Keep(ctx), nil }).Through(kept).Await(ctx)
		require.NoError(t, err)
		require.ErrorIs(t, callAfter(time.Hour), policy.ErrBulkheadFull, "a response is still open")
		time.Sleep(time.Hour)
		release()
		require.NoError(t, callAfter(time.Minute-1))
		assert.EqualValues(t, 2, made.Load())
		require.NoError(t, callAfter(time.Minute))
		assert.EqualValues(t, 3, made.Load())
	})
}

func TestEverNewKeysCostFlatMemory(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		tenants, key := bulkheads[int](new(atomic.Int64)), 0
		use := func(keys int, pause time.Duration) int64 {
			for range keys {
				key++
				time.Sleep(pause)
				require.NoError(t, tenants.For(key)(ctx, func(context.Context) error { return nil }))
			}
			return testkit.LiveHeap()
		}
		steady := use(1000, time.Second)
		assert.Less(t, use(20_000, time.Second)-steady, int64(100<<10))
		use(20_000, 0)
		assert.Less(t, use(20, time.Minute)-steady, int64(100<<10), "a burst of keys is given back")
		runtime.KeepAlive(tenants)
	})
}

func TestAPolicyThatCannotBeMadeSpoilsNoLaterCall(t *testing.T) {
	var b backend
	var made task.Policy
	tenants := policy.PerKey(time.Hour, func(string) task.Policy { return made })
	err := b.call(0, nil).Through(tenants.For("a")).AwaitTry(t.Context()).Err()
	require.ErrorContains(t, err, `the function of PerKey returned nil for the key "a"`)
	made = policy.NewBulkhead(1, 0)
	require.NoError(t, b.call(0, nil).Through(tenants.For("a")).AwaitTry(t.Context()).Err())
}
