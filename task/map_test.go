package task_test

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/trycontainer"
)

func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

func TestMapKeepsOrderAndItsLimit(t *testing.T) {
	for limit, peak := range map[int]int{1: 1, 7: 7, 1000: 100, task.NoLimit: 100} {
		t.Run(strconv.Itoa(limit), func(t *testing.T) {
			everywhere(t, func(t *testing.T, ctx context.Context) {
				var inFlight testkit.Gauge
				home := task.CurrentExecutor(ctx)
				out, err := task.Map(ctx, "m", limit, upTo(100), func(ctx context.Context, i int) (int, error) {
					inFlight.Enter()
					defer inFlight.Leave()
					assert.Equal(t, home, task.CurrentExecutor(ctx))
					return i, task.Sleep(ctx, time.Duration(100-i))
				})
				require.NoError(t, err)
				assert.Equal(t, upTo(100), out)
				assert.Equal(t, peak, inFlight.Peak())
			})
		})
	}
}

func TestAfterAFailureNoWaitingItemRuns(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		ran := 0
		out, err := task.Map(ctx, "m", 1, upTo(1000), func(context.Context, int) (int, error) { ran++; return 1, errBoom })
		assert.Equal(t, make([]int, 1000), out, "a value that comes with an error was not made")
		assert.Same(t, errBoom, err)
		assert.Equal(t, 1, ran)
	})
}

func TestAMapCutShortWithNoFailureIsNoSuccess(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		item := func(ctx context.Context, i int) (int, error) {
			return stubborn(2*time.Second, i, nil).Await(context.WithoutCancel(ctx))
		}
		out, err := task.Map(cancelledAfter(ctx, t, time.Second), "m", 2, upTo(5), item)
		assert.Equal(t, []int{0, 1, 0, 0, 0}, out)
		assertCancelled(t, err)

		tries := task.MapTry(cancelledAfter(ctx, t, time.Second), "m", 2, upTo(5), item)
		assert.Equal(t, []trycontainer.Try[int]{trycontainer.Of(0, nil), trycontainer.Of(1, nil)}, tries[:2])
		for _, try := range append(tries[2:], task.MapTry(cancelledAfter(ctx, t, 0), "m", 2, upTo(5), item)...) {
			assert.ErrorIs(t, try.Err(), task.ErrNotStarted)
			assertCancelled(t, try.Err())
		}
	})
}

func TestMapTryGoesOnAfterEveryKindOfFailure(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		tries := task.MapTry(ctx, "m", 1, upTo(4), func(_ context.Context, i int) (int, error) {
			switch i {
			case 0:
				runtime.Goexit()
			case 1:
				panic("boom")
			case 2:
				return 0, errBoom
			}
			return i, nil
		})
		assert.Same(t, trycontainer.ErrGoexit, tries[0].Err())
		assert.Equal(t, "boom", testkit.PanicValue(tries[1]))
		assert.Equal(t, []trycontainer.Try[int]{trycontainer.Of(0, errBoom), trycontainer.Of(3, nil)}, tries[2:])
	})
}

func TestAnItemsPanicOrGoexitIsRaisedByMap(t *testing.T) {
	testkit.OnEachExecutor(t, func(t *testing.T, ctx context.Context, e executor.Executor) {
		for faulty := range 3 {
			run := func(fault func()) trycontainer.Try[struct{}] {
				return testkit.Ending(func() error {
					return errOf(task.New("owner", func(ctx context.Context) ([]int, error) {
						return task.Map(ctx, "m", 3, upTo(10), func(ctx context.Context, i int) (int, error) {
							if i == faulty {
								fault()
							}
							return 0, forever(ctx)
						})
					}).On(e).Await(ctx))
				})
			}
			var caught *trycontainer.PanicError
			require.ErrorAs(t, run(func() { panic("boom") }).Err(), &caught)
			assert.Equal(t, []string{"m", "owner"}, caught.Tasks)
			assert.Same(t, trycontainer.ErrGoexit, run(runtime.Goexit).Err())
		}
	})
}

