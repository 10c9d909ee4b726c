package stream_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/multierr"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/stream"
	"github.com/cotask/cotask/task/tasksync"
	"github.com/cotask/cotask/trycontainer"
)

func TestGenerateRunsOnlyWhileTheLoopWaits(t *testing.T) {
	for readAhead, want := range []string{"make0 use0 make1 use1 make2 use2", "make0 make1 use0 make2 use1 use2", "make0 make1 make2 use0 use1 use2"} {
		everywhere(t, func(t *testing.T, ctx context.Context) {
			var events testkit.Journal
			for i := range stream.Generate("g", func(_ context.Context, yield func(int) error) (err error) { //nolint:errcheck // only the items matter here
				for i := 0; i < 3 && err == nil; i++ {
					events.Add(fmt.Sprint("make", i))
					err = yield(i)
				}
				return err
			}).ReadAhead(readAhead).All(ctx) {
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
			got, err := drain(ctx, t, s)
			assert.Equal(t, upTo(2), got)
			assert.Equal(t, closeWith, err)
		}
	})
}

func TestAPipeWhoseLoopIsLeftLosesNothing(t *testing.T) {
	logs := testkit.Logs(t)
	for _, closeFirst := range []bool{true, false} {
		var discarded []int
		w, s := stream.Pipe[int](t.Context(), 2)
		s.OnDiscard(func(i int) { discarded = append(discarded, i) })
		require.NoError(t, errors.Join(w.Send(t.Context(), 0), w.Send(t.Context(), 1)))
		if closeFirst {
			w.Close(errBoom)
		}
		for range s.All(t.Context()) { //nolint:errcheck // only the items matter here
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
		got, err := drain(ctx, t, stream.Completed(after(9, nil), after(2, nil), after(3, errBoom), after(1, nil)))
		assert.Equal(t, []int{1, 2}, got)
		assert.Same(t, errBoom, err)

		first, second, third := after(1, nil), after(2, nil), after(9, nil)
		for range stream.Completed(first, second, third).All(ctx) { //nolint:errcheck // only the items matter here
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
		_, err = drain(cancelled, t, stream.Completed(unstarted))
		assert.ErrorIs(t, err, context.Canceled)
		assert.ErrorIs(t, unstarted.Result().Err(), task.ErrNotStarted)
	})
}

func TestMergeInterleavesAndAFailureCancelsTheOthers(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		timed := func(err error, seconds ...int) ints {
			return stream.Generate("timed", func(ctx context.Context, yield func(int) error) error {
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
		got, err := drain(ctx, t, stream.Merge(timed(nil, 1, 4, 99), timed(errBoom, 2, 3, 5)))
		assert.Equal(t, []int{1, 2, 3, 4, 5}, got)
		assert.Same(t, errBoom, err)

		got, err = drain(ctx, t, stream.Merge[int]())
		assert.Empty(t, got)
		assert.NoError(t, err)
	})
}

func TestBatchBySizeOrTime(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		bursts := func(ctx context.Context, yield func(int) error) error {
			for i := range 8 {
				if i == 4 || i == 6 {
					_ = task.Sleep(ctx, time.Minute)
				}
				_ = yield(i)
			}
			return errBoom
		}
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
			assert.Same(t, errBoom, stream.ForEach(ctx, stream.Batch(c.size, c.maxWait, stream.Generate("bursts", bursts)), func(_ context.Context, batch []int) error {
				got.Add(fmt.Sprint(batch, "@", time.Since(start)))
				return nil
			}))
			assert.Equal(t, c.want, got.String())
		}
	})
}

func TestFilterAndConcatStopAtAnError(t *testing.T) {
	failing := stream.From(func(yield func(int, error) bool) { _ = yield(0, errBoom) && yield(8, nil) })
	got, err := drain(t.Context(), t, stream.Filter(stream.Concat(count(5, nil), failing, count(5, nil)), func(i int) bool { return i%2 == 1 }))
	assert.Equal(t, []int{1, 3}, got)
	assert.Same(t, errBoom, err)
}

func TestCompletedRunsWhatItHasAccepted(t *testing.T) {
	var ran atomic.Int64
	tasks := make([]*task.Task[int], 100)
	for i := range tasks {
		tasks[i] = task.New("t", func(context.Context) (int, error) { ran.Add(1); return 0, errBoom })
	}
	_, err := drain(t.Context(), t, stream.Completed(tasks...))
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
		got, err := drain(ctx, t, piped)
		require.NoError(t, err)
		assert.Equal(t, upTo(1), got)

		ch := make(chan int, 1)
		ch <- 1
		assert.Equal(t, context.DeadlineExceeded, loopError(short, stream.FromChan(ch)))
		assert.Len(t, ch, 1)
	})
}

