package executor_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
)

func void(e executor.Executor, body func(context.Context) error) *task.Task[struct{}] {
	return task.NewVoid("test", body).On(e)
}

func TestThePeakIsExactlyTheLimitAndNoTurnIsLost(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		pool := executor.NewParallel("pool", 3)
		for _, callers := range []int{100, 3} {
			var running testkit.Gauge
			var all sync.WaitGroup
			for range callers {
				all.Go(func() {
					_, err := void(pool, func(context.Context) error {
						running.Enter()
						defer running.Leave()
						time.Sleep(time.Second) // keeps the turn
						return nil
					}).Await(ctx)
					assert.NoError(t, err)
				})
			}
			synctest.Wait()
			assert.Equal(t, executor.Stats{Running: 3, Queued: callers - 3}, pool.Stats())
			all.Wait()
			assert.Equal(t, 3, running.Peak())
			assert.Zero(t, pool.Stats())
		}
	})
}

func TestNestedTasksCannotExhaustAnExecutorOfOne(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var running testkit.Gauge
		finished := 0 // the executor orders the writes
		var tree func(depth int) *task.Task[struct{}]
		tree = func(depth int) *task.Task[struct{}] {
			return task.NewVoid("node", func(ctx context.Context) (err error) {
				running.Enter()
				time.Sleep(time.Millisecond)
				running.Leave()
				if depth < 4 {
					err = task.Join(ctx, tree(depth+1), tree(depth+1))
				}
				finished++
				return err
			})
		}
		_, err := tree(0).On(executor.NewSerial("one")).Await(ctx)
		require.NoError(t, err)
		assert.Equal(t, 31, finished)
		assert.Equal(t, 1, running.Peak())
	})
}

func TestABacklogCannotDefeatATimeout(t *testing.T) {
	waits := map[string]func(context.Context) error{
		"parked": func(ctx context.Context) error { return task.Sleep(ctx, time.Hour) },
		"queued": func(ctx context.Context) error {
			return errors.Join(task.Sleep(ctx, 5*time.Millisecond), safepoint.Check(ctx))
		},
		"yielding": safepoint.Yield,
		"joining":  func(ctx context.Context) error { return task.Join(ctx, task.NewVoid("child", safepoint.Check)) },
	}
	for name, wait := range waits {
		t.Run(name, func(t *testing.T) {
			testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
				start, begun := time.Now(), 0
				var unwoundAt time.Duration
				var begunByThen int
				tasks := []*task.Task[struct{}]{task.NewVoid("urgent", func(ctx context.Context) error {
					err := wait(ctx)
					unwoundAt, begunByThen = time.Since(start), begun
					return err
				}).Timeout(50 * time.Millisecond)}
				for range 4000 {
					tasks = append(tasks, task.NewVoid("backlog", func(context.Context) error {
						begun++
						time.Sleep(20 * time.Millisecond)
						return nil
					}))
				}
				_, err := void(executor.NewSerial("serial"), func(ctx context.Context) error {
					return task.AllTry(ctx, tasks...)[0].Err()
				}).Await(ctx)
				assert.ErrorIs(t, err, context.DeadlineExceeded)
				assert.Equal(t, 60*time.Millisecond, unwoundAt)
				assert.Equal(t, 3, begunByThen)
			})
		})
	}
}

func TestAQueuedTaskHasNoGoroutineAndIsWithdrawnWithoutItsExecutor(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		serial, unblock := executor.NewSerial("serial"), make(chan struct{})
		hog := void(serial, func(context.Context) error { <-unblock; return nil }).Detach(ctx)
		tasks := make([]*task.Task[struct{}], 1000)
		for i := range tasks {
			tasks[i] = void(serial, func(context.Context) error { return errors.New("ran") })
		}
		ctx, stop := context.WithCancel(ctx)
		before := runtime.NumGoroutine()
		go func() {
			synctest.Wait()
			assert.Less(t, runtime.NumGoroutine(), before+10)
			assert.Equal(t, executor.Stats{Running: 1, Queued: 1000}, serial.Stats())
			stop()
		}()
		for _, result := range task.AllTry(ctx, tasks...) {
			require.ErrorIs(t, result.Err(), task.ErrNotStarted)
			require.ErrorIs(t, result.Err(), context.Canceled)
		}
		assert.Equal(t, executor.Stats{Running: 1}, serial.Stats())
		close(unblock)
		<-hog.Done()
	})
}

func TestManualRunsATurnOnlyInStep(t *testing.T) {
	// No bubble and no waiting: starts, yields, promises and joins are deterministic.
	ctx, manual := t.Context(), executor.NewManual()
	var did []string
	gate := promise.New[int]()
	step := func(name string) *task.Task[struct{}] {
		return task.NewVoid(name, func(ctx context.Context) error {
			did = append(did, name+"1")
			err := safepoint.Yield(ctx)
			did = append(did, name+"2")
			return err
		})
	}
	future := void(manual, func(ctx context.Context) error {
		did = append(did, "root")
		if _, err := gate.Await(ctx); err != nil {
			return err
		}
		defer func() { did = append(did, "joined") }()
		return task.Join(ctx, step("a"), step("b"), step("c"))
	}).Detach(ctx)

	assert.Empty(t, did)
	assert.True(t, manual.Step())
	assert.False(t, manual.Step())
	gate.Resolve(1)
	assert.Equal(t, []string{"root"}, did, "waking only queues")
	assert.Equal(t, 8, manual.Drain())
	assert.Equal(t, []string{"root", "a1", "b1", "c1", "a2", "b2", "c2", "joined"}, did)
	assert.NoError(t, future.Result().Err())
}

