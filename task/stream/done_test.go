package stream_test

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/stream"
	"github.com/cotask/cotask/trycontainer"
)

// outcomes records in a word what OnDone is told of each value.
type outcomes struct {
	mu    sync.Mutex
	words map[int]string
}

func (o *outcomes) note(value int, err error) {
	word := "ok"
	switch _, isPanic := errors.AsType[*trycontainer.PanicError](err); {
	case isPanic:
		word = "panic"
	case errors.Is(err, context.Canceled):
		word = "cancelled"
	case errors.Is(err, context.DeadlineExceeded):
		word = "deadline"
	case err != nil:
		word = err.Error()
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.words == nil {
		o.words = make(map[int]string)
	}
	o.words[value] += word // so that a second call shows
}

func (o *outcomes) all() map[int]string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return maps.Clone(o.words)
}

func inOrder(words ...string) map[int]string {
	all := make(map[int]string)
	for i, word := range words {
		all[i] = word
	}
	return all
}

func failAt(bad int) func(context.Context, int) error {
	return func(ctx context.Context, i int) error {
		if err := task.Sleep(ctx, time.Second); err != nil || i != bad {
			return err
		}
		return errBoom
	}
}

func TestOnDoneHearsOfAValueOnlyWhenTheEndOfThePipelineHasDealtWithIt(t *testing.T) {
	forEveryStage(t, func(t *testing.T, ctx context.Context, s stage) {
		var read atomic.Int64
		var got outcomes
		err := stream.ForEach(ctx, s(count(20, &read).OnDone(got.note), ignore), func(ctx context.Context, i int) error {
			assert.NotContains(t, got.all(), i)
			return failAt(3)(ctx, i)
		})
		require.ErrorIs(t, err, errBoom)
		words := got.all()
		assert.Len(t, words, int(read.Load()))
		for i, word := range words {
			switch {
			case i < 3:
				assert.Equal(t, "ok", word)
			case i == 3:
				assert.Contains(t, []string{"boom", "cancelled"}, word) // a Generate's own loop hears only of the stop
			default:
				assert.Equal(t, "cancelled", word)
			}
		}
	})
}

