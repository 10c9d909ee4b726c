package task_test

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/multierr"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/trycontainer"
)

func bare(name string) intTask {
	return task.New(name, func(ctx context.Context) (int, error) {
		_, _, _ = task.Recv(context.WithoutCancel(ctx), ctx.Done())
		return 0, ctx.Err()
	})
}

func TestATimeoutNamesTheTaskAndTheDuration(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		elapsed := stopwatch()
		slow := bare("load orders").Timeout(200 * time.Millisecond)
		require.NoError(t, task.Sleep(ctx, time.Second)) // the clock starts with the task
		_, err := slow.Await(ctx)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.EqualError(t, err, `context deadline exceeded: task "load orders" timed out after 200ms`)
		assert.Equal(t, 1200*time.Millisecond, elapsed())
	})
}

func TestATimeoutWaitsAndALateSuccessBeatsIt(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		v, err := stubborn(time.Minute, 7, nil).Timeout(time.Second).Await(ctx)
		require.NoError(t, err)
		assert.Equal(t, 7, v)
	})
}

func TestATimeoutIsAnOrdinaryDeadline(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		want := time.Now().Add(time.Second)
		_, err := task.NewVoid("t", func(ctx context.Context) error {
			deadline, _ := ctx.Deadline()
			assert.True(t, deadline.Equal(want))
			time.Sleep(time.Minute) // nobody has asked for Done when it passes
			below, stop := context.WithCancel(ctx)
			defer stop()
			assert.Equal(t, context.DeadlineExceeded, below.Err())
			assert.ErrorContains(t, context.Cause(below), `"t" timed out after 1s`)
			return safepoint.Check(ctx)
		}).Timeout(time.Hour).Timeout(time.Second).Timeout(time.Hour).Await(ctx)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestCancellationOnlyAddsUp(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		quiet := cancel.NewSource().Token()
		assertCancelled(t, errOf(bare("t").CancelOn(quiet).Timeout(time.Hour).Await(cancelledAfter(ctx, t, time.Second))))
		assertCancelled(t, errOf(bare("t").CancelOn(cancel.Token{}).Await(cancelledAfter(ctx, t, time.Second))))
		assertCancelled(t, errOf(bare("t").CancelOn(cancel.FromContext(cancelledAfter(ctx, t, time.Second))).CancelOn(quiet).Await(ctx)))
		assert.NoError(t, ctx.Err())
	})
}

func TestOnceCancelHasReturnedEverySafePointUnderItFails(t *testing.T) {
	source := cancel.NewSource()
	var nest func(depth int) intTask
	nest = func(depth int) intTask {
		return task.New("nest", func(ctx context.Context) (int, error) {
			if depth%7 == 0 {
				var stop context.CancelFunc
				ctx, stop = context.WithCancel(context.WithValue(ctx, t, depth))
				defer stop()
			}
			if depth < 50 {
				return 0, task.Join(ctx, nest(depth+1))
			}
			source.Cancel(errCause)
			return 0, safepoint.Check(ctx)
		})
	}
	assertCancelled(t, errOf(nest(0).CancelOn(source.Token()).Await(t.Context())))
}

func TestModifiersWrapTheOnesToTheirLeft(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		serial, other := executor.NewSerial("serial"), executor.NewSerial("other")
		hog := task.NewVoid("hog", func(context.Context) error { time.Sleep(time.Minute); return nil }).On(serial).Detach(ctx)

		_, err := value(1).On(serial).Timeout(time.Second).Await(ctx)
		assert.ErrorIs(t, err, context.DeadlineExceeded, "the timeout covers the queue")
		assert.ErrorIs(t, err, task.ErrNotStarted)
		assert.NoError(t, errOf(after(time.Millisecond, 1, nil).Timeout(time.Second).On(serial).Await(ctx)))
		<-hog.Done()

		where, err := task.New("where", func(ctx context.Context) (executor.Executor, error) {
			return task.CurrentExecutor(ctx), nil
		}).On(serial).On(other).Await(ctx)
		require.NoError(t, err)
		assert.Same(t, serial, where)
	})
}

