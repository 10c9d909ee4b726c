package tasktest_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
	"github.com/cotask/cotask/task/tasktest"
)

var errBoom = errors.New("boom")

func void(name string, body func(context.Context) error) *task.Task[struct{}] {
	return task.NewVoid(name, body)
}

// steps returns a task that notes its name before each of n safe points, and once after.
func steps(name string, n int, order *testkit.Journal) *task.Task[struct{}] {
	return void(name, func(ctx context.Context) (err error) {
		for order.Add(name); n > 0 && err == nil; n-- {
			err = safepoint.Check(ctx)
			order.Add(name)
		}
		return err
	})
}

// orders returns how often each interleaving of two tasks of three steps is run.
func orders(t *testing.T, opts ...tasktest.Option) map[string]int {
	seen := map[string]int{}
	tasktest.Explore(t, func(t *testing.T, ctx context.Context) {
		var order testkit.Journal
		require.NoError(t, task.Join(ctx, steps("a", 2, &order), steps("b", 2, &order)))
		seen[order.String()]++
	}, opts...)
	return seen
}

func TestExhaustiveRunsEachScheduleWithinItsBoundOnce(t *testing.T) {
	// There are 20 interleavings. One that changes tasks n times has n-1 preemptions.
	for preemptions, want := range []int{2, 6, 14, 18, 20} {
		seen := orders(t, tasktest.Exhaustive(preemptions))
		assert.Len(t, seen, want)
		assert.Equal(t, 1, slices.Max(slices.Collect(maps.Values(seen))))
	}
}

func TestRandomAndPCTReachWhatTheyShould(t *testing.T) {
	assert.Len(t, orders(t), 20)
	assert.Len(t, orders(t, tasktest.Random()), 20)
	assert.Len(t, orders(t, tasktest.PCT(1)), 2, "no demotion, so no preemption")
	assert.Len(t, orders(t, tasktest.PCT(2)), 6)
	assert.NotEqual(t, orders(t, tasktest.Runs(50)), orders(t, tasktest.Runs(50), tasktest.Seed(2)))
}

func TestOneTaskRunsAtATimeAndExecutorsKeepTheirGuarantees(t *testing.T) {
	var peakOnPool atomic.Int64
	tasktest.Explore(t, func(t *testing.T, ctx context.Context) {
		var running testkit.Gauge
		on := func(e executor.Executor, holding *testkit.Gauge) task.Joinable {
			return void("t", func(ctx context.Context) error {
				holding.Enter()
				defer holding.Leave()
				running.Enter()
				testkit.Gosched()
				running.Leave()
				return safepoint.Check(ctx)
			}).On(e)
		}
		var onSerial, onPool testkit.Gauge
		serial, pool := executor.NewSerial("serial"), executor.NewParallel("pool", 2)
		require.NoError(t, task.Join(ctx, on(serial, &onSerial), on(serial, &onSerial), on(pool, &onPool), on(pool, &onPool), on(pool, &onPool)))
		assert.Equal(t, 1, running.Peak())
		assert.Equal(t, 1, onSerial.Peak())
		peakOnPool.Store(max(peakOnPool.Load(), int64(onPool.Peak())))
	}, tasktest.Runs(200))
	assert.EqualValues(t, 2, peakOnPool.Load())
}

func TestPollingForAnotherTaskIsNoLivelock(t *testing.T) {
	for _, poll := range []func(context.Context) error{safepoint.Yield, safepoint.Check} {
		for _, opt := range []tasktest.Option{tasktest.Runs(50), tasktest.Exhaustive(1)} {
			tasktest.Explore(t, func(t *testing.T, ctx context.Context) {
				var done atomic.Bool
				assert.NoError(t, task.Join(ctx, void("polls", func(ctx context.Context) (err error) {
					for !done.Load() && err == nil {
						err = poll(ctx)
					}
					return err
				}), void("works", func(context.Context) error { done.Store(true); return nil })))
			}, opt)
		}
	}
}

func TestCancelEverywhereCancelsAtEachSafePointInTurn(t *testing.T) {
	var passed []int
	tasktest.CancelEverywhere(t, func(t *testing.T, ctx context.Context) {
		n := 0
		for ; n < 3 && task.Sleep(ctx, time.Hour) == nil; n++ {
			continue
		}
		passed = append(passed, n)
		assert.Equal(t, n < 3, errors.Is(cancel.Err(ctx), tasktest.ErrInjected))
	})
	assert.Equal(t, []int{3, 0, 1, 2}, passed)
}

func TestFailInInjectsIntoTheNamedTaskAlone(t *testing.T) {
	var results []string
	tasktest.CancelEverywhere(t, func(_ *testing.T, ctx context.Context) {
		var order testkit.Journal
		err := task.Join(ctx, steps("a", 1, &order), steps("b", 2, &order))
		results = append(results, fmt.Sprint(order.String(), ": ", err))
	}, tasktest.FailIn("b", errBoom))
	assert.Equal(t, []string{"a a b b b: <nil>", "a a b b: boom", "a a b b b: boom"}, results)
}

func TestCancelEverywhereCanExploreToo(t *testing.T) {
	seen := map[string]bool{}
	tasktest.CancelEverywhere(t, func(_ *testing.T, ctx context.Context) {
		var order testkit.Journal
		results := task.AllTry(ctx, steps("a", 1, &order), steps("b", 1, &order))
		seen[fmt.Sprint(results[0].Err() == nil, results[1].Err() == nil)] = true
	}, tasktest.Exhaustive(1))
	assert.Len(t, seen, 4)
}

func TestATestsOwnCleanupsRunBeforeTheChecks(t *testing.T) {
	tasktest.Explore(t, func(t *testing.T, ctx context.Context) {
		s := task.NewScope(ctx, nil)
		s.Go("job", func(ctx context.Context) error { return task.Sleep(ctx, time.Hour) })
		t.Cleanup(task.Keep(ctx))
		t.Cleanup(func() { assert.NoError(t, s.Wait(ctx)) })
	}, tasktest.Runs(10))
}

// BenchmarkExplore reports schedules a second, on three tasks that share a lock.
func BenchmarkExplore(b *testing.B) {
	child := exec.CommandContext(b.Context(), os.Args[0], "-test.run=^TestThreeTasks$", fmt.Sprint("-tasktest.runs=", b.N)) //nolint:gosec // this test binary
	require.NoError(b, child.Run())                                                                                         // Explore needs a *testing.T
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "schedules/s")
}

func TestThreeTasks(t *testing.T) {
	tasktest.Explore(t, func(t *testing.T, ctx context.Context) {
		var mu tasksync.Mutex
		count := 0
		increment := func(ctx context.Context) error {
			if err := mu.Lock(ctx); err != nil {
				return err
			}
			defer mu.Unlock()
			before := count
			err := safepoint.Yield(ctx)
			count = before + 1
			return err
		}
		require.NoError(t, task.Join(ctx, void("a", increment), void("b", increment), void("c", increment)))
		assert.Equal(t, 3, count)
	})
}
