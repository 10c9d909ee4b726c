package stream_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/multierr"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/stream"
	"github.com/cotask/cotask/trycontainer"
)

// paced yields each number after that many seconds, and then ends with err.
func paced(name string, err error, seconds ...int) ints {
	return stream.Generate(name, func(ctx context.Context, yield func(int) error) error {
		for _, n := range seconds {
			if err := task.Sleep(ctx, time.Duration(n)*time.Second); err != nil {
				return err
			}
			if err := yield(n); err != nil {
				return err
			}
		}
		return err
	})
}

func TestFirstFollowsTheFirstStreamThatGivesAValue(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		start, unwoundAt := time.Now(), time.Duration(0)
		slow := stalling(0, func() error { unwoundAt = time.Since(start); return errOther })
		var times []time.Duration
		err := stream.ForEach(ctx, stream.First(failing(task.Permanent(errOther)), count(0, nil), slow, paced("late", nil, 3, 1), paced("winner", errBoom, 2, 5)),
			func(context.Context, int) error {
				times = append(times, time.Since(start))
				return nil
			})
		assert.Same(t, errBoom, err, "only the winner's error counts")
		assert.Equal(t, []time.Duration{2 * time.Second, 7 * time.Second}, times)
		assert.Equal(t, 3*time.Second, unwoundAt)
	})
}

func TestFirstReportsEveryFailureIfNoStreamGivesAValue(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		err := loopError(ctx, stream.First(paced("a", errBoom), count(0, nil), paced("b", errOther)))
		assert.ElementsMatch(t, []error{errBoom, errOther}, multierr.Errors(err))
		require.ErrorContains(t, err, `"b": other`)

		assert.Same(t, errBoom, loopError(testkit.Within(ctx, t, time.Second), stream.First(failing(errBoom), paced("late", nil, 9))))
		require.ErrorIs(t, loopError(testkit.Within(ctx, t, time.Second), stream.First(paced("late", nil, 9))), context.DeadlineExceeded)
		require.NoError(t, loopError(ctx, stream.First(count(0, nil), count(0, nil))))
		require.ErrorIs(t, loopError(ctx, stream.First[int]()), task.ErrNoTasks)
	})
}

func TestFirstLosesNoValueOrPanicOfALoser(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var fs files
		opening := func() *stream.Stream[*file] {
			return stream.Map("open", 3, count(5, nil), fs.Open).OnDiscard((*file).Close)
		}
		got, err := stream.Collect(ctx, stream.First(opening(), opening(), opening()))
		require.NoError(t, err)
		assert.Len(t, got, 5)
		assert.EqualValues(t, 5, fs.open.Load())

		ended := trycontainer.Catch(func() ([]int, error) {
			return stream.Collect(ctx, stream.First(paced("winner", nil, 1, 60), stalling(0, func() error { panic("bug") })))
		})
		assert.Equal(t, "bug", testkit.PanicValue(ended))
	})
}

func TestAnUndoThatFailsInALoserOfFirstIsLogged(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		logs := testkit.Logs(t)
		late := stream.Map("late", 1, count(1, nil), func(ctx context.Context, i int) (int, error) {
			task.Undo(ctx, 0, func(context.Context) error { return errBoom })
			_ = anHour(ctx)
			return i, nil
		})
		require.NoError(t, loopError(ctx, stream.First(paced("winner", nil, 1), late)))
		assert.Contains(t, logs.String(), "boom")
	})
}

func TestALoserOfFirstThatNeverBeganIsReleasedAtOnce(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		w, loser := stream.Pipe[int](ctx, 0)
		failed, broken := stream.Pipe[int](ctx, 0)
		failed.Close(errBoom)
		require.NoError(t, stream.ForEach(ctx, stream.First(count(1, nil), loser, broken), func(ctx context.Context, _ int) error {
			require.NoError(t, anHour(ctx))
			require.ErrorIs(t, w.Send(ctx, 0), stream.ErrClosed)
			return nil
		}))
	})
}
