package task_test

import (
	"cmp"
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
)

// A workshop counts the bodies that are at work.
type workshop struct{ testkit.Gauge }

func (w *workshop) work(ctx context.Context) error {
	w.Enter()
	defer w.Leave()
	return task.Sleep(context.WithoutCancel(ctx), time.Second)
}

type waitFn = func(context.Context) error

// waysToWait are the ways in which a member can have another goroutine, or itself, wait for it.
var waysToWait = map[string]func(ctx context.Context, wait waitFn) error{
	"Await": func(ctx context.Context, wait waitFn) error { return errOf(task.NewVoid("t", wait).Await(ctx)) },
	"Abandon": func(ctx context.Context, wait waitFn) error {
		return errOf(task.NewVoid("t", wait).Abandon().Await(ctx))
	},
	"Join": func(ctx context.Context, wait waitFn) error {
		return task.Join(ctx, task.NewVoid("t", wait), task.NewVoid("t", wait), task.NewVoid("t", nothing))
	},
	"AllTry": func(ctx context.Context, wait waitFn) error {
		return task.AllTry(ctx, task.NewVoid("t", wait))[0].Err()
	},
	"Hedge": func(ctx context.Context, wait waitFn) error {
		return errOf(task.Hedge(ctx, time.Millisecond, task.NewVoid("t", wait), task.NewVoid("t", wait)))
	},
	"Map": func(ctx context.Context, wait waitFn) error {
		return errOf(task.Map(ctx, "m", 2, upTo(3), func(ctx context.Context, _ int) (int, error) { return 0, wait(ctx) }))
	},
	"a Future in Scoped": func(ctx context.Context, wait waitFn) error {
		return task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
			return errOf(task.NewVoid("t", wait).Start(s).Await(ctx))
		})
	},
	"Submit under another limit": func(ctx context.Context, wait waitFn) error {
		return task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
			return cmp.Or(s.Submit(ctx, "t", wait), s.Submit(ctx, "t", wait))
		}, task.Limit(1))
	},
}

func TestTheLimitHoldsAndNothingHangsHoweverAMemberWaits(t *testing.T) {
	for outerName, outer := range waysToWait {
		for innerName, inner := range waysToWait {
			t.Run(outerName+"/"+innerName, func(t *testing.T) {
				everywhere(t, func(t *testing.T, ctx context.Context) {
					var w workshop
					require.NoError(t, task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
						for range 4 {
							s.Go("step", func(ctx context.Context) error {
								dep := task.NewVoid("dep", w.work).Start(s)
								wait := func(ctx context.Context) error { return errOf(dep.Await(context.WithoutCancel(ctx))) }
								return cmp.Or(outer(ctx, func(ctx context.Context) error { return inner(ctx, wait) }), w.work(ctx))
							})
						}
						return nil
					}, task.Limit(2)))
					if strings.Contains(t.Name(), "Hedge") { // whose loser is a lender that is cancelled
						assert.LessOrEqual(t, w.Peak(), 3)
					} else {
						assert.Equal(t, 2, w.Peak())
					}
				})
			})
		}
	}
}

func TestAMemberThatWaitsAndWorksAtOnceKeepsItsPlaceUntilTheWorkIsDone(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var w workshop
		require.NoError(t, task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
			for range 20 {
				s.Go("step", func(ctx context.Context) error {
					return task.Join(ctx, task.New("wait", task.NewVoid("dep", w.work).Start(s).Await), task.NewVoid("own work", w.work))
				})
			}
			return nil
		}, task.Limit(2)))
		assert.Equal(t, 2, w.Peak())
	})
}

func TestAGoroutineOfAMembersOwnCannotHangItsScope(t *testing.T) {
	for name, way := range waysToWait {
		t.Run(name, func(t *testing.T) {
			testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
				var w workshop
				require.NoError(t, task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
					for range 4 {
						s.Go("step", func(ctx context.Context) error {
							dep, ended := task.NewVoid("dep", w.work).Start(s), make(chan error)
							go func() { ended <- way(ctx, func(ctx context.Context) error { return errOf(dep.Await(ctx)) }) }()
							return <-ended
						})
					}
					return nil
				}, task.Limit(2)))
				assert.LessOrEqual(t, w.Peak(), 2)
			})
		})
	}
}

func TestLendersThatRunOutOfTimeShareOnePlaceAboveTheLimit(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var w workshop
		require.NoError(t, task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
			dep := task.NewVoid("dep", sleeping(time.Hour, nil)).Start(s)
			for range 20 {
				s.Go("step", func(ctx context.Context) error {
					assert.ErrorIs(t, errOf(task.New("wait", dep.Await).Timeout(time.Minute).Await(ctx)), context.DeadlineExceeded)
					return w.work(ctx)
				})
			}
			return nil
		}, task.Limit(2)))
		assert.Equal(t, 2, w.Peak(), "and dep is the third")
	})
}

func TestGoAlwaysRunsItsFunctionAndWithinTheLimit(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var w workshop
		var cancelled atomic.Int64
		var started *task.Future[struct{}]
		err := task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
			s.Go("fails", sleeping(time.Millisecond, errBoom))
			for range 9 {
				s.Go("work", func(ctx context.Context) error {
					if ctx.Err() != nil {
						cancelled.Add(1)
					}
					return w.work(ctx)
				})
			}
			started = task.NewVoid("withdrawn", w.work).Start(s)
			return nil
		}, task.Limit(2))
		assert.Same(t, errBoom, err)
		assert.EqualValues(t, 8, cancelled.Load())
		assert.Equal(t, 2, w.Peak())
		assert.ErrorIs(t, started.Result().Err(), task.ErrNotStarted)
	})
}

func TestASlowOnErrorPushesBack(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var unheard testkit.Gauge
		s := task.NewScope(ctx, func(string, error) { unheard.Leave(); time.Sleep(time.Second) }, task.Limit(4), task.Backlog(4))
		for range 100 {
			require.NoError(t, s.Submit(ctx, "job", func(context.Context) error { unheard.Enter(); return errBoom }))
		}
		require.NoError(t, task.Sleep(ctx, 1))
		assert.Equal(t, executor.Stats{Running: 4, Queued: 4}, s.Stats())
		require.NoError(t, s.Wait(ctx))
		assert.LessOrEqual(t, unheard.Peak(), 5, "one for each place, and one whose call is beginning")
	})
}

func TestOnErrorCanWaitForAPlaceWhileFailuresHoldThemAll(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var w workshop
		var retried atomic.Int64
		var s *task.Scope
		retry := func(ctx context.Context) error { retried.Add(1); return w.work(ctx) }
		s = task.NewScope(ctx, func(name string, _ error) {
			if time.Sleep(time.Second); name == "submit" {
				assert.NoError(t, s.Submit(ctx, "retry", retry))
			} else {
				assert.NoError(t, errOf(task.NewVoid("retry", retry).Start(s).Await(ctx)))
			}
		}, task.Limit(1))
		for _, name := range []string{"submit", "await", "submit", "await"} {
			s.Go(name, sleeping(0, errBoom))
		}
		require.NoError(t, cmp.Or(task.Sleep(ctx, time.Hour), s.Wait(ctx)))
		assert.EqualValues(t, 4, retried.Load())
		assert.Equal(t, 1, w.Peak())
	})
}
