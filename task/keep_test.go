package task_test

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"runtime"
	"sync"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
)

// A keeper is a body that keeps its context.
type keeper struct {
	ctx     context.Context
	release func()
}

func (k *keeper) body(ctx context.Context) error {
	k.ctx, k.release = ctx, task.Keep(ctx)
	return nil
}

func TestKeepHoldsThroughEveryPairOfDerivers(t *testing.T) {
	for outerName, outer := range derivers {
		for innerName, inner := range derivers {
			t.Run(outerName+"/"+innerName, func(t *testing.T) {
				testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
					var k keeper
					var between context.Context
					require.NoError(t, outer(ctx, func(ctx context.Context) error {
						between = ctx
						return inner(context.WithValue(ctx, t, 1), k.body)
					}))
					require.NoError(t, k.ctx.Err())
					k.release()
					k.release()
					assert.ErrorContains(t, context.Cause(k.ctx), "task.Keep")
					assert.Error(t, between.Err())
				})
			})
		}
	}
}

func TestEveryKeepMustBeReleased(t *testing.T) {
	var a, b keeper
	require.NoError(t, task.Join(t.Context(), task.NewVoid("a", a.body), task.NewVoid("b", b.body)))
	a.release()
	require.NoError(t, b.ctx.Err())
	b.release()
	assert.Error(t, b.ctx.Err())
}

func TestAKeepReleasedEarlyCancelsNothingEarly(t *testing.T) {
	assert.NoError(t, task.Join(t.Context(), task.NewVoid("t", func(ctx context.Context) error {
		task.Keep(ctx)()
		return ctx.Err()
	})))
	task.Keep(t.Context())()
	assert.NoError(t, t.Context().Err())
}

func TestDeadlinesAndRealCancellationStillApplyToAKeptContext(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		var timed, cancelled keeper
		elapsed := stopwatch()
		require.NoError(t, task.Join(cancelledAfter(ctx, t, time.Minute),
			task.NewVoid("timed", timed.body).Timeout(time.Second), task.NewVoid("cancelled", cancelled.body)))
		assert.ErrorIs(t, forever(timed.ctx), context.DeadlineExceeded)
		assert.Equal(t, time.Second, elapsed())
		assertCancelled(t, forever(cancelled.ctx))
	})
}

func TestAFailureOrDiscardAroundAKeepReleasesIt(t *testing.T) {
	type body = func(context.Context) error
	for name, around := range map[string]func(context.Context, body){
		"the task fails": func(ctx context.Context, keep body) {
			task.AllTry(ctx, task.NewVoid("t", func(ctx context.Context) error { return errors.Join(keep(ctx), errBoom) }))
		},
		"its parent fails": func(ctx context.Context, keep body) {
			task.NewVoid("parent", func(ctx context.Context) error { return errors.Join(derivers["Join"](ctx, keep), errBoom) }).AwaitTry(ctx)
		},
		"a task fails around a Submit": func(ctx context.Context, keep body) {
			task.NewVoid("parent", func(ctx context.Context) error { return errors.Join(derivers["Submit"](ctx, keep), errBoom) }).AwaitTry(ctx)
		},
		"its parent panics": func(ctx context.Context, keep body) {
			task.NewVoid("parent", func(ctx context.Context) error { panic(derivers["Join"](ctx, keep)) }).AwaitTry(ctx)
		},
		"a sibling fails": func(ctx context.Context, keep body) {
			_ = task.Join(ctx, task.NewVoid("t", keep), after(1, 0, errBoom))
		},
		"it loses a race": func(ctx context.Context, keep body) {
			_, _ = task.Race(ctx, task.NewVoid("t", func(ctx context.Context) error { _ = forever(ctx); return keep(ctx) }), task.NewVoid("winner", nothing))
		},
		"the attempt fails": func(ctx context.Context, keep body) {
			task.NewVoid("t", func(ctx context.Context) error { return errors.Join(keep(ctx), errBoom) }).
				OrElse(func(error) (struct{}, error) { return struct{}{}, nil }).AwaitTry(ctx)
		},
		"its scope fails": func(ctx context.Context, keep body) {
			_ = task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error { return errors.Join(s.Submit(ctx, "t", keep), errBoom) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
				var k keeper
				var outermost context.Context
				require.NoError(t, derivers["Join"](ctx, func(ctx context.Context) error {
					outermost = ctx
					around(ctx, k.body)
					return nil
				}))
				assert.Error(t, k.ctx.Err())
				assert.Error(t, outermost.Err())
			})
		})
	}
}

