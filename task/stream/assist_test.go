package stream_test

import (
	"context"
	"runtime"
	"runtime/pprof"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/internal/gls"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/stream"
	"github.com/cotask/cotask/trycontainer"
)

// A trap is a Map whose calls are quick until the loop has made several itself. The next
// that it makes springs the trap.
type trap struct {
	sprung func(ctx context.Context) error // that call
	later  func(ctx context.Context) error // the calls that begin after it; may be nil

	at              atomic.Int64 // the item of that call; zero until then
	read, discarded atomic.Int64
}

const trapLimit = 4

// stream must be called on the loop's goroutine.
func (tr *trap) stream(ctx context.Context) ints {
	loop, byLoop := gls.ID(), 0
	return stream.Map(ctx, "m", trapLimit, count(1_000_000, &tr.read), func(ctx context.Context, i int) (int, error) {
		switch at := int(tr.at.Load()); {
		case at > 0 && i > at && tr.later != nil:
			return i, tr.later(ctx)
		case at == 0 && gls.ID() == loop:
			if byLoop++; byLoop == 20 {
				tr.at.Store(int64(i))
				return i, tr.sprung(ctx)
			}
		}
		return i, nil
	}, stream.OnDiscard(func(int) { tr.discarded.Add(1) }))
}

func anHour(ctx context.Context) error { return task.Sleep(ctx, time.Hour) }

func TestASlowCallOrBodyAfterQuickOnesHoldsUpNoOtherCall(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		tr, start := trap{sprung: anHour, later: anHour}, time.Now()
		for i, err := range tr.stream(ctx) {
			require.NoError(t, err)
			if at := int(tr.at.Load()); at > 0 && i == at+trapLimit-1 {
				assert.Equal(t, time.Hour, time.Since(start), "the whole window ran at once")
				require.NoError(t, task.Sleep(ctx, 2*time.Hour))
				break
			}
		}
		assert.EqualValues(t, trapLimit, tr.discarded.Load(), "the next window ran while the body slept")
	})
}

func TestACallThatTheLoopMakesFailsLikeAnyOther(t *testing.T) {
	for want, end := range testkit.BadEndings(errBoom) {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			logs, start := testkit.Logs(t), time.Now()
			var delivered, cutOff atomic.Int64
			cleanedUp := false
			tr := trap{
				sprung: func(ctx context.Context) error {
					time.Sleep(time.Second)
					task.Defer(ctx, time.Second, func(context.Context) error { cleanedUp = true; return nil })
					return end()
				},
				later: func(ctx context.Context) error { defer cutOff.Add(1); return anHour(ctx) },
			}
			ending := testkit.Ending(func() error {
				return stream.ForEach(ctx, tr.stream(ctx), func(context.Context, int) error { delivered.Add(1); return nil })
			})
			assert.ErrorContains(t, ending.Err(), want)
			assert.Equal(t, want != "boom", ending.Unwound())
			assert.Equal(t, time.Second, time.Since(start))
			assert.Equal(t, tr.at.Load(), delivered.Load())
			assert.Equal(t, tr.read.Load(), delivered.Load()+1+cutOff.Load()+tr.discarded.Load())
			assert.True(t, cleanedUp)
			assert.Empty(t, logs.Entries())
		})
	}
}

// Raising it would not do: the Goexit goes on after a recover, and so the panic could be lost.
func TestAGoexitInACallThatTheLoopMakesHasAnotherCallsPanicLogged(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		logs := testkit.Logs(t)
		tr := trap{
			sprung: func(context.Context) error { time.Sleep(time.Second); runtime.Goexit(); return nil },
			later:  func(ctx context.Context) error { _ = anHour(ctx); panic("later") },
		}
		ending := testkit.Ending(func() error { return loopError(tr.stream(ctx)) })
		assert.Equal(t, trycontainer.ErrGoexit, ending.Err())
		assert.Contains(t, logs.String(), "panic: later")
	})
}

func TestTheNextStageCancelsACallThatTheLoopMakes(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		short, stop := context.WithTimeout(ctx, time.Minute)
		defer stop()
		start := time.Now()
		tr := trap{sprung: func(ctx context.Context) error {
			assert.Error(t, anHour(ctx))
			time.Sleep(time.Second)
			assert.NotPanics(t, func() { task.Defer(ctx, time.Second, func(context.Context) error { return nil }) }, "the task is still running")
			return nil
		}}
		got, err := stream.Collect(short, tr.stream(ctx))
		assert.Equal(t, context.DeadlineExceeded, err)
		assert.Equal(t, time.Minute+time.Second, time.Since(start))
		assert.Len(t, got, int(tr.at.Load()), "the cancelled wait took nothing")
		assert.Equal(t, tr.read.Load(), tr.at.Load()+tr.discarded.Load())
	})
}

func TestAStreamInsideACallThatTheLoopMakesIsNoPartOfThePipeline(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		logs := testkit.Logs(t)
		tr := trap{sprung: func(ctx context.Context) error {
			for range stalling(ctx, 1, func() error { return errOther }) { //nolint:errcheck // only the items matter here
				break
			}
			return errBoom
		}}
		_, err := stream.Collect(ctx, tr.stream(ctx))
		assert.Same(t, errBoom, err)
		assert.Contains(t, logs.String(), "error=other")
	})
}

func TestAHookThatPanicsOverTheLoopsFailedCallIsAnOrdinaryPanic(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		testkit.Logs(t)
		ctx = promise.WithHooks(ctx, promise.Hooks{Keep: func(context.Context, promise.Info) func() { return func() { panic("hook") } }})
		tr := trap{sprung: func(ctx context.Context) error { task.Keep(ctx); return errBoom }}
		assert.PanicsWithValue(t, "hook", func() { _, _ = stream.Collect(ctx, tr.stream(ctx)) })
	})
}

func TestTheLoopMakesNoCallThatAProfileWouldMisplace(t *testing.T) {
	loop := gls.ID()
	ctx := pprof.WithLabels(t.Context(), pprof.Labels("stage", "map"))
	callers, err := stream.Collect(ctx, stream.Map(ctx, "m", 4, count(1000, nil), func(context.Context, int) (uintptr, error) { return gls.ID(), nil }))
	require.NoError(t, err)
	assert.NotContains(t, callers, loop)
}
