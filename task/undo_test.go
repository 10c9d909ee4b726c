package task_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/multierr"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
)

// undoable returns a task that takes d to make its value, and notes how that is released.
func undoable(d time.Duration, events *testkit.Journal, undoErr error) intTask {
	return task.New("undoable", func(ctx context.Context) (int, error) {
		on := task.CurrentExecutor(ctx)
		task.Undo(ctx, time.Minute, func(ctx context.Context) error {
			if task.CurrentExecutor(ctx) != on {
				events.Add("elsewhere")
			}
			events.Add("undo")
			return sleeping(time.Second, undoErr)(ctx)
		})
		return 7, task.Sleep(context.WithoutCancel(ctx), d)
	}).OnDiscard(func(int) { events.Add("discard") })
}

func TestUndoTakesItsTurnAmongTheCleanupsOfABodyThatFails(t *testing.T) {
	endings := testkit.BadEndings(errBoom)
	endings["success"] = func() error { return nil }
	for name, end := range endings {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, ctx context.Context) {
				var ran testkit.Journal
				note := func(name string) func(context.Context) error {
					return func(context.Context) error { ran.Add(name); return nil }
				}
				testkit.Ending(func() error {
					return errOf(task.NewVoid("t", func(ctx context.Context) error {
						task.Defer(ctx, 0, note("release"))
						task.Undo(ctx, 0, note("rollback"))
						task.Defer(ctx, 0, note("close"))
						return end()
					}).Await(ctx))
				})
				assert.Equal(t, map[bool]string{true: "close release", false: "close rollback release"}[name == "success"], ran.String())
			})
		})
	}
}

func TestUndoRunsWhenAnOwnerDiscardsTheValue(t *testing.T) {
	for name, c := range map[string]struct {
		own  func(context.Context, intTask) error
		want []error
	}{
		"Join": {func(ctx context.Context, t intTask) error { return task.Join(ctx, t, after(time.Second, 0, errBoom)) }, []error{errBoom, errOther}},
		"Quorum": {func(ctx context.Context, t intTask) error {
			return errOf(task.Quorum(ctx, 2, t, after(time.Second, 0, errBoom)))
		}, []error{errBoom, errOther}},
		"Scoped": {func(ctx context.Context, t intTask) error {
			return task.Scoped(ctx, func(_ context.Context, s *task.Scope) error { t.Start(s); return sleeping(time.Second, errBoom)(ctx) })
		}, []error{errBoom, errOther}},
		"a cleanup of Scoped": {func(ctx context.Context, t intTask) error {
			return task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
				t.Start(s)
				task.Defer(ctx, time.Hour, sleeping(0, errBoom))
				return nil
			})
		}, []error{errBoom, errOther}},
		"Race, which logs the error": {func(ctx context.Context, t intTask) error {
			return errOf(task.Race(ctx, t, after(time.Second, 0, nil)))
		}, nil},
		"Abandon, which logs the error": {func(ctx context.Context, t intTask) error {
			_, _ = t.Abandon().Timeout(time.Second).Await(ctx)
			return task.Sleep(ctx, time.Hour)
		}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, ctx context.Context) {
				var events testkit.Journal
				logs := testkit.Logs(t)
				err := c.own(ctx, undoable(time.Minute, &events, errOther).On(executor.NewSerial("own")))
				assert.Equal(t, c.want, multierr.Errors(err))
				assert.Equal(t, "discard undo", events.String())
				assert.Equal(t, c.want == nil, strings.Contains(logs.String(), errOther.Error()))
			})
		})
	}
}

func TestUndoIsDroppedOnceTheValueIsDelivered(t *testing.T) {
	for name, own := range map[string]func(context.Context, intTask) error{
		"Await":   func(ctx context.Context, t intTask) error { return errOf(t.Await(ctx)) },
		"Abandon": func(ctx context.Context, t intTask) error { return errOf(t.Abandon().Await(ctx)) },
		"Join":    func(ctx context.Context, t intTask) error { return task.Join(ctx, t) },
		"AllTry":  func(ctx context.Context, t intTask) error { return task.AllTry(ctx, t, after(0, 0, errBoom))[0].Err() },
		"Race":    func(ctx context.Context, t intTask) error { return errOf(task.Race(ctx, t, after(time.Hour, 0, nil))) },
		"Detach":  func(ctx context.Context, t intTask) error { return errOf(t.Detach(ctx).Await(ctx)) },
		"Scoped, unread": func(ctx context.Context, t intTask) error {
			return task.Scoped(ctx, func(_ context.Context, s *task.Scope) error { t.Start(s); return nil })
		},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, ctx context.Context) {
				var events testkit.Journal
				made := undoable(time.Second, &events, nil)
				err := errOf(task.NewVoid("fails afterwards", func(ctx context.Context) error { return cmp.Or(own(ctx, made), errOther) }).Await(ctx))
				assert.Same(t, errOther, err)
				assert.Empty(t, events.Entries())
				assert.Equal(t, 7, made.Value())
			})
		})
	}
}

