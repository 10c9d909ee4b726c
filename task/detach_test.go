package task_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/trycontainer"
)

func TestDetachKeepsValuesHooksAndExecutorButNotCancellation(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		home, finished := task.CurrentExecutor(ctx), 0
		origin, stop := context.WithTimeout(context.WithValue(ctx, t, "value"), 0)
		defer stop()
		origin = promise.WithHooks(origin, promise.Hooks{Finish: func(context.Context, promise.Info, error) { finished++ }})

		v, err := task.New("detached", func(ctx context.Context) (any, error) {
			_, hasDeadline := ctx.Deadline()
			assert.False(t, hasDeadline)
			assert.Equal(t, home, task.CurrentExecutor(ctx))
			assert.Len(t, task.Stack(ctx), 1, "ancestry stops here")
			return ctx.Value(t), task.Sleep(ctx, time.Second)
		}).Detach(origin).Await(ctx)
		require.NoError(t, err)
		assert.Equal(t, "value", v)
		assert.Equal(t, 1, finished)
	})
}

func TestADroppedFutureStillFinishesAndIsThenCollected(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var finished atomic.Bool
		dropped := weak.Make(after(time.Second, 1, nil).
			Finally(func(trycontainer.Try[int]) { finished.Store(true) }).
			OnDiscard(func(int) { t.Error("discarded for going unread") }).Detach(ctx))
		runtime.GC()
		time.Sleep(time.Minute)
		runtime.GC()
		assert.True(t, finished.Load())
		assert.Nil(t, dropped.Value())
	})
}

func TestAFutureHasManyWaitersAndCancellingOneEndsOnlyThatWait(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		future := after(time.Minute, 7, nil).Detach(ctx)
		assertCancelled(t, errOf(future.Await(cancelledAfter(ctx, t, time.Second))))
		assert.Same(t, trycontainer.ErrEmpty, future.Result().Err())

		values, err := task.All(ctx, task.New("a", future.Await), task.New("b", future.Await))
		require.NoError(t, err)
		assert.Equal(t, []int{7, 7}, values)
		assert.Equal(t, trycontainer.Of(7, nil), future.AwaitTry(cancelledAfter(ctx, t, 0)))
		<-future.Done()
	})
}

func TestADetachedFailureIsLoggedButAnOrderlyStopIsNot(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		logs := testkit.Logs(t)
		stopped := after(time.Hour, 0, nil).Detach(ctx)
		stopped.Cancel(errCause)
		assertCancelled(t, errOf(stopped.Await(ctx)))
		task.NewVoid("send\nmail", sleeping(0, errBoom)).Detach(ctx)
		synctest.Wait()
		require.Len(t, logs.Entries(), 1)
		assert.Contains(t, logs.String(), `task="send\nmail" error=boom`)
	})
}

// The child process waits for the panicking task, and then exits with status 0.
func TestAnOwnerlessPanicEndsTheProcess(t *testing.T) {
	const variable = "COTASK_TEST_CRASH"
	switch os.Getenv(variable) {
	case "Detach":
		panics(0, "ownerless").Detach(t.Context()).AwaitTry(t.Context())
		syscall.Exit(0)
	case "Abandon":
		left := make(chan struct{})
		task.NewVoid("late", func(context.Context) error { <-left; panic("ownerless") }).Abandon().Timeout(0).AwaitTry(t.Context())
		close(left)
		select {}
	}
	for _, how := range append(slices.Repeat([]string{"Detach"}, 5), "Abandon") {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$") //nolint:gosec // this test binary
		child.Env = append(os.Environ(), variable+"="+how)
		out, err := child.CombinedOutput()
		require.EqualError(t, err, "exit status 2")
		assert.Contains(t, string(out), "panic: ownerless")
		assert.Contains(t, string(out), "in task ")
	}
}

func TestAbandonPassesOnWhatComesInTime(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		home := task.CurrentExecutor(ctx)
		v, err := task.New("t", func(ctx context.Context) (int, error) {
			assert.Equal(t, home, task.CurrentExecutor(ctx))
			return len(task.Stack(ctx)), task.Sleep(ctx, time.Second)
		}).Abandon().Await(ctx)
		require.NoError(t, err)
		assert.Equal(t, 2, v, "it is still one task")
		assert.Same(t, errBoom, errOf(after(1, 0, errBoom).Abandon().Await(ctx)))
		assert.Equal(t, "boom", raised(func() { _, _ = panics(1, "boom").Abandon().Await(ctx) }))
	})
}

func TestAnAbandonedBodyGoesOnAndLosesNothing(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		logs, elapsed := testkit.Logs(t), stopwatch()
		var events testkit.Journal
		var attempts atomic.Int64
		_, err := task.New("legacy", func(ctx context.Context) (int, error) {
			attempt := int(attempts.Add(1))
			_ = task.Sleep(context.WithoutCancel(ctx), time.Minute)
			task.Defer(ctx, 0, func(context.Context) error { events.Add(fmt.Sprint("clean:", attempt)); return nil })
			return attempt, []error{nil, errBoom, ctx.Err()}[attempt-1]
		}).Abandon().Timeout(time.Second).Retry(task.RetryPolicy{MaxAttempts: 3, InitialDelay: 1, MaxDelay: 1}).
			OnDiscard(func(v int) { events.Add(fmt.Sprint("discard:", v)) }).
			Finally(func(trycontainer.Try[int]) { events.Add("finally") }).Await(ctx)
		assert.EqualError(t, err, `context deadline exceeded: task "legacy" timed out after 1s`)
		assert.Equal(t, 3*time.Second+2, elapsed())

		require.NoError(t, task.Sleep(ctx, time.Hour))
		assert.Equal(t, "finally clean:1 discard:1 clean:2 clean:3", events.String())
		require.Len(t, logs.Entries(), 1)
		assert.Contains(t, logs.String(), "task=legacy error=boom")
	})
}

func TestAValueRacingAbandonmentIsDeliveredOrDiscarded(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var accounted atomic.Int64
		for range 500 {
			if _, err := stubborn(time.Second, 1, nil).Abandon().Timeout(time.Second).OnDiscard(func(int) { accounted.Add(1) }).Await(ctx); err == nil {
				accounted.Add(1)
			}
		}
		time.Sleep(time.Minute)
		assert.EqualValues(t, 500, accounted.Load())
	})
}

func TestADetachedTasksContextOutlivesIt(t *testing.T) {
	kept, err := task.New("t", func(ctx context.Context) (context.Context, error) { return ctx, nil }).Detach(t.Context()).Await(t.Context())
	require.NoError(t, err)
	assert.NoError(t, kept.Err())
}

func TestAbandonSaysWhenTheBodyNeverBeganOrItsValueWasDiscarded(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		on(ctx, t, executor.NewSerial("serial"), func(ctx context.Context) {
			hog := task.NewVoid("hog", func(context.Context) error { time.Sleep(time.Minute); return nil }).Detach(ctx)
			assert.ErrorIs(t, errOf(value(1).Abandon().Timeout(time.Second).Await(ctx)), task.ErrNotStarted)
			require.NoError(t, errOf(hog.Await(ctx)))
		})
		dropped := failingCleanup().Abandon()
		assert.Same(t, errBoom, errOf(dropped.Await(ctx)))
		assert.ErrorIs(t, dropped.Result().Err(), task.ErrDiscarded)
	})
}
