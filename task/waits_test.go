package task_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
)

// waits are the waits that nothing but cancellation will end.
var waits = map[string]func(context.Context) error{
	"Sleep":   forever,
	"Recv":    func(ctx context.Context) error { _, _, err := task.Recv(ctx, make(chan int)); return err },
	"Send":    func(ctx context.Context) error { return task.Send(ctx, make(chan int), 1) },
	"Promise": func(ctx context.Context) error { return errOf(promise.New[int]().Await(ctx)) },
	"hop":     func(ctx context.Context) error { return errOf(value(1).On(executor.NewManual()).Await(ctx)) },
	"Join":    func(ctx context.Context) error { return task.Join(ctx, value(1).On(executor.NewManual()), value(2)) },
	"Hedge": func(ctx context.Context) error {
		return errOf(task.Hedge(ctx, time.Hour, task.NewVoid("a", forever), task.NewVoid("b", forever)))
	},
	"Future": func(ctx context.Context) error {
		future := task.NewVoid("t", forever).Detach(ctx)
		defer future.Cancel(nil)
		return errOf(future.Await(ctx))
	},
	"Submit": func(ctx context.Context) error {
		s := task.NewScope(context.WithoutCancel(ctx), func(string, error) {}, task.Limit(1))
		defer func() { _ = s.Wait(ctx) }()
		s.Go("t", forever)
		return s.Submit(ctx, "t", nothing)
	},
}

func TestCancellationRacingTheEntryOfAWaitAlwaysEndsIt(t *testing.T) {
	for name, wait := range waits {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, ctx context.Context) {
				elapsed := stopwatch()
				for range 200 {
					ctx, stop := context.WithCancelCause(ctx)
					go stop(errCause)
					assertCancelled(t, wait(ctx))
				}
				assert.Zero(t, elapsed())
				assertCancelled(t, wait(cancelledAfter(ctx, t, time.Second)))
			})
		})
	}
}

func TestAWaitOnACancelledContextHasNoEffect(t *testing.T) {
	ctx := cancelledAfter(t.Context(), t, 0)
	ch := make(chan int, 2)
	ch <- 1
	_, _, err := task.Recv(ctx, ch)
	assertCancelled(t, err)
	assertCancelled(t, task.Send(ctx, ch, 2))
	assert.Len(t, ch, 1)
	assertCancelled(t, task.Sleep(ctx, 0))
	assertCancelled(t, safepoint.Yield(ctx))
	assertCancelled(t, task.Blocking(ctx, func() error { return errBoom }))
}

func TestAnItemHandedOverDuringCancellationIsTakenOrLeft(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		for range 500 {
			ctx, stop := context.WithCancel(ctx)
			ch, sent := make(chan int, 1), make(chan struct{})
			go stop()
			go func() { ch <- 7; close(sent) }()
			v, ok, err := task.Recv(ctx, ch)
			<-sent
			if err == nil {
				require.True(t, ok)
				require.Equal(t, 7, v)
			}
			require.Equal(t, err != nil, len(ch) == 1)
		}
	})
}

func TestChannelWaitsBehaveAsChannelOperations(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		ch := make(chan int)
		time.AfterFunc(time.Second, func() { close(ch) })
		_, ok, err := task.Recv(ctx, ch)
		assert.NoError(t, err)
		assert.False(t, ok)
		assert.Panics(t, func() { _ = task.Send(ctx, ch, 1) })
	})
}

func TestOnlyOurWaitsGiveUpTheTurn(t *testing.T) {
	second := func(context.Context) error { time.Sleep(time.Second); return nil }
	for name, c := range map[string]struct {
		wait func(ctx, outer context.Context) error
		want time.Duration
	}{
		"Sleep":              {func(ctx, _ context.Context) error { return task.Sleep(ctx, time.Second) }, time.Second},
		"a captured context": {func(_, outer context.Context) error { return task.Sleep(outer, time.Second) }, time.Second},
		"Blocking":           {func(ctx, _ context.Context) error { return task.Blocking(ctx, func() error { return second(ctx) }) }, time.Second},
		"a hop": {func(ctx, _ context.Context) error {
			return errOf(task.NewVoid("away", second).On(executor.Default()).Await(ctx))
		}, time.Second},
		"time.Sleep":    {func(ctx, _ context.Context) error { return second(ctx) }, 2 * time.Second},
		"a plain Await": {func(ctx, _ context.Context) error { return errOf(task.NewVoid("child", second).Await(ctx)) }, 2 * time.Second},
		"a user's goroutine": {func(ctx, _ context.Context) error {
			return testkit.Ending(func() error {
				assert.Equal(t, executor.Default(), task.CurrentExecutor(ctx))
				return task.Sleep(ctx, time.Second)
			}).Err()
		}, 2 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.Bubble(t, func(t *testing.T, outer context.Context) {
				serial, elapsed := executor.NewSerial("serial"), stopwatch()
				body := func(ctx context.Context) error {
					defer func() { assert.Same(t, serial, task.CurrentExecutor(outer)) }()
					return c.wait(ctx, outer)
				}
				require.NoError(t, task.Join(outer, task.NewVoid("a", body).On(serial), task.NewVoid("b", body).On(serial)))
				assert.Equal(t, c.want, elapsed())
			})
		})
	}
}

func TestBlockingReturnsTheErrorAndRegainsTheTurnAfterAPanic(t *testing.T) {
	serial := executor.NewSerial("serial")
	on(t.Context(), t, serial, func(ctx context.Context) {
		assert.Same(t, errBoom, task.Blocking(ctx, func() error {
			assert.Zero(t, serial.Stats())
			return errBoom
		}))
		assert.Panics(t, func() { _ = task.Blocking(ctx, func() error { panic("boom") }) })
		assert.Equal(t, executor.Stats{Running: 1}, serial.Stats())
	})
	assert.Zero(t, serial.Stats())
}
