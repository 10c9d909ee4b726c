package task_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
)

func TestGoNeverBlocksAndMembersStartInOrderUnderTheLimit(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var inFlight testkit.Gauge
		elapsed := stopwatch()
		require.NoError(t, task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
			for i := range 30 {
				s.Go("t", func(ctx context.Context) error {
					inFlight.Enter()
					defer inFlight.Leave()
					assert.Equal(t, time.Duration(i/3)*time.Second, elapsed())
					return task.Sleep(ctx, time.Second)
				})
			}
			assert.Equal(t, executor.Stats{Running: 3, Queued: 27}, s.Stats(), "the body holds no slot")
			return nil
		}, task.Limit(3)))
		assert.Equal(t, 3, inFlight.Peak())
	})
}

func TestASubmitThatRunsOutOfTimeNeverRuns(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var h heard
		s, elapsed := task.NewScope(ctx, h.onError, task.Limit(1)), stopwatch()
		s.Go("holder", sleeping(10*time.Second, nil))
		short, stop := context.WithTimeout(ctx, time.Second)
		defer stop()
		assert.Equal(t, context.DeadlineExceeded, s.Submit(short, "late", sleeping(0, errBoom)))
		assert.Equal(t, time.Second, elapsed())
		assert.NoError(t, s.Wait(ctx))
		assert.Empty(t, h.Entries())
	})
}

func TestTheBacklogBoundsSubmissions(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		s, elapsed := task.NewScope(ctx, nil, task.Limit(1), task.Backlog(2)), stopwatch()
		job := sleeping(time.Second, nil)
		require.NoError(t, errors.Join(s.Submit(ctx, "a", job), s.TrySubmit(ctx, "b", job), s.Submit(ctx, "c", job)))
		assert.Same(t, task.ErrScopeFull, s.TrySubmit(ctx, "d", job))
		assert.Zero(t, elapsed())
		require.NoError(t, s.Submit(ctx, "d", job))
		assert.Equal(t, time.Second, elapsed())
		require.NoError(t, s.Wait(ctx))
		assert.Equal(t, 4*time.Second, elapsed())
	})
}

func TestASubmittedMemberHasTheCallersValuesAndTheScopesCancellation(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var h heard
		s := task.NewScope(context.WithValue(ctx, &h, "the scope's"), h.onError)
		request, stop := context.WithTimeout(context.WithValue(ctx, t, "the caller's"), time.Second)
		defer stop()
		job := func(ctx context.Context) error {
			_, hasDeadline := ctx.Deadline()
			assert.False(t, hasDeadline)
			assert.Equal(t, "the caller's", ctx.Value(t))
			assert.Nil(t, ctx.Value(&h))
			assert.Len(t, task.Stack(ctx), 1)
			defer func() { assert.ErrorIs(t, context.Cause(ctx), errCause) }()
			return forever(ctx)
		}
		require.NoError(t, s.Submit(request, "a", job))
		require.NoError(t, task.Sleep(ctx, time.Minute))
		assert.Error(t, s.Submit(request, "refused", job))
		require.NoError(t, s.TrySubmit(request, "a", job))
		require.NoError(t, task.Sleep(ctx, time.Minute))
		assert.Empty(t, h.Entries())

		s.Cancel(errCause)
		assert.Same(t, task.ErrScopeClosed, s.Submit(ctx, "refused", job))
		assert.Same(t, task.ErrScopeClosed, s.TrySubmit(request, "refused", job))
		assert.Same(t, errCause, s.Wait(ctx))
		assert.Equal(t, "a:cut a:cut", h.String())
	})
}

func TestWaitingSubmittersLearnThatTheScopeHasClosed(t *testing.T) {
	for _, how := range []string{"Wait", "Cancel"} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			s, elapsed := task.NewScope(ctx, nil, task.Limit(1)), stopwatch()
			stubborn(time.Hour, 0, nil).Start(s)
			var submitters sync.WaitGroup
			for range 3 {
				submitters.Go(func() {
					assert.Same(t, task.ErrScopeClosed, s.Submit(ctx, "late", sleeping(0, errBoom)))
					assert.Zero(t, elapsed())
				})
			}
			synctest.Wait()
			if how == "Cancel" {
				s.Cancel(nil)
				submitters.Wait()
			}
			assert.NoError(t, s.Wait(ctx))
			submitters.Wait()
		})
	}
}

func TestOnlyMembersAndTheBodyMaySubmitOnceWaitHasBegun(t *testing.T) {
	everywhere(t, func(t *testing.T, outside context.Context) {
		var accepted atomic.Int64
		count := func(context.Context) error { accepted.Add(1); return nil }
		require.NoError(t, task.Scoped(outside, func(body context.Context, s *task.Scope) error {
			s.Go("member", func(ctx context.Context) error {
				task.Defer(ctx, 0, func(ctx context.Context) error { return s.Submit(ctx, "from a cleanup", count) })
				require.NoError(t, task.Sleep(ctx, time.Second))
				assert.Same(t, task.ErrScopeClosed, s.Submit(outside, "t", count))
				assert.Same(t, task.ErrScopeClosed, s.TrySubmit(outside, "t", count))
				return errors.Join(s.Submit(body, "t", count), s.TrySubmit(context.WithValue(ctx, t, 1), "t", count))
			})
			return nil
		}))
		assert.EqualValues(t, 3, accepted.Load())
	})
}

