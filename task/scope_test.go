package task_test

import (
	"context"
	"errors"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/multierr"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/trycontainer"
)

// heard is an onError that keeps what it is told.
type heard struct{ testkit.Journal }

func (h *heard) onError(name string, err error) {
	switch {
	case errors.Is(err, task.ErrNotStarted):
		h.Add(name + ":withdrawn")
	case errors.Is(err, context.Canceled):
		h.Add(name + ":cut")
	default:
		h.Add(name + ":" + strings.SplitN(err.Error(), "\n", 2)[0])
	}
}

func TestScopedWaitsForAMemberAddedDuringTheJoin(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		elapsed := stopwatch()
		err := task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
			s.Go("bystander", forever)
			s.Go("first", func(ctx context.Context) error {
				defer s.Go("second", sleeping(time.Second, errBoom))
				return task.Sleep(ctx, time.Second)
			})
			return nil
		})
		assert.Same(t, errBoom, err)
		assert.Equal(t, 2*time.Second, elapsed())
	})
}

func TestAMembersAwaitersGetItsErrorAndNotTheEcho(t *testing.T) {
	for _, limit := range []int{task.NoLimit, 1} {
		everywhere(t, func(t *testing.T, ctx context.Context) {
			for range 50 {
				assert.Same(t, errBoom, task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
					future := promise.New[*task.Future[int]]()
					await := func(ctx context.Context) error {
						f, _ := future.Await(context.WithoutCancel(ctx))
						_, err := f.Await(ctx)
						assert.Same(t, errBoom, err)
						return err
					}
					s.Go("awaiter", await)
					future.Resolve(after(time.Second, 0, errBoom).Start(s))
					return await(ctx)
				}, task.Limit(limit)))
			}
		})
	}
}

func TestTheBodysFailurePanicOrGoexitCancelsAndJoinsTheMembers(t *testing.T) {
	testkit.OnEachExecutor(t, func(t *testing.T, ctx context.Context, e executor.Executor) {
		logs := testkit.Logs(t)
		run := func(end func() error) trycontainer.Try[struct{}] {
			elapsed := stopwatch()
			defer func() { assert.Equal(t, 2*time.Millisecond, elapsed()) }()
			return testkit.Ending(func() error {
				return errOf(task.NewVoid("owner", func(ctx context.Context) error {
					return task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
						s.Go("cancelled", forever)
						stubborn(2*time.Millisecond, 0, errOther).Start(s)
						_ = task.Sleep(ctx, time.Millisecond)
						return end()
					})
				}).On(e).Await(ctx))
			})
		}
		assert.Equal(t, []error{errBoom, errOther}, multierr.Errors(run(func() error { return errBoom }).Err()))
		assert.Equal(t, "boom", testkit.PanicValue(run(func() error { panic("boom") })))
		assert.Same(t, trycontainer.ErrGoexit, run(func() error { runtime.Goexit(); return nil }).Err())
		assert.Equal(t, 2, strings.Count(logs.String(), "error=other"), "displaced twice")
	})
}

func TestAPanicHeldUpByASiblingIsLoggedAfterASecond(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		logs := testkit.Logs(t)
		assert.Equal(t, "boom", raised(func() {
			_ = task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
				panics(0, "boom").Start(s)
				ctx = context.WithoutCancel(ctx)
				_ = task.Sleep(ctx, time.Second-1)
				assert.Empty(t, logs.Entries())
				_ = task.Sleep(ctx, 2)
				assert.Contains(t, logs.String(), "panic: boom")
				return nil
			})
		}))
	})
}

func TestScopedUnderCancellation(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		run := func(ctx context.Context, then func(context.Context, *task.Scope) error) error {
			return task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
				s.Go("running", forever)
				s.Go("queued", sleeping(0, errOther))
				return then(ctx, s)
			}, task.Limit(1))
		}
		cancelling := func(cause error) func(context.Context, *task.Scope) error {
			return func(ctx context.Context, s *task.Scope) error { s.Cancel(cause); return forever(ctx) }
		}
		assert.NoError(t, run(ctx, cancelling(nil)), "an orderly stop")
		assert.Same(t, errBoom, run(ctx, cancelling(errBoom)))
		assertCancelled(t, run(cancelledAfter(ctx, t, 0), cancelling(errBoom)))
		assertCancelled(t, run(cancelledAfter(ctx, t, time.Second), func(ctx context.Context, s *task.Scope) error {
			_ = forever(ctx)
			s.Cancel(nil) // too late to make it orderly
			return nil
		}))
	})
}

