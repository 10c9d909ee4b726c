package stream_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/multierr"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/stream"
	"github.com/cotask/cotask/task/tasksync"
)

func TestMapKeepsItsLimitAndOrderOrYieldsAsReady(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var running testkit.Gauge
		slowerFirst := func(ctx context.Context, i int) (int, error) {
			running.Enter()
			defer running.Leave()
			return i, task.Sleep(ctx, time.Duration(100-10*i))
		}
		got, err := drain(ctx, t, stream.Map("m", 4, count(9, nil), slowerFirst).ReadAhead(100))
		require.NoError(t, err)
		assert.Equal(t, upTo(9), got)

		got, err = drain(ctx, t, stream.MapUnordered("m", 4, count(4, nil), slowerFirst))
		require.NoError(t, err)
		assert.Equal(t, []int{3, 2, 1, 0}, got)
		assert.Equal(t, 4, running.Peak())
	})
}

func TestAFailureComesAfterTheEarlierResultsAndCancelsTheLaterCalls(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var read atomic.Int64
		var got []int
		var cancelledAt atomic.Int64
		start := time.Now()
		err := stream.ForEach(ctx, stream.Map("m", 3, count(10, &read), func(ctx context.Context, i int) (int, error) {
			switch i {
			case 3:
				return i, task.Sleep(ctx, time.Minute)
			case 4:
				return 0, cmp.Or(task.Sleep(ctx, time.Second), errBoom)
			case 5:
				defer func() { cancelledAt.Store(int64(time.Since(start))) }()
				return 0, task.Sleep(ctx, time.Hour)
			}
			return i, nil
		}), func(_ context.Context, i int) error {
			got = append(got, i)
			assert.LessOrEqual(t, int(read.Load()), len(got)+3)
			return nil
		})
		assert.Equal(t, upTo(4), got)
		assert.Same(t, errBoom, err)
		assert.EqualValues(t, time.Second, cancelledAt.Load())
		assert.EqualValues(t, 6, read.Load())
	})
}

func TestWhenEveryWorkerFailsAnEndlessInputStops(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		fail := func(ctx context.Context, i int) (int, error) {
			_ = task.Sleep(context.WithoutCancel(ctx), time.Duration(1+i))
			return 0, []error{errBoom, errOther}[i]
		}
		for _, s := range []ints{stream.Map("m", 2, count(-1, nil), fail), stream.MapUnordered("m", 2, count(-1, nil), fail)} {
			_, err := drain(ctx, t, s)
			assert.Equal(t, []error{errBoom, errOther}, multierr.Errors(err))
		}
	})
}

func TestACallsPanicIsRaisedInOrder(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var got []int
		result := task.NewVoid("loop", func(ctx context.Context) error {
			for i := range stream.Map("m", 3, count(-1, nil), func(ctx context.Context, i int) (int, error) { //nolint:errcheck // only the items matter here
				if i == 1 {
					panic("boom")
				}
				return i, task.Sleep(ctx, time.Millisecond)
			}).All(ctx) {
				got = append(got, i)
			}
			return nil
		}).AwaitTry(ctx)
		assert.Equal(t, []int{0}, got)
		assert.Equal(t, "boom", testkit.PanicValue(result))
	})
}

func TestAPanicThatWaitsBehindASlowCallIsLoggedAfterASecond(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		logs := testkit.Logs(t)
		assert.Panics(t, func() {
			_ = loopError(ctx, stream.Map("m", 2, count(2, nil), func(ctx context.Context, i int) (int, error) {
				if i == 1 {
					panic("boom")
				}
				err := task.Sleep(ctx, 2*time.Second)
				assert.Contains(t, logs.String(), "panic not yet delivered")
				return i, err
			}))
		})
	})
}

func TestStartedWorkAdvancesWhileTheLoopWaitsForIt(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		only := tasksync.NewSemaphore(1)
		use := func(ctx context.Context, i int) (int, error) {
			if err := only.Acquire(ctx, 1); err != nil {
				return 0, err
			}
			defer only.Release(1)
			return i, task.Sleep(ctx, time.Second)
		}
		assert.NoError(t, stream.ForEach(ctx, stream.Map("m", 4, count(10, nil), use), func(ctx context.Context, i int) error {
			_, err := use(ctx, i)
			return err
		}))
	})
}

