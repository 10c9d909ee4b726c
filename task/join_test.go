package task_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/multierr"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/sched/gls"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/trycontainer"
)

func TestJoinGivesTypedValues(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		elapsed := stopwatch()
		number := after(time.Second, 7, nil)
		word := task.New("word", func(ctx context.Context) (string, error) { return "seven", task.Sleep(ctx, time.Second) })
		require.NoError(t, task.Join(ctx, number, word))
		assert.Equal(t, 7, number.Value())
		assert.Equal(t, "seven", word.Value())
		assert.Equal(t, time.Second, elapsed())
	})
}

func TestEmptyGroupsSucceed(t *testing.T) {
	ctx := cancelledAfter(t.Context(), t, 0)
	assert.NoError(t, task.Join(ctx))
	assert.NoError(t, errOf(task.All[int](ctx)))
	assert.Empty(t, task.AllTry[int](ctx))
	assert.NoError(t, errOf(task.Map(ctx, "m", 0, nil, func(context.Context, int) (int, error) { return 0, errBoom })))
}

func TestEchoesAreNotReported(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var tasks []intTask
		for i := range 9 {
			tasks = append(tasks, task.New("sibling", func(ctx context.Context) (int, error) {
				err := forever(ctx)
				return 0, []error{err, ctx.Err(), context.Cause(ctx), fmt.Errorf("query: %w", ctx.Err())}[i%4]
			}).Timeout(time.Hour))
		}
		assert.Same(t, errBoom, errOf(task.All(ctx, append(tasks, after(time.Second, 0, errBoom))...)))
	})
}

func TestASiblingIsToldOfAFailureButDoesNotMatchIt(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		long := fmt.Errorf("%w %s", sql.ErrNoRows, strings.Repeat("x", 1000))
		sibling := after(time.Hour, 0, nil)
		require.Same(t, long, task.Join(ctx, sibling, task.NewVoid("find user", sleeping(time.Second, long))))

		echo := sibling.Result().Err()
		assert.ErrorIs(t, echo, context.Canceled)
		assert.NotErrorIs(t, echo, sql.ErrNoRows)
		assert.EqualError(t, echo, `context canceled: task "find user" failed: `+long.Error()[:200]+"…")
	})
}

func TestARealErrorJoinedWithTheCancellationIsReported(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		err := task.Join(ctx, after(time.Second, 0, errBoom), task.NewVoid("sibling", func(ctx context.Context) error {
			return errors.Join(forever(ctx), errOther)
		}))
		assert.ErrorIs(t, err, errBoom)
		assert.ErrorIs(t, err, errOther)
	})
}

func TestRealFailuresAreFlattenedEarliestFirstAndNoneTwice(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		nested := task.NewVoid("nested", func(ctx context.Context) error {
			task.Defer(ctx, 0, func(context.Context) error { return io.EOF })
			_ = task.Sleep(context.WithoutCancel(ctx), 3*time.Second)
			return ctx.Err()
		})
		err := task.Join(ctx, nested, stubborn(2*time.Second, 0, errOther), stubborn(time.Second, 0, errBoom), stubborn(4*time.Second, 0, errBoom))
		assert.Equal(t, []error{errBoom, errOther, io.EOF}, multierr.Errors(err))
		assert.NotErrorIs(t, err, context.Canceled)
	})
}

func TestAChildsOwnTimeoutIsAFailureEvenUnderAnExpiredParent(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		ctx, stop := context.WithTimeout(ctx, 2*time.Second)
		defer stop()
		slow := task.NewVoid("slow", func(ctx context.Context) error {
			_ = task.Sleep(context.WithoutCancel(ctx), time.Minute)
			return ctx.Err()
		})
		assert.EqualError(t, task.Join(ctx, slow.Timeout(time.Second), after(time.Hour, 0, nil)),
			`context deadline exceeded: task "slow" timed out after 1s`)
	})
}

func TestTheCancellationIsTheResultOnlyIfNothingElseIs(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		cancelled := func() context.Context { return cancelledAfter(ctx, t, time.Second) }
		assertCancelled(t, task.Join(cancelled(), value(1), bare("a"), bare("b")))
		assert.Same(t, errBoom, task.Join(cancelled(), bare("a"), stubborn(time.Minute, 0, errBoom)))
		assert.NoError(t, task.Join(cancelled(), value(1), stubborn(time.Minute, 0, nil)))
		assert.Same(t, context.Canceled, task.Join(ctx, after(0, 0, context.Canceled), bare("b")), "nobody's echo")
	})
}

