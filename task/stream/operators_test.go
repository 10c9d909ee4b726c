package stream_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/stream"
	"github.com/cotask/cotask/task/tasksync"
)

func TestGenerateRunsOnlyWhileTheLoopWaits(t *testing.T) {
	for readAhead, want := range []string{"make0 use0 make1 use1 make2 use2", "make0 make1 use0 make2 use1 use2", "make0 make1 make2 use0 use1 use2"} {
		everywhere(t, func(t *testing.T, ctx context.Context) {
			var events testkit.Journal
			for i := range stream.Generate(ctx, "g", func(_ context.Context, yield func(int) error) (err error) { //nolint:errcheck // only the items matter here
				for i := 0; i < 3 && err == nil; i++ {
					events.Add(fmt.Sprint("make", i))
					err = yield(i)
				}
				return err
			}, stream.ReadAhead[int](readAhead)) {
				require.NoError(t, task.Sleep(ctx, time.Second))
				events.Add(fmt.Sprint("use", i))
			}
			assert.Equal(t, want, events.String())
		})
	}
}

func TestAPipeDeliversItsItemsAndThenItsError(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		for _, closeWith := range []error{nil, errBoom, tasksync.ErrClosed} {
			w, s := stream.Pipe[int](ctx, task.NoLimit)
			require.NoError(t, errors.Join(w.Send(ctx, 0), w.Send(ctx, 1)))
			w.Close(closeWith)
			got, err := drain(t, s)
			assert.Equal(t, upTo(2), got)
			assert.Equal(t, closeWith, err)
			assert.PanicsWithValue(t, "stream: a Pipe can be ranged over only once", func() { _, _ = drain(t, s) })
		}
	})
}

func TestAPipeWhoseLoopIsLeftLosesNothing(t *testing.T) {
	logs := testkit.Logs(t)
	for _, closeFirst := range []bool{true, false} {
		var discarded []int
		w, s := stream.Pipe(t.Context(), 2, stream.OnDiscard(func(i int) { discarded = append(discarded, i) }))
		require.NoError(t, errors.Join(w.Send(t.Context(), 0), w.Send(t.Context(), 1)))
		if closeFirst {
			w.Close(errBoom)
		}
		for range s { //nolint:errcheck // only the items matter here
			break
		}
		w.Close(map[bool]error{true: stream.ErrClosed, false: errors.Join(stream.ErrClosed, errBoom)}[closeFirst])
		assert.Equal(t, []int{1}, discarded)
	}
	assert.Len(t, logs.Entries(), 2)
}

func TestCompletedYieldsInFinishingOrderAndDiscardsTheRest(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var discarded []int
		after := func(seconds int, err error) *task.Task[int] {
			return task.New("t", func(ctx context.Context) (int, error) {
				return seconds, cmp.Or(task.Sleep(ctx, time.Duration(seconds)*time.Second), err)
			}).OnDiscard(func(i int) { discarded = append(discarded, i) })
		}
		got, err := drain(t, stream.Completed(ctx, after(9, nil), after(2, nil), after(3, errBoom), after(1, nil)))
		assert.Equal(t, []int{1, 2}, got)
		assert.Same(t, errBoom, err)

		first, second, third := after(1, nil), after(2, nil), after(9, nil)
		for range stream.Completed(ctx, first, second, third) { //nolint:errcheck // only the items matter here
			require.NoError(t, task.Sleep(ctx, 2*time.Second))
			break
		}
		assert.Equal(t, []int{2}, discarded)
		assert.Equal(t, 1, first.Value())
		assert.ErrorIs(t, second.Result().Err(), task.ErrDiscarded)
		assert.ErrorIs(t, third.Result().Err(), context.Canceled)

		cancelled, stop := context.WithCancel(ctx)
		stop()
		unstarted := after(1, nil)
		_, err = drain(t, stream.Completed(cancelled, unstarted))
		assert.ErrorIs(t, err, context.Canceled)
		assert.ErrorIs(t, unstarted.Result().Err(), task.ErrNotStarted)
	})
}

func TestMergeInterleavesAndAFailureCancelsTheOthers(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		timed := func(err error, seconds ...int) ints {
			return stream.Generate(ctx, "timed", func(ctx context.Context, yield func(int) error) error {
				start := time.Now()
				for _, s := range seconds {
					if err := task.Sleep(ctx, time.Until(start.Add(time.Duration(s)*time.Second))); err != nil {
						return err
					}
					_ = yield(s)
				}
				return err
			})
		}
		got, err := drain(t, stream.Merge(ctx, []ints{timed(nil, 1, 4, 99), timed(errBoom, 2, 3, 5)}))
		assert.Equal(t, []int{1, 2, 3, 4, 5}, got)
		assert.Same(t, errBoom, err)

		got, err = drain(t, stream.Merge[int](ctx, nil))
		assert.Empty(t, got)
		assert.NoError(t, err)
	})
}

func TestBatchBySizeOrTime(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		bursts := stream.Generate(ctx, "bursts", func(ctx context.Context, yield func(int) error) error {
			for i := range 8 {
				if i == 4 || i == 6 {
					_ = task.Sleep(ctx, time.Minute)
				}
				_ = yield(i)
			}
			return errBoom
		})
		for _, c := range []struct {
			size    int
			maxWait time.Duration
			want    string
		}{
			{3, time.Second, "[0 1 2]@0s [3]@1s [4 5]@1m1s [6 7]@2m0s"},
			{3, 0, "[0 1 2]@0s [3 4 5]@1m0s [6 7]@2m0s"},
			{task.NoLimit, 90 * time.Second, "[0 1 2 3 4 5]@1m30s [6 7]@2m0s"},
		} {
			var got testkit.Journal
			start := time.Now()
			assert.Same(t, errBoom, stream.ForEach(ctx, stream.Batch(ctx, c.size, c.maxWait, bursts), func(_ context.Context, batch []int) error {
				got.Add(fmt.Sprint(batch, "@", time.Since(start)))
				return nil
			}))
			assert.Equal(t, c.want, got.String())
		}
	})
}

func TestFilterAndConcatStopAtAnError(t *testing.T) {
	failing := func(yield func(int, error) bool) { _ = yield(0, errBoom) && yield(8, nil) }
	got, err := drain(t, stream.Filter(stream.Concat(count(5, nil), failing, count(5, nil)), func(i int) bool { return i%2 == 1 }))
	assert.Equal(t, []int{1, 3}, got)
	assert.Same(t, errBoom, err)
}

func TestCompletedRunsWhatItHasAccepted(t *testing.T) {
	var ran atomic.Int64
	tasks := make([]*task.Task[int], 100)
	for i := range tasks {
		tasks[i] = task.New("t", func(context.Context) (int, error) { ran.Add(1); return 0, errBoom })
	}
	_, err := drain(t, stream.Completed(t.Context(), tasks...))
	assert.Same(t, errBoom, err)
	assert.EqualValues(t, 100, ran.Load())
}

func TestACancelledReceiveOrSendHasNoEffect(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		short, stop := context.WithTimeout(ctx, time.Minute)
		defer stop()
		w, piped := stream.Pipe[int](ctx, 1)
		require.NoError(t, w.Send(short, 0))
		assert.Equal(t, context.DeadlineExceeded, w.Send(short, 1))
		w.Close(nil)
		got, err := drain(t, piped)
		require.NoError(t, err)
		assert.Equal(t, upTo(1), got)

		ch := make(chan int, 1)
		ch <- 1
		assert.Equal(t, context.DeadlineExceeded, loopError(stream.FromChan(short, ch)))
		assert.Len(t, ch, 1)
	})
}