func TestWhatOnDoneIsTold(t *testing.T) {
	all := func(ctx context.Context, s ints) error { return stream.ForEach(ctx, s, failAt(-1)) }
	twice := func(_ context.Context, i int) (ints, error) { return stream.FromSlice([]int{2 * i, 2*i + 1}), nil }
	for name, c := range map[string]struct {
		run  func(context.Context, ints) error
		want map[int]string
	}{
		"ForEach's function decides": {func(ctx context.Context, s ints) error {
			return stream.ForEach(ctx, stream.Map("m", 2, s, same), failAt(1))
		}, inOrder("ok", "boom", "cancelled", "cancelled")},
		"and so do its cleanups": {func(ctx context.Context, s ints) error {
			return stream.ForEach(ctx, s, func(ctx context.Context, _ int) error {
				task.Defer(ctx, 0, func(context.Context) error { return errBoom })
				return nil
			})
		}, inOrder("boom")},
		"a loop that breaks": {func(ctx context.Context, s ints) error {
			for i, err := range s.All(ctx) {
				if i == 1 {
					return err
				}
			}
			return nil
		}, inOrder("ok", "cancelled")},
		"a loop that panics": {func(ctx context.Context, s ints) error {
			for _, err := range s.All(ctx) {
				panic(err)
			}
			return nil
		}, inOrder("cancelled")},
		"Collect": {func(ctx context.Context, s ints) error {
			_, err := stream.Collect(ctx, s)
			return err
		}, inOrder("ok", "ok", "ok", "ok")},
		"a call of Map that fails": {func(ctx context.Context, s ints) error {
			return all(ctx, stream.Map("m", 3, s, func(ctx context.Context, i int) (int, error) {
				return i, errors.Join(task.Sleep(ctx, time.Duration(i)*time.Minute), failAt(1)(ctx, i))
			}))
		}, inOrder("ok", "boom", "cancelled", "cancelled")},
		"a call of Map that panics": {func(ctx context.Context, s ints) error {
			return all(ctx, stream.Map("m", 1, s, func(context.Context, int) (int, error) { panic("bug") }))
		}, inOrder("panic")},
		"a batch that fails": {func(ctx context.Context, s ints) error {
			return stream.ForEach(ctx, stream.Batch(2, 0, s), func(ctx context.Context, b []int) error { return failAt(2)(ctx, b[0]) })
		}, inOrder("ok", "ok", "boom", "boom")},
		"Filter drops": {func(ctx context.Context, s ints) error {
			return stream.ForEach(ctx, stream.Filter(stream.Map("m", 1, s, same), func(i int) bool { return i == 3 }), failAt(3))
		}, inOrder("ok", "ok", "ok", "boom")},
		"Filter panics": {func(ctx context.Context, s ints) error {
			return all(ctx, stream.Filter(s, func(int) bool { panic("bug") }))
		}, inOrder("panic")},
		"FlatMap makes two, and the second fails": {func(ctx context.Context, s ints) error {
			return stream.ForEach(ctx, stream.FlatMap("f", 1, s, twice), failAt(7))
		}, inOrder("ok", "ok", "ok", "boom")},
		"FlatMap makes none": {func(ctx context.Context, s ints) error {
			return all(ctx, stream.FlatMap("f", 1, s, func(context.Context, int) (ints, error) { return nil, nil }))
		}, inOrder("ok", "ok", "ok", "ok")},
		"FlatMap's stream fails after a value": {func(ctx context.Context, s ints) error {
			return all(ctx, stream.FlatMap("f", 1, s, func(context.Context, int) (ints, error) {
				return stream.Concat(count(1, nil), failing(errBoom)), nil
			}))
		}, inOrder("boom")},
		"Zip has no partner": {func(ctx context.Context, s ints) error {
			slow := stream.Generate("slow", func(ctx context.Context, yield func(int) error) error {
				return errors.Join(yield(0), anHour(ctx))
			})
			_, err := stream.Collect(ctx, stream.Zip(s, slow))
			return err
		}, inOrder("ok", "cancelled")},
		"Take": {func(ctx context.Context, s ints) error {
			return all(ctx, stream.Map("m", 2, s, same).Take(1))
		}, inOrder("ok", "cancelled", "cancelled")},
		"a deadline": {func(ctx context.Context, s ints) error {
			ctx, stop := context.WithTimeout(ctx, 1500*time.Millisecond)
			defer stop()
			return all(ctx, stream.Map("m", 1, s, same))
		}, inOrder("ok", "deadline", "deadline")},
		"one sink of a Tee fails": {func(ctx context.Context, s ints) error {
			return stream.Tee(ctx, 0, s, all, func(ctx context.Context, s ints) error {
				return stream.ForEach(ctx, s, func(ctx context.Context, i int) error { return errors.Join(anHour(ctx), failAt(1)(ctx, i)) })
			})
		}, inOrder("ok", "boom")},
		"a failure comes after a cancellation": {func(ctx context.Context, s ints) error {
			parts := stream.FlatMap("f", 1, s, func(context.Context, int) (ints, error) { return count(-1, nil), nil })
			return stream.ForEach(ctx, stream.Batch(100, 0, parts.Take(2)), func(context.Context, []int) error { return errBoom })
		}, inOrder("boom")},
		"FlatMap's stream has an Until of its own": {func(ctx context.Context, s ints) error {
			stop := cancel.NewSource()
			stop.Cancel(nil)
			return all(ctx, stream.FlatMap("f", 1, s, func(_ context.Context, i int) (ints, error) {
				return stream.FromSlice(upTo(3)).Until([]cancel.Token{{}, stop.Token()}[i%2]), nil
			}))
		}, inOrder("ok", "cancelled", "ok", "cancelled")},
		"every sink of a Tee filters": {func(ctx context.Context, s ints) error {
			none := func(ctx context.Context, s ints) error {
				return all(ctx, stream.Filter(s, func(int) bool { return false }))
			}
			return stream.Tee(ctx, 1, s, none, none)
		}, inOrder("ok", "ok", "ok", "ok")},
		"one sink of a Tee has an Until of its own": {func(ctx context.Context, s ints) error {
			soon, stop := context.WithTimeout(ctx, 1500*time.Millisecond)
			defer stop()
			return stream.Tee(ctx, 9, s, all, func(ctx context.Context, s ints) error { return all(ctx, s.Until(cancel.FromContext(soon))) })
		}, inOrder("ok", "ok", "cancelled", "cancelled")},
		"a sink of a Tee returns nil when it is cancelled": {func(ctx context.Context, s ints) error {
			ctx, stop := context.WithCancel(ctx)
			defer stop()
			time.AfterFunc(1500*time.Millisecond, stop)
			return stream.Tee(ctx, 9, s, loopError[int], func(ctx context.Context, s ints) error { _ = all(ctx, s); return nil })
		}, inOrder("ok", "cancelled", "cancelled", "cancelled")},
		"one sink of a Tee wants no more": {func(ctx context.Context, s ints) error {
			slowly := stream.Map("m", 1, s, func(ctx context.Context, i int) (int, error) { return i, anHour(ctx) })
			return stream.Tee(ctx, 0, slowly, all, func(ctx context.Context, s ints) error { return all(ctx, s.Take(1)) })
		}, inOrder("ok", "ok", "ok", "ok")},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, ctx context.Context) {
				var got outcomes
				var read atomic.Int64
				trycontainer.Catch(func() (int, error) { return 0, c.run(ctx, count(4, &read).OnDone(got.note)) })
				want := maps.Clone(c.want)
				for i := len(want); i < int(read.Load()); i++ { // a source may get one further before it hears of the stop
					want[i] = "cancelled"
				}
				assert.Equal(t, want, got.all())
			})
		})
	}
}