func TestASubmitRefusedAfterAFailureDoesNotBuryIt(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		for _, submitWith := range []func(context.Context) context.Context{context.WithoutCancel, func(ctx context.Context) context.Context { return ctx }} {
			assert.Same(t, errBoom, task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
				for {
					if err := s.Submit(submitWith(ctx), "t", sleeping(time.Second, errBoom)); err != nil {
						assert.ErrorIs(t, err, task.ErrScopeClosed)
						return err
					}
				}
			}, task.Limit(1)))
		}
	})
}

func TestMembersThatSubmitMembersCannotHang(t *testing.T) {
	for _, limit := range []int{1, 3} {
		everywhere(t, func(t *testing.T, ctx context.Context) {
			var working testkit.Gauge
			var visited atomic.Int64
			require.NoError(t, task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
				var visit func(depth int) func(context.Context) error
				visit = func(depth int) func(context.Context) error {
					return func(ctx context.Context) (err error) {
						visited.Add(1)
						for i := 0; i < 2 && depth < 5 && err == nil; i++ {
							working.Enter()
							err = task.Sleep(ctx, time.Second)
							working.Leave()
							err = errors.Join(err, s.Submit(ctx, "t", visit(depth+1)))
						}
						return err
					}
				}
				return s.Submit(ctx, "t", visit(0))
			}, task.Limit(limit)))
			assert.EqualValues(t, 63, visited.Load())
			assert.Equal(t, limit, working.Peak())
		})
	}
}

func TestAMemberLendsItsSlotFromInsideWhateverItAwaits(t *testing.T) {
	for name, derive := range derivers {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, ctx context.Context) {
				assert.NoError(t, task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
					s.Go("member", func(ctx context.Context) error {
						return derive(ctx, func(ctx context.Context) error {
							return task.Join(ctx,
								task.NewVoid("submits", func(ctx context.Context) error { return s.Submit(ctx, "t", sleeping(1, nil)) }),
								task.New("awaits", after(1, 1, nil).Start(s).Await),
								task.New("awaits", after(1, 1, nil).Start(s).Await))
						})
					})
					return nil
				}, task.Limit(1)))
			})
		})
	}
}

func TestASlotIsLentToTheAwaitedMemberAndRegainedAheadOfTheQueue(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var order testkit.Journal
		note := func(name string) func(context.Context) error {
			return func(ctx context.Context) error { order.Add(name); return task.Sleep(ctx, time.Second) }
		}
		require.NoError(t, task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
			s.Go("lender", func(ctx context.Context) error {
				s.Go("queued", note("queued"))
				_, err := task.NewVoid("awaited", note("awaited")).Start(s).Await(ctx)
				return errors.Join(err, note("lender")(ctx))
			})
			return nil
		}, task.Limit(1)))
		assert.Equal(t, "awaited lender queued", order.String())
	})
}

func TestACancelledLenderGoesOnAtOnceOverTheLimit(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		require.NoError(t, task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
			s.Go("lender", func(ctx context.Context) error {
				elapsed := stopwatch()
				assert.NoError(t, s.Submit(cancelledAfter(ctx, t, time.Second), "slow", sleeping(time.Hour, nil)), "it was accepted")
				assert.Equal(t, executor.Stats{Running: 2}, s.Stats())
				assertCancelled(t, errOf(value(1).Start(s).Await(cancelledAfter(ctx, t, time.Second))))
				assert.Equal(t, executor.Stats{Running: 2, Queued: 1}, s.Stats())
				assert.Equal(t, 2*time.Second, elapsed())
				return nil
			})
			return nil
		}, task.Limit(1)))
	})
}

func TestAMemberWithACapturedContextStillLendsItsSlot(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		assert.NoError(t, task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
			s.Go("member", func(context.Context) error {
				return errors.Join(s.Submit(ctx, "t", nothing), errOf(value(1).Start(s).Await(ctx)))
			})
			return nil
		}, task.Limit(1)))
	})
}

func TestASubmitThatWasCancelledBeforeASlotCameFreeIsRefused(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		for range 200 {
			request, stop := context.WithCancelCause(ctx)
			s := task.NewScope(ctx, nil, task.Limit(1))
			s.Go("holder", func(context.Context) error { time.Sleep(time.Second); stop(errCause); return nil })
			assertCancelled(t, s.Submit(request, "late", func(context.Context) error { t.Error("it ran"); return nil }))
			require.NoError(t, s.Wait(ctx))
		}
	})
}

func TestACancellationWithdrawsEveryQueuedTaskWithoutASlot(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		s := task.NewScope(ctx, func(string, error) {}, task.Limit(1))
		stubborn(time.Hour, 0, nil).Start(s)
		for range 2000 {
			value(1).Start(s)
		}
		time.AfterFunc(time.Minute, func() { assert.Zero(t, s.Stats().Queued) })
		assert.Error(t, s.Wait(cancelledAfter(ctx, t, time.Second)))
	})
}

func TestASubmitThatRacesTheScopesCancellationDoesNotWaitForASlot(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		for range 2000 {
			parent, stop := context.WithCancel(ctx)
			s, elapsed := task.NewScope(parent, nil, task.Limit(1)), stopwatch()
			stubborn(time.Hour, 0, nil).Start(s)
			go stop()
			require.ErrorIs(t, s.Submit(ctx, "late", nothing), task.ErrScopeClosed)
			require.Zero(t, elapsed())
			require.NoError(t, s.Wait(ctx))
		}
	})
}