func TestAnOrderlyStopOfAnOuterScopeIsACancellationOfAnInnerOne(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		assert.NoError(t, task.Scoped(ctx, func(ctx context.Context, outer *task.Scope) error {
			err := task.Scoped(ctx, func(_ context.Context, inner *task.Scope) error {
				inner.Go("t", forever)
				outer.Cancel(nil)
				return nil
			})
			assert.ErrorIs(t, err, context.Canceled)
			return err
		}))
	})
}

func TestFutureCancelIsAnOrderlyStopOfOneMember(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		assert.NoError(t, task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
			running, parked := after(time.Hour, 0, nil).Start(s), value(1).On(executor.NewManual()).Start(s)
			queued, last := value(1).Start(s), value(7).Start(s)
			require.NoError(t, task.Sleep(ctx, time.Second))
			for _, f := range []*task.Future[int]{queued, parked, running} {
				f.Cancel(errCause)
				_, err := f.Await(ctx)
				assertCancelled(t, err)
				assert.Equal(t, f != running, errors.Is(err, task.ErrNotStarted))
			}
			return errOf(last.Await(ctx))
		}, task.Limit(2)))
	})
}

func TestGoOnACancelledScopeRunsUnlessItHasToQueue(t *testing.T) {
	var ran atomic.Bool
	require.NoError(t, task.Scoped(t.Context(), func(_ context.Context, s *task.Scope) error {
		s.Cancel(nil)
		s.Go("t", func(context.Context) error { ran.Store(true); return nil })
		return nil
	}))
	assert.True(t, ran.Load())
}

func TestTheBodysCleanupsRunAfterTheMembers(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var events testkit.Journal
		cleanup := func(name string) func(context.Context) error {
			return func(ctx context.Context) error { events.Add(name); return ctx.Err() }
		}
		err := task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
			task.Defer(ctx, 0, sleeping(time.Second, errBoom))
			task.Defer(ctx, 0, cleanup("scope"))
			s.Go("member", func(ctx context.Context) error {
				task.Defer(ctx, 0, cleanup("member"))
				assert.Equal(t, "test", task.Stack(ctx)[1].Name)
				return task.Sleep(ctx, time.Second)
			})
			return nil
		})
		assert.Same(t, errBoom, err)
		assert.Equal(t, "member scope", events.String())
	})
}

func TestAScopeKeepsNothingOfFinishedMembers(t *testing.T) {
	for _, limit := range []int{task.NoLimit, 2} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			s := task.NewScope(ctx, func(string, error) {}, task.Limit(limit))
			before := testkit.LiveHeap()
			for range 5000 {
				s.Go("a", nothing)
				after(1, 0, errBoom).Start(s)
				require.NoError(t, s.Submit(ctx, "c", sleeping(1, nil)))
				time.Sleep(time.Second)
			}
			assert.Less(t, testkit.LiveHeap()-before, int64(200_000))
			require.NoError(t, s.Wait(ctx))
		})
	}
}