func TestAPlainAwaitDerivesNoCancellation(t *testing.T) {
	ctx, stop := context.WithCancelCause(context.WithValue(t.Context(), t, "value"))
	kept, err := task.New("t", func(ctx context.Context) (context.Context, error) { return ctx, nil }).Await(ctx)
	require.NoError(t, err)
	assert.NoError(t, kept.Err())
	assert.Equal(t, "value", kept.Value(t))
	assert.Equal(t, ctx.Done(), kept.Done())
	assert.NoError(t, errOf(value(1).Await(kept)), "it can still be used")
	stop(errCause)
	assert.Same(t, errCause, context.Cause(kept))
}

// derivers run a body under each thing that derives a context.
var derivers = map[string]func(ctx context.Context, body func(context.Context) error) error{
	"Timeout": func(ctx context.Context, body func(context.Context) error) error {
		return errOf(task.NewVoid("t", body).Timeout(time.Hour).Await(ctx))
	},
	"CancelOn": func(ctx context.Context, body func(context.Context) error) error {
		return errOf(task.NewVoid("t", body).CancelOn(cancel.NewSource().Token()).Await(ctx))
	},
	"Join": func(ctx context.Context, body func(context.Context) error) error {
		return task.Join(ctx, value(1), task.NewVoid("t", body))
	},
	"AllTry": func(ctx context.Context, body func(context.Context) error) error {
		return task.AllTry(ctx, task.NewVoid("t", body))[0].Err()
	},
	"Map": func(ctx context.Context, body func(context.Context) error) error {
		return errOf(task.Map(ctx, "m", 1, []int{1}, func(ctx context.Context, i int) (int, error) { return i, body(ctx) }))
	},
	"Race": func(ctx context.Context, body func(context.Context) error) error {
		return errOf(task.Race(ctx, task.NewVoid("loser", forever), task.NewVoid("t", body)))
	},
	"Go": func(ctx context.Context, body func(context.Context) error) error {
		return task.Scoped(ctx, func(_ context.Context, s *task.Scope) error { s.Go("t", body); return nil })
	},
	"Submit": func(ctx context.Context, body func(context.Context) error) error {
		return task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error { return s.Submit(ctx, "t", body) })
	},
	"Start": func(ctx context.Context, body func(context.Context) error) error {
		return task.Scoped(ctx, func(_ context.Context, s *task.Scope) error { task.NewVoid("t", body).Start(s); return nil })
	},
}

func TestADerivedContextEndsOnReturnWithACauseThatPointsToKeep(t *testing.T) {
	for name, derive := range derivers {
		for _, askEarly := range []bool{false, true} {
			testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
				var kept context.Context
				require.NoError(t, derive(ctx, func(ctx context.Context) error {
					kept = ctx
					if askEarly {
						ctx.Done()
					}
					return nil
				}))
				<-kept.Done()
				assert.Same(t, context.Canceled, kept.Err(), name)
				assert.ErrorIs(t, context.Cause(kept), context.Canceled, name)
				assert.ErrorContains(t, context.Cause(kept), "task.Keep", name)
			})
		}
	}
}

func TestDerivedContextsLeaveNothingInALongLivedParent(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		for name, derive := range derivers {
			before := testkit.LiveHeap()
			for range 2000 {
				require.NoError(t, derive(ctx, sleeping(time.Millisecond, nil)))
			}
			assert.Less(t, testkit.LiveHeap()-before, int64(100_000), name)
		}
	})
}

func TestCleanupsRunLastFirstOnTheExecutorUnderAShield(t *testing.T) {
	testkit.OnEachExecutor(t, func(t *testing.T, ctx context.Context, e executor.Executor) {
		var order testkit.Journal
		cleanup := func(name string, err error) func(context.Context) error {
			return func(ctx context.Context) error {
				assert.Equal(t, e, task.CurrentExecutor(ctx))
				assert.NoError(t, task.Sleep(ctx, time.Second))
				order.Add(name)
				return err
			}
		}
		_, err := task.NewVoid("t", func(ctx context.Context) error {
			task.Defer(ctx, time.Minute, cleanup("first", errBoom))
			task.Defer(ctx, time.Minute, func(ctx context.Context) error {
				task.Defer(ctx, time.Minute, cleanup("nested", nil))
				return nil
			})
			task.Defer(ctx, time.Minute, cleanup("last", errOther))
			return forever(ctx)
		}).On(e).Timeout(time.Second).Await(ctx)

		assert.Equal(t, "last nested first", order.String())
		errs := multierr.Errors(err)
		require.Len(t, errs, 3)
		assert.ErrorIs(t, errs[0], context.DeadlineExceeded)
		assert.Equal(t, []error{errOther, errBoom}, errs[1:])
	})
}

