package task_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasktest"
)

type call = func(context.Context) error

// releasing returns a task whose nth attempt returns n, and writes down what is released.
func releasing(j *testkit.Journal) intTask {
	attempts := 0
	return task.New("t", func(ctx context.Context) (int, error) {
		attempts++
		n := attempts
		task.Undo(ctx, time.Second, func(context.Context) error { j.Add(fmt.Sprint("undo", n)); return nil })
		return n, nil
	}).OnDiscard(func(n int) { j.Add(fmt.Sprint("discard", n)) })
}

func dropping(ctx context.Context, call call) error { return errors.Join(call(ctx), errBoom) }

func TestThroughDeliversOrDiscardsEachValueOnce(t *testing.T) {
	for name, c := range map[string]struct {
		policy   task.Policy
		value    int
		errs     []error
		released string
	}{
		"passes":      {func(ctx context.Context, call call) error { return call(ctx) }, 1, nil, ""},
		"refuses":     {func(context.Context, call) error { return errBoom }, 0, []error{errBoom, task.ErrRefused, task.ErrNotStarted}, ""},
		"drops":       {dropping, 0, []error{errBoom, task.ErrDiscarded}, "discard1 undo1"},
		"calls again": {func(ctx context.Context, call call) error { return errors.Join(call(ctx), call(ctx)) }, 2, nil, "discard1 undo1"},
		"drops the second": {func(ctx context.Context, call call) error { return errors.Join(call(ctx), dropping(ctx, call)) },
			0, []error{errBoom}, "discard1 undo1 discard2 undo2"},
		"drops what a task of its own has run": {func(ctx context.Context, call call) error {
			_, err := task.NewVoid("own", call).Timeout(time.Second).Await(ctx)
			return errors.Join(err, errBoom)
		}, 0, []error{errBoom}, "discard1 undo1"},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, ctx context.Context) {
				var j testkit.Journal
				subject := releasing(&j).Through(c.policy)
				v, err := subject.Await(ctx)
				assert.Equal(t, c.value, v)
				assert.Equal(t, c.errs == nil, err == nil, err)
				for _, want := range c.errs {
					assert.ErrorIs(t, subject.Result().Err(), want)
				}
				assert.Equal(t, c.released, j.String())
			})
		})
	}
}

func TestThroughCannotMakeUpAValue(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		excuse := func(ctx context.Context, call call) error { _ = call(ctx); return nil }
		_, err := after(0, 1, errBoom).Through(excuse).Await(ctx)
		assert.ErrorIs(t, err, errBoom)
		assert.ErrorContains(t, err, "its policy returned nil")
		_, err = value(1).Through(func(context.Context, call) error { return nil }).Await(ctx)
		assert.ErrorIs(t, err, task.ErrNotStarted)
		_, err = task.NewVoid("t", sleeping(0, errBoom)).Through(excuse).Await(ctx)
		assert.NoError(t, err)
	})
}

func TestThroughLosesNoPanic(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		var seen []error
		result := panics(0, "bug").Through(func(ctx context.Context, call call) error {
			seen = append(seen, call(ctx), call(ctx))
			return nil
		}).Retry(task.RetryPolicy{MaxAttempts: 3}).AwaitTry(ctx)
		assert.Equal(t, "bug", testkit.PanicValue(result))
		assert.Equal(t, []error{result.Err(), result.Err()}, seen)
	})
}

func TestAPolicyThatUnwindsDiscardsTheValue(t *testing.T) {
	for _, unwind := range []func(){func() { panic("bug") }, runtime.Goexit} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			var j testkit.Journal
			ended := testkit.Ending(func() error {
				_, err := releasing(&j).Through(func(ctx context.Context, call call) error { defer unwind(); return call(ctx) }).Await(ctx)
				return err
			})
			assert.True(t, ended.Unwound())
			assert.Equal(t, "discard1 undo1", j.String())
		})
	}
}

func TestThroughWaitsForACallThatThePolicyLeavesBehind(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var late call
		discarded, start := 0, time.Now()
		_, err := stubborn(time.Minute, 7, nil).OnDiscard(func(v int) { discarded += v }).Through(func(ctx context.Context, call call) error {
			late = call
			go func() { _ = call(ctx) }()
			time.Sleep(time.Second)
			assert.PanicsWithValue(t, `task: the policy of task "stubborn" called it twice at once`, func() { _ = call(ctx) })
			return errBoom
		}).Await(ctx)
		assert.Equal(t, errBoom, err)
		assert.Equal(t, time.Minute, time.Since(start))
		assert.Equal(t, 7, discarded)
		assert.ErrorContains(t, late(ctx), "after returning")
	})
}

func TestADroppedValueIsRetriedAndItsKeepReleased(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		var kept []context.Context
		v, err := task.New("t", func(ctx context.Context) (int, error) {
			_ = task.Keep(ctx)
			kept = append(kept, ctx)
			return len(kept), nil
		}).Timeout(time.Hour).Through(func(ctx context.Context, call call) error {
			if len(kept) == 0 {
				return dropping(ctx, call)
			}
			return call(ctx)
		}).Retry(task.RetryPolicy{MaxAttempts: 2}).Await(ctx)
		require.NoError(t, err)
		assert.Equal(t, 2, v)
		assert.Error(t, kept[0].Err())
		assert.NoError(t, kept[1].Err())
	})
}