func TestMembersAndDetachedTasksHaveTheirOwnGoroutineAndTheirContextsLabels(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		labelled := func(v string) context.Context { return pprof.WithLabels(ctx, pprof.Labels("from", v)) }
		goroutines := map[string]bool{}
		var mu sync.Mutex
		body := func(context.Context) error {
			runtime.LockOSThread() // and left locked, as errgroup allows
			mu.Lock()
			goroutines[strings.Fields(string(debug.Stack()))[1]] = true
			mu.Unlock()
			time.Sleep(time.Second)
			return nil
		}
		s := task.NewScope(labelled("scope"), nil, task.Limit(1), task.Backlog(1))
		s.Go("first", body)
		require.NoError(t, s.Submit(labelled("submitter"), "second", body))
		task.NewVoid("third", body).Detach(labelled("detacher"))

		var profile strings.Builder
		for range 2 {
			time.Sleep(600 * time.Millisecond)
			require.NoError(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
		}
		require.NoError(t, s.Wait(ctx))
		assert.Len(t, goroutines, 3)
		for _, label := range []string{"scope", "submitter", "detacher"} {
			assert.Equal(t, 1, strings.Count(profile.String(), `"from":"`+label+`"`), label)
		}
	})
}

func TestScopeMisusePanicsNameTheCall(t *testing.T) {
	ctx := t.Context()
	finished := task.NewScope(ctx, nil)
	require.NoError(t, finished.Wait(ctx))
	unowned := value(1)
	for want, call := range map[string]func(){
		`Go of "t" on a finished scope`:                                 func() { finished.Go("t", nothing) },
		`Start of "value" on a finished scope`:                          func() { unowned.Start(finished) },
		`Scope.Go for "t" with a nil body`:                              func() { finished.Go("t", nil) },
		`Scoped with a nil body`:                                        func() { _ = task.Scoped(ctx, nil) },
		`Backlog of -1`:                                                 func() { task.Backlog(-1) },
		`Go on a Scope not made by Scoped or NewScope`:                  func() { new(task.Scope).Go("t", nothing) },
		`Go of "t" on a scope with limit 0; for none, use task.NoLimit`: func() { task.NewScope(ctx, nil, task.Limit(0)).Go("t", nothing) },
	} {
		assert.PanicsWithValue(t, "task: "+want, call)
	}
	assert.NoError(t, errOf(unowned.Await(ctx)))
	assert.Equal(t, `task: Scope.Wait in the scope's own task "t", which would wait for itself`, raised(func() {
		_ = task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
			s.Go("t", func(ctx context.Context) error { return task.Join(ctx, task.NewVoid("child", s.Wait)) })
			return nil
		})
	}))
}

func TestWaitInAMemberOrInOnErrorPanicsWhicheverContextIsPassed(t *testing.T) {
	testkit.Logs(t)
	var s *task.Scope
	s = task.NewScope(t.Context(), func(_ string, err error) {
		assert.ErrorContains(t, err, "Scope.Wait in the scope's own task")
		_ = s.Wait(t.Context())
	}, task.Limit(1))
	s.Go("t", func(context.Context) error { return s.Wait(t.Context()) })
	assert.Contains(t, raised(func() { _ = s.Wait(t.Context()) }), "Scope.Wait in the scope's own task")
}

// A foreignContext is one that package context can follow only with a goroutine.
type foreignContext struct{ context.Context }

func (foreignContext) Value(any) any { return nil }

func TestOneWithdrawalDoesNotHoldUpTheNext(t *testing.T) {
	for _, queue := range []string{"limit", "executor", "executor under a modifier"} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			var h heard
			limit := task.NoLimit
			if queue == "limit" {
				limit = 1
			}
			s := task.NewScope(ctx, h.onError, task.Limit(limit))
			s.Go("holder", forever)
			var ending sync.WaitGroup
			ending.Add(2)
			for range 2 {
				queued := value(1).Finally(func(trycontainer.Try[int]) { ending.Done(); ending.Wait() }).On(executor.NewManual())
				if strings.HasSuffix(queue, "modifier") {
					queued.Timeout(time.Hour)
				}
				queued.Start(s)
			}
			s.Cancel(nil)
			require.NoError(t, s.Wait(ctx))
			assert.Equal(t, "value:withdrawn value:withdrawn", h.String(), queue)
		})
	}
}

func TestTheBodyMayWaitAndThenCancel(t *testing.T) {
	assert.Same(t, errBoom, task.Scoped(t.Context(), func(ctx context.Context, s *task.Scope) error {
		s.Go("t", nothing)
		defer s.Cancel(errBoom)
		return s.Wait(ctx)
	}))
}