func TestReleasedKeepsLeaveNothingInALongLivedTask(t *testing.T) {
	on(t.Context(), t, executor.Default(), func(ctx context.Context) {
		before := testkit.LiveHeap()
		for range 5000 {
			var k keeper
			require.NoError(t, errOf(task.NewVoid("early", func(ctx context.Context) error { task.Keep(ctx)(); return nil }).Await(ctx)))
			require.NoError(t, derivers["Join"](ctx, k.body))
			k.release()
		}
		assert.Less(t, testkit.LiveHeap()-before, int64(200_000))
	})
}

func TestWithoutCancelStopsTheReleaseOfAKeep(t *testing.T) {
	for name, derive := range derivers {
		t.Run(name, func(t *testing.T) {
			testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
				var k keeper
				var around context.Context
				err := derive(ctx, func(ctx context.Context) error {
					around = ctx
					background, stop := context.WithTimeout(context.WithoutCancel(ctx), time.Hour)
					t.Cleanup(stop)
					return cmp.Or(derive(background, k.body), errBoom)
				})
				require.ErrorIs(t, err, errBoom)
				assert.Error(t, around.Err())
				assert.NoError(t, k.ctx.Err())
				k.release()
				assert.Error(t, k.ctx.Err())
			})
		})
	}
}

func TestAContextThatIsKeptHoldsNoResult(t *testing.T) {
	type (
		result = *[1 << 10]byte
		body   = func(context.Context) (result, error)
	)
	var flight tasksync.Flight[int, result]
	for name, own := range map[string]func(context.Context, body){
		"Await":   func(ctx context.Context, fn body) { _, _ = task.New("t", fn).Timeout(time.Hour).Await(ctx) },
		"Abandon": func(ctx context.Context, fn body) { _, _ = task.New("t", fn).Abandon().Await(ctx) },
		"All":     func(ctx context.Context, fn body) { _, _ = task.All(ctx, task.New("t", fn), task.New("t", fn)) },
		"Race":    func(ctx context.Context, fn body) { _, _ = task.Race(ctx, task.New("t", fn), task.New("t", fn)) },
		"Detach":  func(ctx context.Context, fn body) { _, _ = task.New("t", fn).Detach(ctx).Await(ctx) },
		"Flight":  func(ctx context.Context, fn body) { _, _ = flight.Do(ctx, "t", 0, fn) },
		"Map": func(ctx context.Context, fn body) {
			_, _ = task.Map(ctx, "m", 1, upTo(2), func(ctx context.Context, _ int) (result, error) { return fn(ctx) })
		},
		"Start": func(ctx context.Context, fn body) {
			_ = task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
				task.New("t", fn).OnDiscard(func(result) {}).Start(s)
				task.New("t", fn).Start(s)
				return nil
			}, task.Limit(1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, ctx context.Context) {
				var mu sync.Mutex
				var contexts []context.Context
				var results []weak.Pointer[[1 << 10]byte]
				own(ctx, func(ctx context.Context) (result, error) {
					r := new([1 << 10]byte)
					return r, errOf(task.NewVoid("child", func(ctx context.Context) error {
						mu.Lock()
						defer mu.Unlock()
						contexts, results = append(contexts, ctx), append(results, weak.Make(r))
						return nil
					}).Await(context.WithoutCancel(ctx)))
				})
				require.NoError(t, task.Sleep(ctx, time.Second))
				runtime.GC()
				for _, r := range results {
					assert.Nil(t, r.Value())
				}
				assert.NotEmpty(t, contexts)
			})
		})
	}
}

func TestAShieldDoesNotCarryAKeepsReleasePastWithoutCancel(t *testing.T) {
	var k keeper
	require.Error(t, errOf(task.NewVoid("outer", func(ctx context.Context) error {
		ctx, lower := safepoint.Shield(context.WithoutCancel(ctx), time.Second)
		t.Cleanup(lower)
		return cmp.Or(errOf(task.NewVoid("inner", k.body).Timeout(time.Hour).Await(ctx)), errBoom)
	}).Await(t.Context())))
	assert.NoError(t, k.ctx.Err())
	k.release()
}

