package task_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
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
