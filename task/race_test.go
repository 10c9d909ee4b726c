package task_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/multierr"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/trycontainer"
)

func TestRaceGivesTheFirstValueOrFailure(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		elapsed := stopwatch()
		v, err := task.Race(ctx, after(time.Hour, 1, nil), after(time.Second, 2, nil))
		require.NoError(t, err)
		assert.Equal(t, 2, v)
		assert.Same(t, errBoom, errOf(task.Race(ctx, after(time.Hour, 1, nil), after(time.Second, 0, errBoom))))
		assert.Equal(t, 2*time.Second, elapsed())
	})
}

func TestAWonRaceWaitsForItsLosersDiscardsTheirValuesAndDropsTheirErrors(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		logs, elapsed := testkit.Logs(t), stopwatch()
		var discarded []int
		note := func(v int) { discarded = append(discarded, v) }
		loser, winner := stubborn(time.Minute, 1, nil).OnDiscard(note), after(time.Second, 2, nil).OnDiscard(note)
		v, err := task.Race(ctx, loser, winner, stubborn(2*time.Second, 0, errBoom))
		require.NoError(t, err)
		assert.Equal(t, 2, v)
		assert.Equal(t, []int{1}, discarded)
		assert.ErrorIs(t, loser.Result().Err(), task.ErrDiscarded)
		assert.Equal(t, 2, winner.Value())
		assert.Equal(t, time.Minute, elapsed())
		assert.Empty(t, logs.Entries())
	})
}

func TestALostRaceKeepsEveryRealFailureAndDiscardsALateValue(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		late := stubborn(time.Minute, 1, nil)
		_, err := task.Race(ctx, late, stubborn(2*time.Second, 0, errOther), after(time.Second, 0, errBoom))
		assert.Equal(t, []error{errBoom, errOther}, multierr.Errors(err))
		assert.ErrorIs(t, late.Result().Err(), task.ErrDiscarded)
	})
}

func TestALosersPanicIsRaisedAndTheWinnersValueDiscarded(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		for _, loser := range []intTask{
			panics(2*time.Millisecond, "boom"),
			stubborn(2*time.Millisecond, 2, nil).OnDiscard(func(int) { panic("boom") }),
		} {
			winner := after(time.Millisecond, 1, nil)
			assert.Equal(t, "boom", raised(func() { _, _ = task.Any(ctx, winner, loser) }))
			assert.ErrorIs(t, winner.Result().Err(), task.ErrDiscarded)
		}
		elapsed := stopwatch()
		assert.Equal(t, "boom", raised(func() { _, _ = task.Any(ctx, after(time.Hour, 1, nil), panics(time.Second, "boom")) }))
		assert.Equal(t, time.Second, elapsed())
	})
}

func TestAnyGivesTheFirstValueOrEveryFailure(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		v, err := task.Any(ctx, after(1, 0, errBoom), after(2, 7, nil), after(3, 8, nil))
		require.NoError(t, err)
		assert.Equal(t, 7, v)
		assert.Equal(t, []error{errOther, errBoom}, multierr.Errors(errOf(task.Any(ctx, after(2, 0, errBoom), after(1, 0, errOther)))))
	})
}

func TestARaceUnderCancellation(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		assertCancelled(t, errOf(task.Any(cancelledAfter(ctx, t, 0), value(1))))
		assertCancelled(t, errOf(task.Race(cancelledAfter(ctx, t, time.Second), bare("a"), bare("b"))))
		v, err := task.Race(cancelledAfter(ctx, t, time.Second), bare("a"), stubborn(time.Minute, 7, nil))
		require.NoError(t, err, "a late success still wins")
		assert.Equal(t, 7, v)
	})
}