func TestAResultsContextLivesUntilTheLoopIsDoneWithItOrItsKeepIsReleased(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		for _, keep := range []bool{false, true} {
			for _, ending := range []string{"end", "failure", "break"} {
				var first context.Context
				release := func() {}
				for made := range stream.Map("m", 2, count(2, nil), func(ctx context.Context, i int) (context.Context, error) { //nolint:errcheck // only the items matter here
					if i == 0 && keep {
						release = task.Keep(ctx)
					}
					return ctx, map[string]error{"failure1": errBoom}[fmt.Sprint(ending, i)]
				}).All(ctx) {
					if first == nil {
						first = made
						require.NoError(t, task.Sleep(ctx, time.Hour))
						assert.NoError(t, first.Err(), ending)
					}
					if ending == "break" {
						break
					}
				}
				assert.Equal(t, keep, first.Err() == nil, ending)
				release()
				assert.Error(t, first.Err())
			}
		}
	})
}

func TestCallsStayOnTheExecutorWhereverTheInputYieldsFrom(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		home := task.CurrentExecutor(ctx)
		blocking := stream.FromSeq(func(yield func(int) bool) {
			_ = task.Blocking(ctx, func() error { slices.Values(upTo(5))(yield); return nil })
		})
		_, err := drain(ctx, t, stream.Map("m", 4, blocking, func(ctx context.Context, i int) (int, error) {
			assert.Equal(t, home, task.CurrentExecutor(ctx))
			return i, task.Sleep(ctx, time.Second)
		}))
		assert.NoError(t, err)
	})
}

var items = flag.Int("items", 50_000, "how many items TestMapRunsInFlatMemory sends")

func TestMapRunsInFlatMemory(t *testing.T) {
	deferring := func(ctx context.Context, i int) (int, error) {
		if i%10 == 0 {
			task.Defer(ctx, time.Second, func(context.Context) error { return nil })
			task.Undo(ctx, time.Second, func(context.Context) error { return nil })
		}
		return i, nil
	}
	var heaps []int64
	next := 0
	for i, err := range stream.Map("m", 16, count(*items, nil), deferring).All(t.Context()) {
		if err != nil || i != next {
			t.Fatalf("got %d, %v in place of %d", i, err, next)
		}
		next++
		if next%(*items/10) == 0 {
			heaps = append(heaps, testkit.LiveHeap())
		}
	}
	t.Logf("live heap after each tenth of %d items: %v", *items, heaps)
	assert.Equal(t, *items, next)
	assert.Less(t, slices.Max(heaps)-heaps[0], int64(100_000))
}

func TestNoLimitAndAHugeReadAheadAreNone(t *testing.T) {
	for _, c := range [][2]int{{8, math.MaxInt}, {8, task.NoLimit}, {task.NoLimit, 0}, {math.MaxInt, 5}} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			start := time.Now()
			require.NoError(t, loopError(ctx, stream.Map("m", c[0], count(8, nil), func(ctx context.Context, i int) (int, error) {
				return i, task.Sleep(ctx, time.Second)
			}).ReadAhead(c[1])))
			assert.Equal(t, time.Second, time.Since(start), c)
		})
	}
}

func TestTenTimesTheFailuresInReverseOrderCostTenTimesAsMuch(t *testing.T) {
	cost := func(n int) (bytes float64) {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			bytes = testkit.Allocated(func() {
				assert.Len(t, multierr.Errors(loopError(ctx, stream.Map("m", n, count(n, nil), func(_ context.Context, i int) (int, error) {
					time.Sleep(time.Duration(n - i))
					return 0, fmt.Errorf("call %d", i)
				}))), n)
			})
		})
		return bytes
	}
	assert.Less(t, cost(2000)/cost(200), 25.0)
}