func TestCompletedTryGoesOnAfterAFailureAndLosesNone(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		tasks := func() []*task.Task[int] {
			after := func(d time.Duration, end func() error) *task.Task[int] {
				return task.New("t", func(ctx context.Context) (int, error) { return 7, cmp.Or(task.Sleep(ctx, d), end()) })
			}
			return []*task.Task[int]{after(3, func() error { return nil }), after(1, func() error { return errBoom }), after(2, func() error { return errOther })}
		}
		tries, err := stream.Collect(ctx, stream.CompletedTry(tasks()...))
		require.NoError(t, err)
		assert.Equal(t, "[error: boom error: other 7]", fmt.Sprint(tries))

		err = stream.ForEach(ctx, stream.CompletedTry(tasks()...), func(ctx context.Context, try trycontainer.Try[int]) error {
			return cmp.Or(task.Sleep(ctx, time.Second), try.Err())
		})
		assert.Equal(t, []error{errBoom, errOther}, multierr.Errors(err))
	})
}

func TestFlatMapKeepsItsLimitAndACallLastsAsLongAsItsStream(t *testing.T) {
	for limit, want := range map[int][]int{1: {0, 1, 10, 11, 20, 21}, 2: {0, 10, 1, 11, 20, 21}, task.NoLimit: {0, 10, 20, 1, 11, 21}} {
		everywhere(t, func(t *testing.T, ctx context.Context) {
			var fs files
			got, err := stream.Collect(ctx, stream.FlatMap("lines", limit, count(4, nil), func(ctx context.Context, i int) (ints, error) {
				if i == 3 {
					return nil, nil
				}
				f, _ := fs.Open(ctx, i)
				task.Defer(ctx, 0, func(context.Context) error { f.Close(); return nil })
				return stream.Map("line", 1, count(2, nil), func(ctx context.Context, line int) (int, error) {
					defer func() { assert.False(t, f.closed.Load()) }()
					return 10*i + line, task.Sleep(ctx, time.Second+time.Duration(i))
				}), nil
			}))
			require.NoError(t, err)
			assert.Equal(t, want, got)
			assert.Zero(t, fs.open.Load())
		})
	}
}

func TestZipEndsWithEitherStreamWhileTheOtherIsBlocked(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		for _, want := range []error{nil, errBoom} {
			start, short := time.Now(), count(2, nil)
			if want != nil {
				short = stream.Concat(short, failing(want))
			}
			got, err := stream.Collect(ctx, stream.Zip(stream.Concat(count(2, nil), stream.FromChan[int](nil)), short))
			assert.Equal(t, []stream.Pair[int, int]{{0, 0}, {1, 1}}, got)
			assert.Equal(t, want, err)
			assert.Zero(t, time.Since(start))
		}
	})
}

func TestTakeReadsNoMoreThanItWants(t *testing.T) {
	for n, want := range map[int]int{0: 0, 3: 3, 9: 5, task.NoLimit: 5} {
		ch := make(chan int, 5)
		for i := range 5 {
			ch <- i
		}
		close(ch)
		got, err := stream.Collect(t.Context(), stream.FromChan(ch).Take(n))
		require.NoError(t, err)
		assert.Equal(t, upTo(want), got)
		assert.Len(t, ch, 5-want)
	}
}

func TestUntilStopsTheSourceAndDeliversAllThatItGaveWhereverItStands(t *testing.T) {
	sources := map[string]func(context.Context) ints{
		"FromChan": func(context.Context) ints {
			ch := make(chan int, 5)
			for i := range 5 {
				ch <- i
			}
			return stream.FromChan(ch)
		},
		"Generate": func(context.Context) ints { return stalling(5, func() error { return nil }) },
		"Pipe": func(ctx context.Context) ints {
			w, s := stream.Pipe[int](ctx, 5)
			for i := range 5 {
				_ = w.Send(ctx, i)
			}
			return s
		},
		"Completed": func(context.Context) ints {
			var tasks []*task.Task[int]
			for i, d := range []time.Duration{1, 2, 3, 4, 5, time.Hour} {
				tasks = append(tasks, task.New("t", func(ctx context.Context) (int, error) { return i, task.Sleep(ctx, d) }))
			}
			return stream.Completed(tasks...)
		},
	}
	for name, source := range sources {
		for _, first := range []bool{true, false} {
			t.Run(name, func(t *testing.T) {
				everywhere(t, func(t *testing.T, ctx context.Context) {
					stop, never := cancel.NewSource(), cancel.NewSource()
					time.AfterFunc(time.Second, func() { stop.Cancel(nil) })
					tokens := map[bool]cancel.Token{true: stop.Token(), false: never.Token()}
					slow := stream.Map("slow", 8, source(ctx).Until(tokens[first]), func(ctx context.Context, i int) (int, error) { return i, task.Sleep(ctx, time.Minute) })
					got, err := stream.Collect(ctx, stream.Batch(3, 0, slow).Until(tokens[!first]))
					require.NoError(t, err)
					assert.Equal(t, [][]int{{0, 1, 2}, {3, 4}}, got)
				})
			})
		}
	}
}