func TestAnItemHasEndedBeforeAnotherTakesItsPlace(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var leases testkit.Gauge
		_, err := task.Map(ctx, "m", 2, upTo(9), func(ctx context.Context, i int) (int, error) {
			leases.Enter()
			task.Defer(ctx, time.Minute, func(ctx context.Context) error { defer leases.Leave(); return task.Sleep(ctx, time.Second) })
			return i, task.Sleep(ctx, time.Second)
		})
		require.NoError(t, err)
		assert.Equal(t, 2, leases.Peak())
	})
}

func TestTheErrorOfAnItemsCleanupIsThatItemsOwn(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		item := func(ctx context.Context, i int) (int, error) {
			task.Defer(ctx, 0, sleeping(0, map[int]error{1: errBoom}[i]))
			return 10 + i, nil
		}
		out, err := task.Map(ctx, "m", 1, upTo(3), item)
		assert.Equal(t, []int{10, 11, 0}, out, "nothing else can release the second")
		assert.Same(t, errBoom, err)
		assert.Equal(t, []trycontainer.Try[int]{trycontainer.Of(10, nil), trycontainer.Of(11, errBoom), trycontainer.Of(12, nil)}, task.MapTry(ctx, "m", 1, upTo(3), item))
	})
}

func TestAnItemsFailureReleasesItsKeepsAndNoOthers(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var kept [2]keeper
		task.MapTry(ctx, "m", 1, upTo(2), func(ctx context.Context, i int) (int, error) {
			return i, cmp.Or(errOf(task.NewVoid("get", kept[i].body).Timeout(time.Hour).Await(ctx)), []error{errBoom, nil}[i])
		})
		assert.Error(t, kept[0].ctx.Err())
		assert.NoError(t, kept[1].ctx.Err())
		kept[1].release()
		assert.Error(t, kept[1].ctx.Err())
	})
}

func TestAnItemsContextStaysItsOwnAfterItHasEnded(t *testing.T) {
	var first context.Context
	_, err := task.Map(t.Context(), "m", 1, upTo(2), func(ctx context.Context, i int) (int, error) {
		if i == 0 {
			first = ctx
		} else {
			assert.PanicsWithValue(t, "task: Defer outside a running task", func() { task.Defer(first, 0, nothing) })
		}
		return i, nil
	})
	assert.NoError(t, err)
}

func TestAFailedMapReturnsEveryValueThatItHasNotUndone(t *testing.T) {
	for name, end := range testkit.BadEndings(errBoom) {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, ctx context.Context) {
				testkit.Logs(t)
				var undone testkit.Journal
				var out []int
				ending := testkit.Ending(func() (err error) {
					out, err = task.Map(ctx, "m", 3, upTo(6), func(ctx context.Context, i int) (int, error) {
						if i%2 == 0 {
							task.Undo(ctx, time.Minute, func(ctx context.Context) error { undone.Add(fmt.Sprint(i)); return task.Sleep(ctx, 1) })
						}
						_ = task.Sleep(context.WithoutCancel(ctx), time.Duration(1+i/3*(6-i))*time.Second)
						if i == 5 {
							return 0, end()
						}
						return 10 + i, nil
					})
					return err
				})
				assert.Equal(t, "0 2 4", undone.String())
				if !ending.Unwound() {
					assert.Same(t, errBoom, ending.Err())
					assert.Equal(t, []int{0, 11, 0, 13, 0, 0}, out)
				}
			})
		})
	}
}

func TestAnItemAllocatesOnlyItsContext(t *testing.T) {
	in, same := upTo(10_000), func(_ context.Context, i int) (int, error) { return i, nil }
	assert.Less(t, testing.AllocsPerRun(10, func() { _, _ = task.Map(t.Context(), "m", 2, in, same) }), 10_100.0)
}

func TestNestedLimitsCannotHang(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		rows, err := task.Map(ctx, "rows", 1, upTo(3), func(ctx context.Context, _ int) ([]int, error) {
			return task.Map(ctx, "cells", 1, upTo(3), func(ctx context.Context, i int) (int, error) { return after(1, i, nil).Await(ctx) })
		})
		require.NoError(t, err)
		assert.Equal(t, [][]int{upTo(3), upTo(3), upTo(3)}, rows)
	})
}