func TestAHopIsQueuedBeforeTheStepThatMadeItEnds(t *testing.T) {
	here, there := executor.NewManual(), executor.NewManual()
	future := void(here, func(ctx context.Context) error {
		_, err := void(there, safepoint.Check).Await(ctx)
		return err
	}).Detach(t.Context())
	assert.Equal(t, []int{1, 1, 1}, []int{here.Drain(), there.Drain(), here.Drain()})
	assert.NoError(t, future.Result().Err())
}

func TestManualSkipsAWithdrawnTurn(t *testing.T) {
	manual := executor.NewManual()
	future := void(manual, safepoint.Check).Detach(t.Context())
	future.Cancel(nil)
	_, err := future.Await(t.Context())
	assert.ErrorIs(t, err, task.ErrNotStarted)
	assert.False(t, manual.Step())
}

// counting wraps another executor, and is not comparable.
type counting struct {
	inner executor.Executor
	count func(delta int)
}

func (c counting) Add(t *executor.Turn)  { c.count(+1); c.inner.Add(t) }
func (c counting) Done(t *executor.Turn) { c.count(-1); c.inner.Done(t) }

func TestAPolicyCanWrapAQueue(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var balance, calls atomic.Int64
		policy := counting{executor.NewSerial("inner"), func(d int) { balance.Add(int64(d)); calls.Add(1) }}
		_, err := void(policy, func(ctx context.Context) error {
			_, err := void(policy, safepoint.Yield).Await(ctx)
			return err
		}).Await(ctx)
		require.NoError(t, err)
		assert.Zero(t, balance.Load())
		assert.Positive(t, calls.Load())
	})
}

func TestMisusePanicsNameTheCall(t *testing.T) {
	assert.PanicsWithValue(t, `executor: NewParallel("p", 0): n must be at least 1`, func() { executor.NewParallel("p", 0) })

	manual := executor.NewManual()
	void(manual, func(context.Context) error {
		assert.PanicsWithValue(t, "executor: Manual.Step called during another Step", func() { manual.Step() })
		return nil
	}).Detach(t.Context())
	assert.Equal(t, 1, manual.Drain())
}

func TestLanesShareOneLimitAndTheLowestIsNotStarved(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		lanes := executor.NewPriority("cpu", 1, 3)
		var order strings.Builder // the shared limit orders the writes
		tasks := []*task.Task[struct{}]{void(lanes[2], func(context.Context) error {
			time.Sleep(time.Second)
			assert.Equal(t, executor.Stats{Queued: 20}, lanes[0].Stats())
			assert.Equal(t, executor.Stats{Running: 1, Queued: 3}, lanes[2].Stats())
			return nil
		})}
		for _, level := range slices.Concat([]int{2, 2, 2, 1, 1, 1}, make([]int, 20)) {
			tasks = append(tasks, void(lanes[level], func(context.Context) error { fmt.Fprint(&order, level); return nil }))
		}
		_, err := task.All(ctx, tasks...)
		require.NoError(t, err)
		assert.Equal(t, "00000000120000000120000012", order.String())
		assert.Equal(t, "cpu/2", lanes[2].String())
	})
}

func TestAHighLaneThatOnlyYieldsLetsALowOneRun(t *testing.T) {
	lanes, done := executor.NewPriority("cpu", 1, 2), false
	require.NoError(t, task.Join(t.Context(),
		void(lanes[0], func(ctx context.Context) (err error) {
			for !done && err == nil {
				err = safepoint.Yield(ctx)
			}
			return err
		}),
		void(lanes[1], func(context.Context) error { done = true; return nil })))
}

func TestACancelledTaskInALowLaneGoesAheadOfEveryLane(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		lanes, start := executor.NewPriority("cpu", 1, 2), time.Now()
		tasks := []*task.Task[struct{}]{task.NewVoid("low", func(ctx context.Context) error {
			defer func() { assert.Equal(t, 2*time.Second, time.Since(start)) }()
			_ = task.Sleep(ctx, time.Hour)
			return nil
		}).Timeout(1500 * time.Millisecond).On(lanes[1])}
		for range 20 {
			tasks = append(tasks, void(lanes[0], func(context.Context) error { time.Sleep(time.Second); return nil }))
		}
		_, err := task.New("owner", func(ctx context.Context) ([]struct{}, error) {
			low := tasks[0].Detach(ctx)
			_ = safepoint.Yield(ctx)
			defer low.AwaitTry(ctx)
			return task.All(ctx, tasks[1:]...)
		}).On(lanes[1]).Await(ctx)
		require.NoError(t, err)
	})
}

func TestAnEarlierCancellationMakesNoLaterRequestUrgent(t *testing.T) {
	for range 20 {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			lanes := executor.NewPriority("cpu", 1, 2)
			sleep := func(ctx context.Context) error { return task.Sleep(ctx, time.Hour) }
			task.NewVoid("leaves a spare turn", sleep).On(lanes[0]).Timeout(time.Second).AwaitTry(ctx)

			var order testkit.Journal
			note := func(name string) func(context.Context) error {
				return func(context.Context) error { order.Add(name); time.Sleep(time.Second); return nil }
			}
			_, err := void(lanes[1], func(ctx context.Context) error {
				// Enough waits under one context for it to be watched, and then it ends.
				task.NewVoid("t", func(ctx context.Context) error {
					for range 5 {
						void(lanes[0], func(context.Context) error { time.Sleep(time.Second); return nil }).Detach(ctx)
						_ = safepoint.Yield(ctx)
					}
					return nil
				}).Timeout(time.Hour).AwaitTry(ctx)
				void(lanes[1], note("low")).Detach(ctx)
				void(lanes[0], note("high")).Detach(ctx)
				defer order.Add("yielder")
				return safepoint.Yield(ctx)
			}).Await(ctx)
			require.NoError(t, err)
			assert.Equal(t, "high low yielder", order.String())
		})
	}
}
