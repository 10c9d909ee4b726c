package task_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/trycontainer"
)

func TestANewScopeReportsEachFailureAtOnceAndCancelsNobody(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var h heard
		s := task.NewScope(ctx, h.onError)
		survivor := after(time.Hour, 7, nil).Start(s)
		panics(1, "boom").Start(s)
		s.Go("fails", sleeping(2, errOther))
		require.NoError(t, task.Sleep(ctx, 3))
		assert.Equal(t, "panics:panic: boom fails:other", h.String())
		assert.NoError(t, s.Wait(ctx))
		assert.Equal(t, trycontainer.Of(7, nil), survivor.Result())
	})
}

func TestOnErrorIsCalledOneAtATimeAndMayUseTheScope(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var s *task.Scope
		var calls testkit.Gauge
		var restarted atomic.Int64
		s = task.NewScope(ctx, func(string, error) {
			calls.Enter()
			defer calls.Leave()
			time.Sleep(time.Second)
			s.Go("restarted", func(context.Context) error { restarted.Add(1); return nil })
		}, task.Limit(1))
		for range 10 {
			s.Go("fails", sleeping(0, errBoom))
		}
		require.NoError(t, s.Wait(ctx))
		assert.Equal(t, 1, calls.Peak())
		assert.EqualValues(t, 10, restarted.Load())
	})
}

func TestANilOnErrorLogsAndOneThatPanicsIsRaisedByWait(t *testing.T) {
	logs := testkit.Logs(t)
	for _, onError := range []func(string, error){nil, func(string, error) { panic("boom") }} {
		s := task.NewScope(t.Context(), onError)
		s.Go("a", sleeping(0, errOther))
		s.Go("b", sleeping(0, errOther))
		assert.Equal(t, onError != nil, raised(func() { _ = s.Wait(t.Context()) }) == "boom")
	}
	assert.Equal(t, 4, strings.Count(logs.String(), "error=other"))
}

func TestHowANewScopeEnds(t *testing.T) {
	for name, c := range map[string]struct {
		end         func(ctx context.Context, s *task.Scope, stopParent func()) error
		heard, want string
	}{
		"Cancel(nil)": {
			func(ctx context.Context, s *task.Scope, _ func()) error { s.Cancel(nil); return s.Wait(ctx) },
			"queued:withdrawn", "<nil>",
		},
		"Cancel(err)": {
			func(ctx context.Context, s *task.Scope, _ func()) error { s.Cancel(errBoom); return s.Wait(ctx) },
			"queued:withdrawn running:cut", "boom",
		},
		"its parent is cancelled": {
			func(ctx context.Context, s *task.Scope, stop func()) error { stop(); return s.Wait(ctx) },
			"queued:withdrawn running:cut", "2 of the scope's tasks were cut off: context canceled",
		},
		"Wait runs out of time": {
			func(ctx context.Context, s *task.Scope, _ func()) error {
				ctx, stop := context.WithTimeout(ctx, time.Minute)
				defer stop()
				return s.Wait(ctx)
			},
			"queued:withdrawn running:cut", "2 of the scope's tasks were cut off: context canceled: context deadline exceeded",
		},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, ctx context.Context) {
				var h heard
				parent, stop := context.WithCancel(ctx)
				defer stop()
				s := task.NewScope(parent, h.onError, task.Limit(1))
				s.Go("running", func(ctx context.Context) error {
					task.Defer(ctx, time.Hour, sleeping(time.Second, nil))
					return forever(ctx)
				})
				task.NewVoid("queued", nothing).Start(s)
				require.NoError(t, task.Sleep(ctx, 1))
				assert.Equal(t, executor.Stats{Running: 1, Queued: 1}, s.Stats())

				assert.Equal(t, c.want, fmt.Sprint(c.end(ctx, s, stop)))
				assert.Equal(t, c.want, fmt.Sprint(s.Wait(ctx)), "it may be repeated")
				assert.Equal(t, c.heard, h.String())
				assert.Zero(t, s.Stats())
			})
		})
	}
}

func TestWaitIsNoSafePointAndReportsOnlyWhatItCutOff(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		s := task.NewScope(ctx, nil)
		finisher := stubborn(time.Minute, 7, nil).Start(s)
		require.NoError(t, task.Sleep(ctx, 1))
		assert.NoError(t, s.Wait(cancelledAfter(ctx, t, 0)))
		assert.NoError(t, finisher.Result().Err())
	})
}

func TestASubmissionRacingAnExpiredWaitIsRefusedOrCutOff(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		elapsed, expired := stopwatch(), cancelledAfter(ctx, t, 0)
		for range 2000 {
			s := task.NewScope(ctx, func(string, error) {})
			go func() { _ = s.TrySubmit(ctx, "t", forever) }()
			_ = s.Wait(expired)
		}
		assert.Zero(t, elapsed())
	})
}

func TestAMemberThatSeesTheParentsCancellationFirstIsStillCutOff(t *testing.T) {
	for range 200 {
		ctx, stop := context.WithCancel(t.Context())
		require.ErrorIs(t, task.Scoped(foreignContext{ctx}, func(own context.Context, s *task.Scope) error {
			own.Done()
			s.Go("t", func(context.Context) error { stop(); return ctx.Err() })
			return nil
		}), context.Canceled)
		stop()
	}
}

func TestAPanicBehindASlowOnErrorIsLogged(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		logs := testkit.Logs(t)
		s := task.NewScope(ctx, func(string, error) { time.Sleep(time.Hour) })
		panics(0, "prompt").Start(s)
		panics(time.Second, "held up").Start(s)
		require.NoError(t, s.Wait(ctx))
		require.Len(t, logs.Entries(), 1)
		assert.Contains(t, logs.String(), "panic: held up")
	})
}
