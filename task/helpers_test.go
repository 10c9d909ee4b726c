package task_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/trycontainer"
)

var (
	errBoom  = errors.New("boom")
	errOther = errors.New("other")
	errCause = errors.New("the cause")
)

type (
	intTask  = *task.Task[int]
	voidTask = *task.Task[struct{}]
)

// after returns a task that sleeps for d, and then returns v and err.
func after(d time.Duration, v int, err error) intTask {
	return task.New(fmt.Sprint("after ", d), func(ctx context.Context) (int, error) {
		if stopped := task.Sleep(ctx, d); stopped != nil {
			return 0, stopped
		}
		return v, err
	})
}

// stubborn is after for a task that ignores cancellation.
func stubborn(d time.Duration, v int, err error) intTask {
	return task.New("stubborn", func(ctx context.Context) (int, error) {
		_ = task.Sleep(context.WithoutCancel(ctx), d)
		return v, err
	})
}

func value(v int) intTask {
	return task.New("value", func(context.Context) (int, error) { return v, nil })
}

func panics(d time.Duration, v any) intTask {
	return task.New("panics", func(ctx context.Context) (int, error) {
		_ = task.Sleep(context.WithoutCancel(ctx), d)
		panic(v)
	})
}

func failingCleanup() intTask {
	return task.New("t", func(ctx context.Context) (int, error) {
		task.Defer(ctx, 0, func(context.Context) error { return errBoom })
		return 7, nil
	})
}

func forever(ctx context.Context) error { return task.Sleep(ctx, 1000*time.Hour) }
func nothing(context.Context) error     { return nil }

func sleeping(d time.Duration, err error) func(context.Context) error {
	return func(ctx context.Context) error { return cmp.Or(task.Sleep(ctx, d), err) }
}

// on runs fn as a task on e, which must succeed.
func on(ctx context.Context, t *testing.T, e executor.Executor, fn func(ctx context.Context)) {
	t.Helper()
	_, err := task.NewVoid("test", func(ctx context.Context) error { fn(ctx); return nil }).On(e).Await(ctx)
	require.NoError(t, err)
}

// everywhere runs fn in a bubble, as a task on each kind of executor.
func everywhere(t *testing.T, fn func(t *testing.T, ctx context.Context)) {
	t.Helper()
	testkit.OnEachExecutor(t, func(t *testing.T, ctx context.Context, e executor.Executor) {
		on(ctx, t, e, func(ctx context.Context) { fn(t, ctx) })
	})
}

// stopwatch returns a function that gives the time since this call.
func stopwatch() func() time.Duration {
	start := time.Now()
	return func() time.Duration { return time.Since(start) }
}

// cancelledAfter returns a context that is cancelled with errCause after d.
func cancelledAfter(ctx context.Context, t *testing.T, d time.Duration) context.Context {
	return testkit.CancelledAfter(ctx, t, d, errCause)
}

func assertCancelled(t *testing.T, err error) {
	t.Helper()
	assert.ErrorIs(t, err, context.Canceled)
	assert.ErrorIs(t, err, errCause)
}

func errOf[T any](_ T, err error) error { return err }

// raised returns the value of the panic that fn raises as a *PanicError.
func raised(fn func()) (value any) {
	defer func() {
		if p, ok := recover().(*trycontainer.PanicError); ok {
			value = p.Value
		}
	}()
	fn()
	return nil
}