func TestACleanupThatOutlastsItsGraceIsAFailure(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		elapsed := stopwatch()
		err := task.Join(ctx, after(time.Second, 0, errBoom), task.NewVoid("slow", func(ctx context.Context) error {
			task.Defer(ctx, 2*time.Second, func(ctx context.Context) error { return errOf(bare("flush").Await(ctx)) })
			return forever(ctx)
		}))
		assert.Equal(t, 3*time.Second, elapsed())
		require.Len(t, multierr.Errors(err), 2)
		assert.ErrorIs(t, err, errBoom)
		assert.ErrorContains(t, err, "2s of grace ran out")
	})
}

func TestAValueWhoseCleanupFailsIsDiscarded(t *testing.T) {
	var discarded []int
	failing := failingCleanup().OnDiscard(func(v int) { discarded = append(discarded, v) })

	values, err := task.All(t.Context(), failing)
	assert.Nil(t, values)
	assert.Same(t, errBoom, err)
	assert.Equal(t, []int{7}, discarded)
	assert.ErrorIs(t, failing.Result().Err(), task.ErrDiscarded)
	assert.ErrorIs(t, failing.Result().Err(), errBoom)
}

func TestErrDiscardedIsInTheResultAndNotInWhatAnAwaiterGets(t *testing.T) {
	assert.Same(t, errBoom, task.AllTry(t.Context(), failingCleanup())[0].Err())
	assert.Same(t, errBoom, task.Scoped(t.Context(), func(ctx context.Context, s *task.Scope) error {
		return errOf(failingCleanup().Start(s).Await(ctx))
	}))
}

func TestADeadlineReachesStdChildrenAsADeadlineThroughEveryLayer(t *testing.T) {
	sources := map[string]func(context.Context, voidTask) error{
		"Timeout": func(ctx context.Context, t voidTask) error { return errOf(t.Timeout(time.Second).Await(ctx)) },
		"the parent": func(ctx context.Context, t voidTask) error {
			ctx, stop := context.WithTimeout(ctx, time.Second)
			defer stop()
			return errOf(t.Await(ctx))
		},
		"a token": func(ctx context.Context, t voidTask) error {
			request, stop := context.WithTimeout(context.Background(), time.Second)
			defer stop()
			return errOf(t.CancelOn(cancel.FromContext(request)).Await(ctx))
		},
	}
	for sourceName, source := range sources {
		for name, derive := range derivers {
			t.Run(sourceName+"/"+name, func(t *testing.T) {
				testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
					err := source(ctx, task.NewVoid("t", func(ctx context.Context) error {
						return derive(ctx, func(ctx context.Context) error {
							child, stop := context.WithCancel(ctx)
							defer stop()
							<-child.Done()
							assert.Equal(t, context.DeadlineExceeded, child.Err())
							return child.Err()
						})
					}))
					assert.ErrorIs(t, err, context.DeadlineExceeded)
				})
			})
		}
	}
}

func TestEachTimeoutInAGroupFiresAtItsOwnTime(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		random := rand.New(rand.NewPCG(1, 2))
		seconds := func() time.Duration { return time.Duration(1+random.IntN(20)) * time.Second }
		var kept keeper
		tasks := []voidTask{task.NewVoid("outlives the group", kept.body).Timeout(time.Hour)}
		for range 200 {
			work, limit, elapsed := seconds()+1, seconds(), stopwatch()
			tasks = append(tasks, task.NewVoid("t", func(ctx context.Context) error {
				assert.Equal(t, limit < work, task.Sleep(ctx, work) != nil)
				assert.Equal(t, min(work, limit), elapsed())
				return nil
			}).Timeout(limit))
		}
		elapsed := stopwatch()
		require.NoError(t, errOf(task.All(ctx, tasks...)))
		assert.ErrorIs(t, forever(kept.ctx), context.DeadlineExceeded)
		assert.Equal(t, time.Hour, elapsed())
		kept.release()
	})
}

func TestAFinallyAfterOneThatPanickedGetsThePanicAndNoValue(t *testing.T) {
	var seen trycontainer.Try[int]
	value(7).Finally(func(trycontainer.Try[int]) { panic("boom") }).Finally(func(r trycontainer.Try[int]) { seen = r }).AwaitTry(t.Context())
	v, _ := seen.Get()
	assert.True(t, seen.Panicked())
	assert.Zero(t, v)
}