func TestSlotIHoldsInputIsOutcomeInEveryOrder(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		for failing := range 1 << 4 {
			for order := range 4 * 4 * 4 * 4 {
				if order%5 != failing%5 { // a fifth of the orders for each pattern, and all of them overall
					continue
				}
				tasks, want := make([]intTask, 4), make([]trycontainer.Try[int], 4)
				for i := range tasks {
					want[i] = trycontainer.Of(i, nil)
					if failing>>i&1 == 1 {
						want[i] = trycontainer.Of(0, fmt.Errorf("task %d", i))
					}
					v, err := want[i].Get()
					tasks[i] = after(time.Duration(order>>(2*i)&3), v, err)
				}
				require.Equal(t, want, task.AllTry(ctx, tasks...))
			}
		}
	})
}

func TestAllTryKeepsWhatFinishedBeforeADeadline(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		ctx, stop := context.WithTimeout(ctx, 5*time.Second)
		defer stop()
		values, err := trycontainer.Collect(task.AllTry(ctx, after(time.Second, 1, nil), after(2*time.Second, 2, nil), after(10*time.Second, 3, nil)))
		assert.Equal(t, []int{1, 2, 0}, values)
		assert.Equal(t, context.DeadlineExceeded, err)
	})
}

func TestAllTryReceivesAPanicOrGoexitAndCancelsNobody(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		logs := testkit.Logs(t)
		exits := task.New("exits", func(context.Context) (int, error) { runtime.Goexit(); return 0, nil })
		results := task.AllTry(ctx, exits, panics(0, "boom"), after(time.Millisecond, 3, nil))
		assert.Same(t, trycontainer.ErrGoexit, results[0].Err())
		assert.Equal(t, "boom", testkit.PanicValue(results[1]))
		assert.Equal(t, trycontainer.Of(3, nil), results[2])
		require.NoError(t, task.Sleep(ctx, time.Minute))
		assert.Empty(t, logs.Entries(), "it was delivered")
	})
}

func TestReturnMeansStopped(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		elapsed, written := stopwatch(), false
		err := task.Join(ctx, after(time.Nanosecond, 0, errBoom), task.NewVoid("slow to stop", func(ctx context.Context) error {
			task.Defer(ctx, time.Hour, func(ctx context.Context) error {
				defer func() { written = true }()
				return task.Sleep(ctx, time.Second)
			})
			return forever(ctx)
		}))
		assert.Same(t, errBoom, err)
		assert.True(t, written)
		assert.Equal(t, time.Second+time.Nanosecond, elapsed())
	})
}

func TestAFailedGroupDiscardsEveryValueOnceBeforeItReturns(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var events testkit.Journal
		track := func(t intTask) intTask {
			return t.OnDiscard(func(v int) { events.Add(fmt.Sprint("discard:", v)) }).
				Finally(func(r trycontainer.Try[int]) { events.Add(fmt.Sprint("finally:", r.ValueOr(-1))) })
		}
		early, late, untracked := track(value(1)), track(stubborn(time.Minute, 2, nil)), value(3)
		values, err := task.All(ctx, early, late, untracked, track(after(time.Second, 4, errBoom)))
		assert.Nil(t, values)
		assert.Same(t, errBoom, err)
		assert.Equal(t, "finally:1 finally:-1 finally:2 discard:1 discard:2", events.String())
		for _, discarded := range []intTask{early, late, untracked} {
			assert.ErrorIs(t, discarded.Result().Err(), task.ErrDiscarded)
			assert.Panics(t, func() { discarded.Value() })
		}
	})
}

func TestAPanicCancelsAtOnceAndWhatItDisplacesIsLogged(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		logs, elapsed := testkit.Logs(t), stopwatch()
		assert.Equal(t, "first", raised(func() {
			_ = task.Join(ctx, panics(time.Millisecond, "first"), panics(2*time.Millisecond, "second"),
				stubborn(3*time.Millisecond, 0, errOther), after(time.Hour, 0, nil))
		}))
		assert.Equal(t, 3*time.Millisecond, elapsed())
		require.Len(t, logs.Entries(), 2)
		assert.Contains(t, logs.Entries()[0], "panic: second")
		assert.Contains(t, logs.Entries()[1], "error=other")
	})
}

func TestLoggingOfAGroupsPanicsIsCapped(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		logs := testkit.Logs(t)
		tasks := []intTask{stubborn(time.Minute, 0, nil)}
		for range 100 {
			tasks = append(tasks, panics(0, "boom"))
		}
		assert.Equal(t, "boom", raised(func() { _, _ = task.All(ctx, tasks...) }))
		assert.Len(t, logs.Entries(), 12, "ten overdue, their count, and the displaced")
		assert.Contains(t, logs.String(), "count=90")
		assert.Contains(t, logs.String(), "and 89 more")
	})
}