func TestAFailedAttemptReleasesItsKeepsWhateverModifiersLieBetween(t *testing.T) {
	for name, modify := range map[string]func(voidTask) voidTask{
		"Timeout":  func(t voidTask) voidTask { return t.Timeout(time.Hour) },
		"CancelOn": func(t voidTask) voidTask { return t.CancelOn(cancel.NewSource().Token()).Timeout(time.Hour) },
		"Abandon":  func(t voidTask) voidTask { return t.Abandon().Timeout(time.Hour) },
	} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			var first keeper
			require.NoError(t, errOf(modify(task.NewVoid("t", func(ctx context.Context) error {
				if first.ctx == nil {
					return cmp.Or(first.body(ctx), errBoom)
				}
				assert.Error(t, first.ctx.Err(), name)
				return nil
			})).Retry(task.RetryPolicy{MaxAttempts: 2}).Await(ctx)))
		})
	}
}

func TestAKeepReachesTheFramesAroundANewScopeThatIsStillOpen(t *testing.T) {
	for _, failure := range []error{nil, errBoom} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			var k keeper
			var s *task.Scope
			_, err := task.NewVoid("outer", func(ctx context.Context) error {
				s = task.NewScope(ctx, nil)
				return cmp.Or(errOf(task.NewVoid("member", k.body).Start(s).Await(ctx)), task.Sleep(ctx, 1), failure)
			}).Timeout(time.Hour).Await(ctx)
			assert.Equal(t, failure, err)
			assert.Equal(t, failure == nil, k.ctx.Err() == nil)
			k.release()
			assert.Error(t, k.ctx.Err())
			assert.NoError(t, s.Wait(ctx))
		})
	}
}

func TestAValueThatAPolicyDropsInATaskOfItsOwnIsReleased(t *testing.T) {
	var keepers []*keeper
	twice := func(ctx context.Context, call func(context.Context) error) error {
		return cmp.Or(errOf(task.NewVoid("first", call).Await(ctx)), errOf(task.NewVoid("second", call).Await(ctx)))
	}
	require.NoError(t, errOf(task.NewVoid("t", func(ctx context.Context) error {
		keepers = append(keepers, new(keeper))
		return keepers[len(keepers)-1].body(ctx)
	}).Through(twice).Timeout(time.Hour).Await(t.Context())))
	require.NoError(t, keepers[1].ctx.Err())
	keepers[1].release()
	assert.Error(t, keepers[1].ctx.Err(), "the first Keep is still held")
}

func TestTheRequestOfAResponseThatIsNotKeptIsToldWhy(t *testing.T) {
	var request context.Context
	require.NoError(t, errOf(task.New("get", func(ctx context.Context) (io.ReadCloser, error) {
		var stop context.CancelFunc
		request, stop = context.WithCancel(ctx) // as net/http does
		t.Cleanup(stop)
		return http.NoBody, nil
	}).Timeout(time.Hour).Await(t.Context())))
	assert.ErrorContains(t, context.Cause(request), "task.Keep")
}

func TestATimeoutsErrorHoldsNoContext(t *testing.T) {
	value := new([1 << 10]byte)
	reference := weak.Make(value)
	_, err := task.NewVoid("t", context.Cause).Timeout(0).Await(context.WithValue(t.Context(), t, value))
	require.ErrorIs(t, err, context.DeadlineExceeded)
	runtime.GC()
	assert.Nil(t, reference.Value())
	runtime.KeepAlive(err)
}

func TestAKeepInAMemberThatIsStillRunningReachesTheFramesAroundItsNewScope(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var k keeper
		var s *task.Scope
		require.NoError(t, errOf(task.NewVoid("outer", func(ctx context.Context) error {
			s = task.NewScope(ctx, nil)
			s.Go("member", func(ctx context.Context) error { return cmp.Or(k.body(ctx), task.Sleep(ctx, time.Minute)) })
			return task.Sleep(ctx, time.Second)
		}).Timeout(time.Hour).Await(ctx)))
		require.NoError(t, s.Wait(ctx))
		assert.NoError(t, k.ctx.Err())
		k.release()
		assert.Error(t, k.ctx.Err())
	})
}

func TestAFailureReleasesAKeepThatTheTasksLastCleanupHasMade(t *testing.T) {
	on(t.Context(), t, executor.Default(), func(ctx context.Context) {
		var k keeper
		_, err := task.NewVoid("t", nothing).Through(func(ctx context.Context, _ func(context.Context) error) error {
			task.Defer(ctx, 0, func(context.Context) error { return errOf(task.NewVoid("kept", k.body).Timeout(time.Hour).Await(ctx)) })
			return errBoom
		}).Await(ctx)
		require.ErrorIs(t, err, errBoom)
		assert.Error(t, k.ctx.Err())
	})
}
