package stream_test

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/stream"
	"github.com/cotask/cotask/task/tasktest"
)

// queued returns an open channel with n values in it.
func queued(n int) chan int {
	ch := make(chan int, n)
	for i := range n {
		ch <- i
	}
	return ch
}

var never cancel.Token

func TestACancelledStreamWithUntilFailsExactlyIfItHasLostAValue(t *testing.T) {
	for name, s := range stages {
		t.Run(name, func(t *testing.T) {
			tasktest.CancelEverywhere(t, func(t *testing.T, ctx context.Context) {
				ctx, ch, written := testkit.Within(ctx, t, time.Minute), queued(3), 0
				err := stream.ForEach(ctx, s(stream.FromChan(ch).Until(never), ignore), func(ctx context.Context, _ int) error {
					err := task.Sleep(ctx, time.Second)
					if err == nil {
						written++
					}
					return err
				})
				switch lost := 3 - len(ch) - written; {
				case name == "Generate" || name == "Tee": // whose values belong to a second stream, which has no Until
				case lost > 0:
					assert.ErrorIs(t, err, stream.ErrUndelivered)
					assert.False(t, cancel.Is(ctx, err))
				default:
					assert.True(t, cancel.Is(ctx, err), err)
				}
			}, tasktest.Runs(3))
		})
	}
}

func TestWhatElseCountsAsUndelivered(t *testing.T) {
	source := func() ints { return stream.FromChan(queued(3)) }
	stall := func(ctx context.Context, i int) (int, error) { return i, anHour(ctx) }
	for name, c := range map[string]struct {
		run  func(context.Context) error
		lost bool
	}{
		"a partial batch": {func(ctx context.Context) error { return loopError(ctx, stream.Batch(9, 0, source().Until(never))) }, true},
		"with Until last": {func(ctx context.Context) error { return loopError(ctx, stream.Batch(9, 0, source()).Until(never)) }, true},
		"with no Until":   {func(ctx context.Context) error { return loopError(ctx, stream.Batch(9, 0, source())) }, false},
		"a call of Map": {func(ctx context.Context) error {
			return loopError(ctx, stream.Map("m", 2, source().Until(never), stall))
		}, true},
		"a stream in FlatMap": {func(ctx context.Context) error {
			return loopError(ctx, stream.FlatMap("f", 1, source().Until(never), func(context.Context, int) (ints, error) { return source(), nil }))
		}, true},
		"what was sent to a Pipe": {func(ctx context.Context) error {
			w, values := stream.Pipe[int](ctx, 9)
			for i := range 3 {
				require.NoError(t, w.Send(ctx, i))
			}
			var last error
			for _, last = range values.Until(never).All(ctx) {
				_ = anHour(ctx)
			}
			return last
		}, true},
		"a Pipe that has not begun": {func(ctx context.Context) error {
			w, values := stream.Pipe[int](context.WithoutCancel(ctx), 9)
			require.NoError(t, w.Send(ctx, 1))
			return loopError(ctx, stream.Concat(stream.FromChan(queued(0)), stream.Map("m", 1, values, same)).Until(never))
		}, true},
		"a Pipe whose own context has ended": {func(ctx context.Context) error {
			w, values := stream.Pipe[int](ctx, 9)
			require.NoError(t, w.Send(ctx, 1))
			_ = anHour(ctx)
			return loopError(context.WithoutCancel(ctx), values.Until(never))
		}, true},
		"what one sink of Tee has missed": {func(ctx context.Context) error {
			return stream.Tee(ctx, 9, source().Until(never), loopError, func(ctx context.Context, _ ints) error { return anHour(ctx) })
		}, true},
		"what Filter has dropped": {func(ctx context.Context) error {
			return loopError(ctx, stream.Filter(source().Until(never), func(int) bool { _ = anHour(ctx); return false }))
		}, false},
		"what Take had dropped before": {func(ctx context.Context) error {
			return loopError(ctx, stream.Concat(source().Until(never).ReadAhead(9).Take(1), source()))
		}, false},
		"what Take has left in a Pipe": {func(ctx context.Context) error {
			own, stop := context.WithCancel(ctx)
			w, values := stream.Pipe[int](own, 9)
			require.NoError(t, w.Send(ctx, 1))
			stop()
			return loopError(ctx, stream.Concat(values.Until(never).Take(0), source()))
		}, false},
		"what a source had yet to give": {func(ctx context.Context) error {
			var last error
			for _, last = range stream.FromSlice(upTo(3)).OnDiscard(ignore).Until(never).All(ctx) {
				_ = anHour(ctx)
			}
			return last
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, ctx context.Context) {
				ctx = testkit.Within(ctx, t, time.Minute)
				err := c.run(ctx)
				if c.lost {
					assert.ErrorIs(t, err, stream.ErrUndelivered)
					assert.False(t, cancel.Is(ctx, err))
				} else {
					assert.True(t, cancel.Is(ctx, err), err)
				}
			})
		})
	}
}

func TestALoopThatIsCutShortFailsItsTaskOrElseIsLogged(t *testing.T) {
	loop := func(ctx context.Context) error {
		for _, err := range count(-1, new(atomic.Int64)).Until(never).All(ctx) {
			if err != nil {
				return err
			}
			if err := anHour(ctx); err != nil {
				return err
			}
		}
		return nil
	}
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		logs := testkit.Logs(t)
		_, err := task.NewVoid("import", loop).Await(testkit.Within(ctx, t, time.Minute))
		assert.ErrorIs(t, err, stream.ErrUndelivered)
		_, err = task.NewVoid("import", loop).CancelOn(cancel.FromContext(testkit.Within(ctx, t, time.Minute))).Await(ctx)
		assert.ErrorIs(t, err, stream.ErrUndelivered)
		assert.Empty(t, logs.Entries())

		assert.ErrorIs(t, loop(testkit.Within(ctx, t, time.Minute)), context.DeadlineExceeded)
		assert.Contains(t, logs.String(), stream.ErrUndelivered.Error())
	})
}

// A cancellation reaches the function of ForEach first, and the stream's own contexts a moment later.
func TestALossIsReportedHoweverEarlyTheFunctionSeesTheCancellation(t *testing.T) {
	for range 300 {
		ctx, stop := cancel.Merge(t.Context())
		for range 200 { // these are told first, which widens that moment
			_, release := cancel.Merge(ctx)
			t.Cleanup(release)
		}
		err := stream.ForEach(ctx, stream.FromChan(queued(1)).Until(never), func(ctx context.Context, _ int) error {
			go stop()
			for ctx.Err() == nil {
				runtime.Gosched()
			}
			return ctx.Err()
		})
		require.ErrorIs(t, err, stream.ErrUndelivered)
	}
}