func TestQuorumGivesFinishingOrderAndFailsOnceOutOfReach(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		values, err := task.Quorum(ctx, 2, after(3, 3, nil), after(time.Hour, 0, nil), after(2, 0, errBoom), after(1, 1, nil))
		require.NoError(t, err)
		assert.Equal(t, []int{1, 3}, values)

		elapsed, early := stopwatch(), value(1)
		values, err = task.Quorum(ctx, 3, early, after(time.Second, 0, errBoom), after(2*time.Second, 0, errOther), after(time.Hour, 0, nil))
		assert.Nil(t, values)
		assert.Equal(t, []error{errBoom, errOther}, multierr.Errors(err))
		assert.Equal(t, 2*time.Second, elapsed())
		assert.ErrorIs(t, early.Result().Err(), task.ErrDiscarded)
	})
}

func TestTooFewTasksIsAnErrorAndSettlesThem(t *testing.T) {
	ctx, unused := t.Context(), value(1)
	assert.ErrorIs(t, errOf(task.Race[int](ctx)), task.ErrNoTasks)
	assert.ErrorIs(t, errOf(task.Any[int](ctx)), task.ErrNoTasks)
	assert.ErrorIs(t, errOf(task.Hedge[int](ctx, 0)), task.ErrNoTasks)
	assert.EqualError(t, errOf(task.Quorum(ctx, 2, unused)), "too few tasks: 1 given, 2 needed")
	assert.ErrorIs(t, unused.Result().Err(), task.ErrNotStarted)

	unused = value(1)
	values, err := task.Quorum(ctx, 0, unused)
	require.NoError(t, err)
	assert.Empty(t, values)
	assert.ErrorIs(t, unused.Result().Err(), task.ErrNotStarted)
	assert.PanicsWithValue(t, "task: Quorum of -1", func() { _, _ = task.Quorum[int](ctx, -1) })
}

func TestHedgeStartsTheNextAfterTheDelayOrAFailureAndNoneAfterAWin(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var starts testkit.Journal
		elapsed := stopwatch()
		timed := func(inner intTask) intTask {
			return task.New("mirror", func(ctx context.Context) (int, error) {
				starts.Add(elapsed().String())
				return inner.Await(ctx)
			})
		}
		unused := timed(value(5))
		v, err := task.Hedge(ctx, 10*time.Second,
			timed(after(time.Hour, 1, nil)), timed(after(3*time.Second, 0, errBoom)),
			timed(after(time.Hour, 3, nil)), timed(after(time.Second, 4, nil)), unused)
		require.NoError(t, err)
		assert.Equal(t, 4, v)
		require.NoError(t, task.Sleep(ctx, time.Hour))
		assert.Equal(t, "0s 10s 13s 23s", starts.String())
		assert.ErrorIs(t, unused.Result().Err(), task.ErrNotStarted)
	})
}

func TestAPermanentErrorSaysNothingOfTheOtherTasks(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		mirrors := func() []intTask {
			return []intTask{after(time.Second, 0, task.Permanent(errBoom)), after(time.Minute, 7, nil)}
		}
		assert.Equal(t, trycontainer.Of(7, nil), trycontainer.Of(task.Hedge(ctx, time.Hour, mirrors()...)))
		assert.Equal(t, trycontainer.Of(7, nil), trycontainer.Of(task.Any(ctx, mirrors()...)))
		assert.Equal(t, trycontainer.Of([]int{7}, nil), trycontainer.Of(task.Quorum(ctx, 1, mirrors()...)))
		assert.True(t, task.IsPermanent(errOf(task.Quorum(ctx, 2, mirrors()...))))
	})
}

func TestATaskWithdrawnFromALostRaceIsNoFailure(t *testing.T) {
	on(t.Context(), t, executor.NewSerial("serial"), func(ctx context.Context) {
		slowToCancel := task.New("wide", func(ctx context.Context) (int, error) {
			for range 5000 {
				_, stop := context.WithCancel(ctx)
				defer stop()
			}
			return 0, forever(ctx)
		})
		assert.Same(t, errBoom, errOf(task.Race(ctx, slowToCancel, after(0, 0, errBoom), value(1), value(2))))
	})
}