func TestEachAttemptIsUndoneBeforeTheNext(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var events testkit.Journal
		attempt := 0
		err := task.Join(ctx, after(time.Hour, 0, errOther), task.NewVoid("t", func(ctx context.Context) error {
			attempt++
			events.Add(fmt.Sprint("begin", attempt))
			task.Undo(ctx, 0, func(context.Context) error { events.Add("rollback"); return nil })
			return map[int]error{1: errBoom}[attempt]
		}).Retry(task.RetryPolicy{MaxAttempts: 3}))
		assert.Same(t, errOther, err)
		assert.Equal(t, "begin1 rollback begin2 rollback", events.String())
	})
}

func TestAFailedScopedDiscardsWhatNobodyHasRead(t *testing.T) {
	for name, end := range testkit.BadEndings(errBoom) {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, ctx context.Context) {
				var events testkit.Journal
				named := func(name string) intTask { return value(1).OnDiscard(func(int) { events.Add(name) }) }
				var unread *task.Future[int]
				testkit.Ending(func() error {
					return task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
						task.Defer(ctx, 0, func(context.Context) error { events.Add("cleanup"); return nil })
						awaited, polled, byValue := named("awaited").Start(s), named("polled").Start(s), named("by value")
						byValue.Start(s)
						unread = named("unread").Start(s)
						require.NoError(t, task.Sleep(ctx, time.Second))
						s.Go("void", func(ctx context.Context) error {
							task.Undo(ctx, 0, func(context.Context) error { events.Add("void"); return nil })
							return nil
						})
						assert.Equal(t, 3, awaited.AwaitTry(ctx).ValueOr(0)+polled.Result().ValueOr(0)+byValue.Value())
						return end()
					})
				})
				assert.Equal(t, "unread cleanup", events.String())
				assert.ErrorIs(t, errOf(unread.Await(ctx)), task.ErrDiscarded)
			})
		})
	}
}

func TestOnlyAMemberWithAFutureIsUndoneOnceItHasSucceeded(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		ctx, stop := context.WithTimeout(ctx, time.Minute)
		defer stop()
		var undone testkit.Journal
		order := func(name string, takes time.Duration) func(context.Context) error {
			return func(ctx context.Context) error {
				task.Undo(ctx, time.Second, func(context.Context) error { undone.Add(name); return nil })
				return task.Sleep(ctx, takes)
			}
		}
		err := task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
			s.Go("order", order("Go", 0))
			s.Go("order", order("cut short", time.Hour))
			require.NoError(t, s.Submit(ctx, "order", order("Submit", 0)))
			require.NoError(t, s.TrySubmit(ctx, "order", order("TrySubmit", 0)))
			task.NewVoid("order", order("Start", 0)).Start(s)
			_, err := task.NewVoid("order", order("Task.Submit", 0)).Submit(ctx, s)
			return err
		})
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ElementsMatch(t, []string{"cut short", "Start", "Task.Submit"}, undone.Entries())
	})
}

func TestAScopedLetsGoOfAValueOnceItIsRead(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		require.NoError(t, task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
			before := testkit.LiveHeap()
			for range 500 {
				made := task.New("t", func(context.Context) ([]byte, error) { return make([]byte, 10_000), nil }).OnDiscard(func([]byte) {})
				<-made.Start(s).Done()
				assert.Len(t, made.Value(), 10_000)
			}
			synctest.Wait() // a member's goroutine still has its value for a moment after Done
			assert.Less(t, testkit.LiveHeap()-before, int64(1_000_000))
			return nil
		}))
	})
}

func TestUndoMisusePanicsNameTheCall(t *testing.T) {
	assert.PanicsWithValue(t, "task: Undo outside a running task", func() { task.Undo(t.Context(), 0, nothing) })
	assert.PanicsWithValue(t, "task: Undo with a nil cleanup", func() { task.Undo(t.Context(), 0, nil) })
}

func TestAnUndoWaitsForItsExecutorHoweverShortItsGrace(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		db, undone := executor.NewSerial("db"), false
		tx := task.NewVoid("tx", func(ctx context.Context) error {
			task.Undo(ctx, 0, func(context.Context) error { undone = true; return nil })
			return nil
		}).On(db)
		busy := task.NewVoid("busy", func(context.Context) error { time.Sleep(time.Hour); return nil }).On(db)
		time.AfterFunc(time.Second, func() { busy.Detach(ctx) })
		assert.Same(t, errBoom, task.Join(ctx, tx, after(time.Minute, 0, errBoom)))
		assert.True(t, undone)
	})
}

func TestAFailedMapWhoseUndoFailsNamesBothItems(t *testing.T) {
	_, err := task.Map(t.Context(), "m", 1, upTo(2), func(ctx context.Context, i int) (int, error) {
		if i == 1 {
			return 0, errors.New("second")
		}
		task.Undo(ctx, time.Minute, func(context.Context) error { return errors.New("undo") })
		return i, nil
	})
	assert.EqualError(t, err, `task "m", item 1: second; task "m", item 0: undo`)
}

func TestACancelledMapWhoseUndoFailsReportsBoth(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	_, err := task.Map(ctx, "m", 1, upTo(2), func(ctx context.Context, i int) (int, error) {
		if i == 0 {
			task.Undo(ctx, time.Minute, func(context.Context) error { return errBoom })
		} else {
			stop()
		}
		return i, ctx.Err()
	})
	require.ErrorIs(t, err, context.Canceled)
	assert.ErrorIs(t, err, errBoom)
}