func TestEachOnDoneOfAPipelineHearsOfItsOwnValues(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var first, second, tens outcomes
		timesTen := func(_ context.Context, i int) (int, error) { return 10 * i, nil }
		s := stream.Map("m", 1, count(2, nil).OnDone(first.note).OnDone(second.note), timesTen).OnDone(tens.note)
		require.ErrorIs(t, stream.ForEach(ctx, s, failAt(10)), errBoom)
		assert.Equal(t, inOrder("ok", "boom"), first.all())
		assert.Equal(t, first.all(), second.all())
		assert.Equal(t, map[int]string{0: "ok", 10: "boom"}, tens.all())
	})
}

func TestOnDoneHearsOfTheValuesThatAreLeftInItsStream(t *testing.T) {
	filled := func(ctx context.Context, t *testing.T) ints {
		w, s := stream.Pipe[int](ctx, 3)
		for i := range 3 {
			require.NoError(t, w.Send(ctx, i))
		}
		return s
	}
	everywhere(t, func(t *testing.T, ctx context.Context) {
		for _, s := range []ints{filled(ctx, t), count(3, nil).ReadAhead(5), stream.Map("m", 5, count(3, nil), same)} {
			var got outcomes
			require.ErrorIs(t, stream.ForEach(ctx, s.OnDone(got.note), failAt(0)), errBoom)
			assert.Equal(t, inOrder("boom", "cancelled", "cancelled"), got.all())
		}

		var got outcomes
		filled(testkit.Within(ctx, t, time.Second), t).OnDone(got.note)
		require.NoError(t, anHour(ctx))
		assert.Equal(t, inOrder("cancelled", "cancelled", "cancelled"), got.all(), "a pipe that is never read")
	})
}

func TestAPanicInOnDoneStopsTheStreamAndSkipsNoOtherCall(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var got outcomes
		var read atomic.Int64
		s := count(-1, &read).OnDone(got.note).OnDone(func(i int, _ error) { _ = 1 / i })
		ended := trycontainer.Catch(func() ([][]int, error) { return stream.Collect(ctx, stream.Batch(3, 0, s)) })
		require.ErrorContains(t, ended.Err(), "divide by zero")
		assert.Len(t, got.all(), int(read.Load()))
		assert.Equal(t, "ok", got.all()[2])
	})
}

func TestAValueWhoseFlatMapStreamUntilCutsShortHasNotSucceeded(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var got outcomes
		stop := cancel.FromContext(testkit.CancelledAfter(ctx, t, time.Minute, nil))
		s := stream.FlatMap("outer", 3, count(3, nil).OnDone(got.note), func(_ context.Context, i int) (ints, error) {
			return stream.FlatMap("inner", 2, count(1, nil), func(context.Context, int) (ints, error) {
				switch i {
				case 0:
					return stalling(1, func() error { return nil }), nil
				case 1: // its source has ended by the time that the token fires
					return stream.Map("slow", 2, count(1, nil), func(ctx context.Context, i int) (int, error) { return i, anHour(ctx) }), nil
				}
				return count(-1, nil).Take(2), nil
			}), nil
		})
		_, err := stream.Collect(ctx, s.Until(stop))
		require.NoError(t, err)
		assert.Equal(t, inOrder("cancelled", "ok", "ok"), got.all())
	})
}

func TestASinkThatHasTakenWhatItWantsHoldsUpNoOnDone(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var got outcomes
		require.NoError(t, stream.Tee(ctx, 1, count(4, nil).OnDone(got.note), loopError[int], func(ctx context.Context, s ints) error {
			err := errors.Join(loopError(ctx, s.Take(1)), anHour(ctx))
			assert.Equal(t, inOrder("ok", "ok", "ok", "ok"), got.all())
			return err
		}))
	})
}

func TestAValueWhoseInnerStreamIsCancelledInADrainGetsTheCancellation(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var told error
		source := count(1, nil).OnDone(func(_ int, err error) { told = err })
		s := stream.FlatMap("flat", 1, source, func(context.Context, int) (ints, error) { return stream.Map("m", 2, count(4, nil), same), nil })
		err := stream.ForEach(testkit.Within(ctx, t, time.Second), s.Until(inAMinute(ctx, t)), func(ctx context.Context, _ int) error { return anHour(ctx) })
		require.ErrorIs(t, err, stream.ErrUndelivered)
		require.ErrorIs(t, told, context.DeadlineExceeded)
	})
}

// A searchedError counts how often it is compared with another.
type searchedError struct{ searches atomic.Int64 }

func (*searchedError) Error() string   { return "searched" }
func (e *searchedError) Is(error) bool { e.searches.Add(1); return false }

func TestTheErrorOfABatchIsNotSearchedForEachOfItsValues(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		const size = 1000
		failure, told := new(searchedError), 0
		source := count(size, nil).OnDone(func(_ int, err error) {
			if errors.Is(err, failure) {
				told++
			}
		})
		require.ErrorIs(t, stream.ForEach(ctx, stream.Batch(size, time.Hour, source), func(context.Context, []int) error { return failure }), failure)
		assert.Equal(t, size, told)
		assert.Less(t, failure.searches.Load(), int64(size/10))
	})
}