func TestGoexitInAnySiblingReachesTheOwnerAfterTheJoin(t *testing.T) {
	testkit.OnEachExecutor(t, func(t *testing.T, ctx context.Context, e executor.Executor) {
		for position := range 3 {
			discarded := 0
			tasks := slices.Insert([]intTask{
				stubborn(time.Minute, 1, nil).OnDiscard(func(int) { discarded++ }), bare("cancelled"),
			}, position, task.New("exits", func(ctx context.Context) (int, error) {
				_ = task.Sleep(ctx, time.Second)
				runtime.Goexit()
				return 0, nil
			}))
			ending := testkit.Ending(func() error {
				return task.NewVoid("owner", func(ctx context.Context) error { return errOf(task.All(ctx, tasks...)) }).On(e).AwaitTry(ctx).Err()
			})
			assert.True(t, ending.Unwound())
			assert.Same(t, trycontainer.ErrGoexit, ending.Err())
			assert.Equal(t, 1, discarded)
		}
	})
}

func TestAcceptedWorkRunsUnlessItHasToQueue(t *testing.T) {
	for e, want := range map[executor.Executor]int64{executor.Default(): 100, executor.NewSerial("serial"): 1} {
		var ran, finished atomic.Int64
		tasks := make([]intTask, 100)
		for i := range tasks {
			tasks[i] = task.New("t", func(context.Context) (int, error) { ran.Add(1); return 0, errBoom }).
				Finally(func(trycontainer.Try[int]) { finished.Add(1) })
		}
		on(t.Context(), t, e, func(ctx context.Context) { assert.Same(t, errBoom, errOf(task.All(ctx, tasks...))) })
		assert.Equal(t, want, ran.Load())
		assert.EqualValues(t, 100, finished.Load())
	}
}

func TestOnTheDefaultExecutorEverySiblingMakesProgress(t *testing.T) {
	for _, shape := range []struct{ fan, depth, leaves int }{{2, 1, 2}, {5, 1, 5}, {3000, 1, 3000}, {2, 8, 256}, {10, 3, 1000}} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			var arrived sync.WaitGroup
			arrived.Add(shape.leaves)
			var tree func(depth int) voidTask
			tree = func(depth int) voidTask {
				return task.NewVoid("node", func(ctx context.Context) error {
					if depth == 0 {
						arrived.Done()
						arrived.Wait() // a wait that the library cannot see
						return nil
					}
					children := make([]voidTask, shape.fan)
					for i := range children {
						children[i] = tree(depth - 1)
					}
					return errOf(task.All(ctx, children...))
				})
			}
			assert.NoError(t, errOf(tree(shape.depth).Await(ctx)))
		})
	}
}

func TestAnExecutorIsFreeWhenAGroupOnItReturns(t *testing.T) {
	pool := executor.NewParallel("pool", 2)
	for range 500 {
		require.NoError(t, task.Join(t.Context(), value(1).On(pool), value(2).On(pool), value(3).On(pool), value(4)))
		require.Zero(t, pool.Stats())
	}
}

func TestABoundedNumberOfGoroutinesBeginWithTheStackThatTheirBodyNeeds(t *testing.T) {
	if !gls.Fast {
		t.Skip("needs to know the stack's size")
	}
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // the collector resizes stacks too
	runtime.GC()

	// Stack sizes are learned by the address of the body's code. So the body is made outside roomy,
	// where the compiler would copy it for each call that it inlines.
	const total = 5000
	var grown atomic.Int64
	body := func(ctx context.Context) error {
		if gls.StackSize() >= 16<<10 {
			grown.Add(1)
		}
		useStack(12)
		return task.Sleep(ctx, time.Second)
	}
	roomy := func(width int) (share float64) {
		grown.Store(0)
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			for range total / width {
				tasks := make([]voidTask, width)
				for i := range tasks {
					tasks[i] = task.NewVoid("t", body)
				}
				require.NoError(t, errOf(task.All(ctx, tasks...)))
			}
		})
		return float64(grown.Load()) / total
	}
	roomy(10) // another test's body may have the same hash, and its size holds until this one is measured
	assert.Greater(t, roomy(10), 0.9)
	assert.InDelta(t, 0.12, roomy(total), 0.1, "about 512 of those that are alive at once")
}

//go:noinline
func useStack(kilobytes int) byte {
	var room [1 << 10]byte
	if kilobytes > 1 {
		room[kilobytes] = useStack(kilobytes - 1)
	}
	return room[kilobytes/2]
}