func TestUntilDeliversWhatWaitsInAPipe(t *testing.T) {
	stop := cancel.NewSource()
	w, s := stream.Pipe[int](t.Context(), 2)
	require.NoError(t, errors.Join(w.Send(t.Context(), 0), w.Send(t.Context(), 1)))
	stop.Cancel(nil)
	got, err := stream.Collect(t.Context(), s.Until(stop.Token()))
	require.NoError(t, err)
	assert.Equal(t, upTo(2), got)
	require.ErrorIs(t, w.Send(t.Context(), 2), stream.ErrClosed)
}

func TestTeeGivesEverySinkEveryValueAndBoundsTheLag(t *testing.T) {
	for _, lag := range []int{0, 1, 5} {
		everywhere(t, func(t *testing.T, ctx context.Context) {
			var read atomic.Int64
			var quick, slow, few []int
			err := stream.Tee(ctx, lag, stream.Concat(count(20, &read), failing(errBoom)),
				func(ctx context.Context, in ints) (err error) { quick, err = stream.Collect(ctx, in); return err },
				func(ctx context.Context, in ints) (err error) { few, err = stream.Collect(ctx, in.Take(2)); return err },
				func(ctx context.Context, in ints) error {
					return stream.ForEach(ctx, in, func(ctx context.Context, i int) error {
						slow = append(slow, i)
						defer func() { assert.EqualValues(t, min(i+1+lag, 20), read.Load()) }()
						return task.Sleep(ctx, time.Second)
					})
				})
			assert.Same(t, errBoom, err)
			assert.Equal(t, [][]int{upTo(20), upTo(20), upTo(2)}, [][]int{quick, slow, few})
		})
	}
}

func TestASinksFailureStopsATee(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		err := stream.Tee(ctx, 3, count(-1, nil),
			loopError,
			func(ctx context.Context, _ ints) error { return cmp.Or(task.Sleep(ctx, time.Second), errBoom) })
		assert.Same(t, errBoom, err)
	})
}

func TestZipReportsAnInputsErrorThatLooksLikeAnEcho(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		for _, want := range []error{context.Canceled, stream.ErrClosed} {
			assert.Equal(t, want, loopError(ctx, stream.Zip(failing(want), stream.FromChan[int](nil))))
		}
	})
}

func TestNoInputOfMergeStarvesAnother(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var a, b atomic.Int64
		require.NoError(t, stream.ForEach(ctx, stream.Merge(count(-1, &a), count(-1, &b)).Take(100), func(ctx context.Context, _ int) error {
			return task.Sleep(ctx, time.Second)
		}))
		assert.InDelta(t, a.Load(), b.Load(), 4)
	})
}

func TestATeeStopsReadingOnceEverySinkHasLeftItsStream(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var read atomic.Int64
		require.NoError(t, stream.Tee(ctx, 1, count(-1, &read), func(ctx context.Context, in ints) error {
			return cmp.Or(loopError(ctx, in.Take(2)), task.Sleep(ctx, time.Hour))
		}))
		assert.Less(t, read.Load(), int64(6))
	})
}

func TestAFailureThatFilterHasDroppedIsHandled(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		after := func(d time.Duration, err error) *task.Task[int] {
			return task.New("t", func(ctx context.Context) (int, error) { return 7, cmp.Or(task.Sleep(ctx, d), err) })
		}
		got, err := stream.Collect(ctx, stream.Filter(stream.CompletedTry(after(1, errBoom), after(2, nil)), func(try trycontainer.Try[int]) bool { return try.Err() == nil }))
		require.NoError(t, err)
		assert.Equal(t, "[7]", fmt.Sprint(got))
	})
}

func TestASlowLoopGetsFullBatches(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		require.NoError(t, stream.ForEach(ctx, stream.Batch(10, time.Second, count(50, nil)), func(ctx context.Context, batch []int) error {
			assert.Len(t, batch, 10)
			return task.Sleep(ctx, time.Minute)
		}))
	})
}

func TestAStreamThatADeadlineCutsShortNeverLooksComplete(t *testing.T) {
	for range 100 {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			ctx, stop := context.WithTimeout(ctx, time.Second)
			defer stop()
			require.ErrorIs(t, loopError(ctx, stream.Generate("read", func(context.Context, func(int) error) error {
				time.Sleep(time.Second)
				return os.ErrDeadlineExceeded // perhaps before the context's timer has fired
			})), context.DeadlineExceeded)
		})
	}
}
