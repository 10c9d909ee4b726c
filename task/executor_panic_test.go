package task_test

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/trycontainer"
)

func TestOnRefusesAQueueThatWasNeverMade(t *testing.T) {
	assert.PanicsWithValue(t, `task: On for "value" with a nil executor`, func() { value(1).On((*executor.Queue)(nil)) })
}

func TestAnExecutorThatPanicsFailsOnlyTheTaskThatAsked(t *testing.T) {
	testkit.Logs(t)
	for name, own := range map[string]func(context.Context, intTask){
		"Await":   func(ctx context.Context, t intTask) { t.AwaitTry(ctx) },
		"Timeout": func(ctx context.Context, t intTask) { t.Timeout(time.Hour).AwaitTry(ctx) },
		"Abandon": func(ctx context.Context, t intTask) { t.Abandon().AwaitTry(ctx) },
		"AllTry": func(ctx context.Context, t intTask) {
			if task.AllTry(ctx, after(time.Minute, 1, nil), t)[0].Err() != nil {
				panic("its sibling has failed")
			}
		},
		"NewScope": func(ctx context.Context, t intTask) {
			s := task.NewScope(ctx, func(string, error) {}, task.Limit(1))
			s.Go("first", nothing)
			t.Start(s)
			if task.NewVoid("last", nothing).Start(s).AwaitTry(ctx).Err() != nil || s.Wait(ctx) != nil {
				panic("its scope has failed")
			}
		},
	} {
		for _, when := range []string{"it begins", "it wakes", "it yields", "it hops back"} {
			t.Run(name+"/"+when, func(t *testing.T) {
				everywhere(t, func(t *testing.T, ctx context.Context) {
					e, cleanedUp := new(testkit.Brittle), false
					victim := task.New("victim", func(ctx context.Context) (int, error) {
						task.Defer(ctx, 0, func(context.Context) error { cleanedUp = true; return nil })
						e.Break()
						switch when {
						case "it wakes":
							return 0, task.Sleep(ctx, time.Second)
						case "it yields":
							return 0, safepoint.Yield(ctx)
						}
						return value(1).On(executor.NewSerial("other")).Await(ctx)
					}).On(e)
					if when == "it begins" {
						e.Break()
					}
					own(ctx, victim)
					panicked, ok := errors.AsType[*trycontainer.PanicError](victim.Result().Err())
					require.True(t, ok, "got %v", victim.Result().Err())
					assert.Equal(t, "broken", panicked.Value)
					assert.True(t, victim.Result().Panicked())
					assert.Equal(t, when != "it begins", cleanedUp)
				})
			})
		}
	}
}

func TestTasksThatShareATurnFailTogetherWhenItIsRefused(t *testing.T) {
	testkit.Logs(t)
	for name, call := range map[string]func(context.Context, func(context.Context) error){
		"AwaitTry": func(ctx context.Context, fn func(context.Context) error) { task.NewVoid("child", fn).AwaitTry(ctx) },
		"MapTry": func(ctx context.Context, fn func(context.Context) error) {
			task.MapTry(ctx, "m", 1, upTo(1), func(ctx context.Context, _ int) (int, error) { return 0, fn(ctx) })
		},
	} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			e := new(testkit.Brittle)
			parent := task.NewVoid("parent", func(ctx context.Context) error {
				call(ctx, func(ctx context.Context) error { time.Sleep(time.Second); e.Break(); return task.Sleep(ctx, 1) })
				return errBoom // with no turn
			}).On(e).AwaitTry(ctx)
			assert.Equal(t, "broken", testkit.PanicValue(parent), name)
		})
	}
}

func TestAWaitKeepsItsResultWhenTheExecutorPanicsAndTheNextSafePointRaisesThat(t *testing.T) {
	testkit.Logs(t)
	for name, modify := range map[string]func(intTask) intTask{
		"On":             func(t intTask) intTask { return t },
		"On and Timeout": func(t intTask) intTask { return t.Timeout(time.Hour) },
		"On and Abandon": func(t intTask) intTask { return t.Abandon() },
	} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			var events testkit.Journal
			e := new(testkit.Brittle)
			time.AfterFunc(time.Second, e.Break)
			child := modify(undoable(time.Minute, &events, nil).On(executor.NewSerial("other")))
			owner := task.NewVoid("owner", func(ctx context.Context) error {
				if _, err := child.Await(ctx); err == nil {
					events.Add("got")
				}
				_ = safepoint.Check(ctx)
				events.Add("went past a safe point")
				return nil
			}).On(e).AwaitTry(ctx)
			assert.Equal(t, "broken", testkit.PanicValue(owner), name)
			assert.Contains(t, []string{"got", "discard undo"}, events.String(), name)
		})
	}
}