func TestARefusedRetryDoesNotHideTheFailure(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		calls := 0
		_, err := after(0, 0, errBoom).Through(func(ctx context.Context, call call) error {
			calls++
			if calls > 1 {
				return errors.Join(errOther, forever(ctx))
			}
			return call(ctx)
		}).Timeout(time.Second).Retry(task.RetryPolicy{MaxAttempts: 3}).Await(ctx)
		assert.ErrorIs(t, err, errBoom)
		assert.ErrorIs(t, err, errOther)
		assert.NotErrorIs(t, err, task.ErrNotStarted)
	})
}

func TestThroughUnderEveryCancellation(t *testing.T) {
	tasktest.CancelEverywhere(t, func(t *testing.T, ctx context.Context) {
		made, released := 0, 0
		twice := func(ctx context.Context, call call) error {
			return errors.Join(call(ctx), task.Sleep(ctx, time.Second), call(ctx), task.Sleep(ctx, time.Second))
		}
		subject := task.New("t", func(context.Context) (int, error) { made++; return made, nil }).
			OnDiscard(func(int) { released++ }).On(executor.NewSerial("serial")).Through(twice)
		if task.Join(ctx, subject, after(time.Minute, 0, nil)) == nil {
			released++
		}
		assert.Equal(t, made, released)
	}, tasktest.Runs(10))
}

type countedBudget struct{ tokens, earned int }

func (b *countedBudget) Earn() { b.earned++ }
func (b *countedBudget) Spend() error {
	b.tokens--
	if b.tokens < 0 {
		return errOther
	}
	return nil
}

func failingFor(failures int, attempts *int) voidTask {
	return task.NewVoid("t", func(context.Context) error {
		*attempts++
		if *attempts <= failures {
			return errBoom
		}
		return nil
	})
}

func TestRetryWithNoLimitEndsWithItsBudget(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		attempts, budget := 0, &countedBudget{tokens: 1002}
		p := task.RetryPolicy{MaxAttempts: task.NoLimit, Budget: budget}
		_, err := failingFor(1000, &attempts).Retry(p).Await(ctx)
		require.NoError(t, err)
		assert.Equal(t, countedBudget{2, 1}, *budget)

		attempts = 0
		_, err = failingFor(1000, &attempts).Retry(p).Await(ctx)
		assert.ErrorIs(t, err, errBoom)
		assert.ErrorIs(t, err, errOther)
		assert.Equal(t, 3, attempts)
	})
}

func TestOnRetryMayWaitAndRefuse(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		attempts, start := 0, time.Now()
		var numbers []int
		_, err := failingFor(9, &attempts).Retry(task.RetryPolicy{MaxAttempts: 9, OnRetry: func(ctx context.Context, attempt int, err error) error {
			assert.Equal(t, errBoom, err)
			numbers = append(numbers, attempt)
			if attempt == 3 {
				return errOther
			}
			return task.Sleep(ctx, time.Second)
		}}).Await(ctx)
		assert.ErrorIs(t, err, errBoom)
		assert.ErrorIs(t, err, errOther)
		assert.Equal(t, []int{1, 2, 3}, numbers)
		assert.Equal(t, 2*time.Second, time.Since(start).Round(time.Millisecond), "the wait counts towards the delay")
	})
}

func TestOnRetryIsCalledOnlyBeforeAnotherAttempt(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		calls := 0
		p := task.RetryPolicy{MaxAttempts: 2, OnRetry: func(ctx context.Context, _ int, _ error) error { calls++; return forever(ctx) }}
		_, _ = after(0, 0, task.Permanent(errBoom)).Retry(p).Await(ctx)
		_, _ = after(0, 0, errBoom).Retry(p).Timeout(time.Millisecond).Await(ctx)
		assert.Zero(t, calls)
		_, err := after(0, 0, errBoom).Retry(p).Timeout(time.Hour).Await(ctx)
		assert.ErrorIs(t, err, errBoom)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

func TestCleanupsStayTheTasksWhenAPolicyRunsItInAnother(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var j testkit.Journal
		attempts := 0
		_, err := task.NewVoid("t", func(ctx context.Context) error {
			task.Defer(ctx, time.Second, func(context.Context) error { j.Add("defer"); return nil })
			task.Undo(ctx, time.Second, func(context.Context) error { j.Add("undo"); return nil })
			j.Add("begin")
			return errOf(failingFor(1, &attempts).Await(ctx))
		}).Retry(task.RetryPolicy{MaxAttempts: 2}).Through(func(ctx context.Context, call call) error {
			return errOf(task.NewVoid("own", call).Await(ctx))
		}).Await(ctx)
		require.NoError(t, err)
		assert.Equal(t, "begin undo defer begin defer", j.String())
	})
}

func TestABudgetThatPanicsLosesNoValue(t *testing.T) {
	var j testkit.Journal
	assert.True(t, releasing(&j).Retry(task.RetryPolicy{MaxAttempts: 2, Budget: (*countedBudget)(nil)}).AwaitTry(t.Context()).Panicked())
	assert.Equal(t, "discard1 undo1", j.String())
}
