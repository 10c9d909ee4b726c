package promise_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/trycontainer"
)

var errBoom = errors.New("boom")

func TestTheFirstSettlementWinsAndEveryWaiterGetsIt(t *testing.T) {
	testkit.OnEachExecutor(t, func(t *testing.T, ctx context.Context, e executor.Executor) {
		p := promise.New[int]()
		done := p.Done()
		assert.Same(t, trycontainer.ErrEmpty, p.Result().Err())
		time.AfterFunc(time.Second, func() {
			assert.True(t, p.Resolve(7))
			assert.False(t, p.Resolve(8))
			assert.False(t, p.Reject(errBoom))
		})
		waiter := func() *task.Task[int] { return task.New("waiter", p.Await).On(e) }
		values, err := task.All(ctx, waiter(), waiter(), waiter(), waiter())
		require.NoError(t, err)
		assert.Equal(t, []int{7, 7, 7, 7}, values)
		<-done
	})
}

func TestCancellingAWaitEndsOnlyThatWait(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		p := promise.New[int]()
		short, stop := context.WithTimeout(ctx, time.Second)
		defer stop()
		_, err := p.Await(short)
		require.ErrorIs(t, err, context.DeadlineExceeded)

		assert.True(t, p.Reject(errBoom))
		_, err = p.Await(short)
		assert.Same(t, errBoom, err, "a settled promise can always be read")
		<-p.Done()
	})
}

func TestCancelledWaitersAreNotKept(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		p := promise.New[int]()
		before := testkit.LiveHeap()
		for range 10_000 {
			short, stop := context.WithTimeout(ctx, time.Second)
			_, _ = p.Await(short)
			stop()
		}
		assert.Less(t, testkit.LiveHeap()-before, int64(200_000))
		runtime.KeepAlive(p)
	})
}

func TestRejectNilPanics(t *testing.T) {
	assert.PanicsWithValue(t, "promise: Reject with a nil error", func() { promise.New[int]().Reject(nil) })
}

// event is an Awaiter made of funcs.
type event struct {
	ready   bool
	suspend func(wake func()) (abort func() bool)
}

func (e event) Ready() bool                               { return e.ready }
func (e event) Suspend(wake func()) func() bool           { return e.suspend(wake) }
func (e event) Result() (string, error)                   { return "happened", nil }
func (e event) await(ctx context.Context) (string, error) { return promise.Await(ctx, e) }

func TestAnAwaiterResumesItsTaskAndThenTheParentOnTheirExecutor(t *testing.T) {
	testkit.OnEachExecutor(t, func(t *testing.T, ctx context.Context, e executor.Executor) {
		var resumed testkit.Journal
		timer := event{suspend: func(wake func()) func() bool {
			return time.AfterFunc(time.Minute, func() { wake(); wake() }).Stop
		}}
		around := func(name string, wait func(context.Context) (string, error)) *task.Task[string] {
			return task.New(name, func(ctx context.Context) (string, error) {
				v, err := wait(ctx)
				assert.Equal(t, e, task.CurrentExecutor(ctx))
				resumed.Add(name)
				return v, err
			})
		}
		v, err := around("parent", around("child", timer.await).Await).On(e).Await(ctx)
		require.NoError(t, err)
		assert.Equal(t, "happened", v)
		assert.Equal(t, "child parent", resumed.String())
	})
}

func TestAnAwaiterAgainstCancellation(t *testing.T) {
	testkit.OnEachExecutor(t, func(t *testing.T, ctx context.Context, e executor.Executor) {
		await := func(cancelled bool, build func(stop func()) event) error {
			_, err := task.New("wait", func(ctx context.Context) (string, error) {
				ctx, stop := context.WithCancel(ctx)
				defer stop()
				if cancelled {
					stop()
				}
				return build(stop).await(ctx)
			}).On(e).Await(ctx)
			return err
		}
		assert.NoError(t, await(true, func(func()) event { return event{ready: true} }), "ready beats the safe point")
		assert.ErrorIs(t, await(true, func(func()) event { return event{} }), context.Canceled, "Suspend is not called")
		assert.NoError(t, await(false, func(stop func()) event {
			return event{suspend: func(wake func()) func() bool { wake(); stop(); return nil }}
		}), "woken inline")
		assert.NoError(t, await(false, func(stop func()) event {
			return event{suspend: func(wake func()) func() bool {
				stop()
				return func() bool { time.AfterFunc(time.Second, wake); return false }
			}}
		}), "abort came too late, so the result is kept")
		assert.ErrorIs(t, await(false, func(stop func()) event {
			return event{suspend: func(wake func()) func() bool {
				stop()
				return func() bool { go wake(); return true }
			}}
		}), context.Canceled, "withdrawn, and a stray wake is ignored")
	})
}

func TestASettlementThatLosesCanReadTheResult(t *testing.T) {
	for range 2000 {
		p := promise.New[int]()
		go p.Resolve(1)
		p.Resolve(2)
		require.NoError(t, p.Result().Err())
	}
}

type badAbort struct{}

func (badAbort) Ready() bool                { return false }
func (badAbort) Suspend(func()) func() bool { return func() bool { panic("abort") } }
func (badAbort) Result() (int, error)       { return 0, nil }

func TestAPanicInAbortLeavesTheExecutorWhole(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		serial := executor.NewSerial("serial")
		result := task.New("t", func(ctx context.Context) (int, error) { return promise.Await[int](ctx, badAbort{}) }).
			Timeout(time.Second).On(serial).AwaitTry(ctx)
		assert.Equal(t, "abort", testkit.PanicValue(result))
		assert.Zero(t, serial.Stats())
	})
}