func TestAValueIsDiscardedIfItsTaskEndsWithoutATurn(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		logs, e := testkit.Logs(t), new(testkit.Brittle)
		var events testkit.Journal
		time.AfterFunc(time.Second, e.Break)
		assert.Equal(t, "broken", testkit.PanicValue(undoable(time.Minute, &events, nil).On(e).AwaitTry(ctx)))
		assert.ElementsMatch(t, []string{"discard", "undo"}, events.Entries())
		assert.Contains(t, logs.String(), "broken")
	})
}

// sloppy passes each call on to a Queue, and then panics in the first Done.
type sloppy struct {
	executor.Executor
	hasPanicked atomic.Bool
}

func (s *sloppy) Done(t *executor.Turn) {
	s.Executor.Done(t)
	if !s.hasPanicked.Swap(true) {
		panic("broken")
	}
}

func TestARequestThatIsRefusedWhileItIsQueuedLosesNobodyElsesTurn(t *testing.T) {
	testkit.Logs(t)
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		serial := executor.NewSerial("serial")
		busy := func() *task.Task[struct{}] {
			return task.NewVoid("busy", func(context.Context) error { time.Sleep(time.Second); return nil }).On(serial)
		}
		victim := task.NewVoid("victim", func(ctx context.Context) error {
			task.Defer(ctx, time.Hour, safepoint.Yield) // it asks again while its first request is still listed
			time.Sleep(time.Second)
			return cmp.Or(safepoint.Yield(ctx), safepoint.Check(ctx))
		}).On(&sloppy{Executor: serial})
		late := task.NewVoid("late", func(ctx context.Context) error {
			time.Sleep(time.Second + 1)
			return errOf(busy().Await(ctx))
		})
		results := task.AllTry(ctx, victim, busy(), busy(), late)
		assert.True(t, results[0].Panicked())
		assert.NoError(t, errOf(trycontainer.Collect(results[1:])))
		assert.Zero(t, serial.Stats())
	})
}

func TestAnExecutorsPanicIsRaisedBeforeTheCleanupsAndNotInThem(t *testing.T) {
	testkit.Logs(t)
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		e, cleanedUp := new(testkit.Brittle), false
		result := task.NewVoid("victim", func(ctx context.Context) error {
			task.Defer(ctx, 0, func(ctx context.Context) error { cleanedUp = safepoint.Check(ctx) == nil; return nil })
			e.Break()
			return task.Sleep(ctx, time.Second)
		}).On(e).AwaitTry(ctx)
		assert.True(t, result.Panicked())
		assert.True(t, cleanedUp)
	})
}

func TestAnExecutorsPanicInTheLastWaitOfATaskIsNotLost(t *testing.T) {
	testkit.Logs(t)
	for name, build := range map[string]func(e executor.Executor, lastWait func(context.Context) error) voidTask{
		"a cleanup, with a modifier around On": func(e executor.Executor, lastWait func(context.Context) error) voidTask {
			return task.NewVoid("t", func(ctx context.Context) error { task.Defer(ctx, time.Hour, lastWait); return nil }).On(e).Timeout(time.Hour)
		},
		"Finally": func(e executor.Executor, lastWait func(context.Context) error) voidTask {
			return task.NewVoid("t", nothing).Finally(func(trycontainer.Try[struct{}]) { _ = lastWait(context.Background()) }).On(e)
		},
	} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			e := new(testkit.Brittle)
			victim := build(e, func(ctx context.Context) error { e.Break(); return task.Sleep(ctx, time.Second) })
			assert.True(t, victim.AwaitTry(ctx).Panicked(), name)
		})
	}
}

func TestATaskThatIsSkippedDoesNotTakeThePanicOfItsOwnersExecutor(t *testing.T) {
	testkit.Logs(t)
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		e, s, refused := new(testkit.Brittle), task.NewScope(ctx, nil, task.Limit(1)), value(1)
		s.Go("busy", sleeping(time.Minute, nil))
		result := task.NewVoid("owner", func(ctx context.Context) error {
			e.Break()
			return errOf(refused.Submit(cancelledAfter(ctx, t, time.Second), s))
		}).On(e).AwaitTry(ctx)
		assert.True(t, result.Panicked())
		require.ErrorIs(t, refused.Result().Err(), task.ErrNotStarted)
		assert.NoError(t, s.Wait(ctx))
	})
}
