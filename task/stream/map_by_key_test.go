package stream_test

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/stream"
	"github.com/cotask/cotask/trycontainer"
)

func TestMapByKeyRunsEachKeyInOrderWithinItsLimit(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		random := rand.New(rand.NewPCG(1, 0))
		keys, delays := make([]int, 300), make([]time.Duration, 300)
		for i := range keys {
			keys[i], delays[i] = random.IntN(1+random.IntN(12)), time.Duration(random.IntN(4))*time.Second
		}
		var all testkit.Gauge
		var busy [12]atomic.Bool
		var latest [12]int // the race detector checks that each key orders its calls
		got, err := stream.Collect(ctx, stream.MapByKey("m", 4, count(300, nil), func(i int) int { return keys[i] }, func(ctx context.Context, i int) (int, error) {
			all.Enter()
			defer all.Leave()
			assert.False(t, busy[keys[i]].Swap(true))
			defer busy[keys[i]].Store(false)
			assert.LessOrEqual(t, latest[keys[i]], i)
			latest[keys[i]] = i
			return i, task.Sleep(ctx, delays[i])
		}))
		require.NoError(t, err)
		assert.Equal(t, upTo(300), got)
		assert.Equal(t, 4, all.Peak())
	})
}

func TestAValueThatWaitsForItsKeyTakesNoneOfTheLimit(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		start := time.Now()
		ended, err := stream.Collect(ctx, stream.MapByKey("m", 2, count(150, nil), func(i int) int { return max(i, 99) }, func(ctx context.Context, _ int) (time.Duration, error) {
			err := task.Sleep(ctx, time.Second)
			return time.Since(start), err
		}))
		require.NoError(t, err)
		assert.Equal(t, 100*time.Second, ended[99])
		assert.Equal(t, 50*time.Second, ended[149], "the other keys share the second place from the start")
	})
}

func TestMapByKeyReadsABoundedWayAhead(t *testing.T) {
	for name, c := range map[string]struct {
		key  func(int) int
		call time.Duration
		want int
	}{
		"one key, slow calls":         {func(int) int { return 0 }, time.Hour, 4 + 1024},
		"distinct keys, slow calls":   {func(i int) int { return i }, time.Hour, 4},
		"distinct keys, a slow loop ": {func(i int) int { return i }, 0, 4 + 1},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
				var read atomic.Int64
				s := stream.MapByKey("m", 4, count(-1, &read), c.key, func(ctx context.Context, i int) (int, error) { return i, task.Sleep(ctx, c.call) })
				err := stream.ForEach(testkit.Within(ctx, t, time.Minute), s, func(ctx context.Context, _ int) error { return anHour(ctx) })
				require.ErrorIs(t, err, context.DeadlineExceeded)
				assert.EqualValues(t, c.want, read.Load())
			})
		})
	}
}

func TestAfterACallOfMapByKeyFailsOnlyEarlierValuesAreBegun(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		const keys = "aabbac"
		var begun, discarded sync.Map
		var told outcomes
		in := count(len(keys), nil).OnDiscard(func(i int) { discarded.Store(i, true) }).OnDone(told.note)
		got, err := drain(ctx, t, stream.MapByKey("m", 3, in, func(i int) byte { return keys[i] }, func(ctx context.Context, i int) (int, error) {
			begun.Store(i, true)
			if i == 2 {
				return 0, failAt(2)(ctx, i)
			}
			return i, anHour(ctx)
		}))
		assert.Same(t, errBoom, err)
		assert.Equal(t, upTo(2), got)
		assert.Equal(t, inOrder("ok", "ok", "boom", "cancelled", "cancelled", "cancelled"), told.all())
		for i, want := range []bool{true, true, true, false, false, true} {
			_, wasBegun := begun.Load(i)
			_, wasDiscarded := discarded.Load(i)
			assert.Equal(t, want, wasBegun, i)
			assert.Equal(t, !want, wasDiscarded, i)
		}
	})
}

func TestAKeyThatCannotBeHadOrHashedIsAPanicAfterTheEarlierResults(t *testing.T) {
	for text, bad := range map[string]func() any{"no key": func() any { panic("no key") }, "uncomparable": func() any { return []int{} }} {
		everywhere(t, func(t *testing.T, ctx context.Context) {
			var told outcomes
			var got []int
			key := func(i int) any {
				if i == 2 {
					return bad()
				}
				return 0
			}
			ended := trycontainer.Catch(func() (int, error) {
				return 0, stream.ForEach(ctx, stream.MapByKey("m", 2, count(5, nil).OnDone(told.note), key, same), func(_ context.Context, i int) error {
					got = append(got, i)
					return nil
				})
			})
			require.ErrorContains(t, ended.Err(), text)
			assert.Equal(t, upTo(2), got)
			assert.Equal(t, inOrder("ok", "ok", "panic"), told.all())
		})
	}
}

func TestMapByKeyKeepsNothingOfAKeyThatIsIdle(t *testing.T) {
	for _, key := range []func(int) float64{func(i int) float64 { return float64(i) }, func(int) float64 { return math.NaN() }} {
		var early, late int64
		for i, err := range stream.MapByKey("m", 8, count(30_000, nil), key, same).All(t.Context()) {
			require.NoError(t, err)
			switch i {
			case 1000:
				early = testkit.LiveHeap()
			case 29_000:
				late = testkit.LiveHeap()
			}
		}
		assert.Less(t, late-early, int64(200<<10))
	}
}
