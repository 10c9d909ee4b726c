package promise_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
)

type hookKey struct{}

func recording(name string, events *testkit.Journal) promise.Hooks {
	return promise.Hooks{
		Start: func(ctx context.Context, t promise.Info) context.Context {
			events.Add(name + ".start:" + t.Name)
			return context.WithValue(ctx, hookKey{}, name)
		},
		Finish: func(ctx context.Context, t promise.Info, err error) {
			events.Add(fmt.Sprint(ctx.Value(hookKey{}), ".finish:", t.Name, "=", err))
		},
	}
}

func TestHooksAddUpAreInheritedAndFinishInReverse(t *testing.T) {
	var events testkit.Journal
	ctx := promise.WithHooks(t.Context(), recording("a", &events))
	_, err := task.NewVoid("parent", func(ctx context.Context) error {
		ctx = promise.WithHooks(context.WithValue(ctx, t, 1), recording("b", &events))
		_, err := task.NewVoid("child", func(ctx context.Context) error {
			assert.Equal(t, "b", ctx.Value(hookKey{}))
			task.Defer(ctx, 0, func(context.Context) error { events.Add("cleanup"); return errBoom })
			return nil
		}).Await(ctx)
		return err
	}).Await(ctx)
	assert.Same(t, errBoom, err)
	assert.Equal(t, "a.start:parent a.start:child b.start:child cleanup b.finish:child=boom a.finish:child=boom a.finish:parent=boom", events.String())
}

func TestATaskThatNeverBeginsCallsNoHook(t *testing.T) {
	var events testkit.Journal
	ctx, stop := context.WithCancel(promise.WithHooks(t.Context(), recording("a", &events)))
	stop()
	_, err := task.NewVoid("never", safepoint.Check).Await(ctx)
	assert.ErrorIs(t, err, task.ErrNotStarted)
	assert.Empty(t, events.Entries())
}

func TestEverySafePointCallsAwaitAndOnlyARealParkCallsSuspend(t *testing.T) {
	testkit.OnEachExecutor(t, func(t *testing.T, ctx context.Context, e executor.Executor) {
		var events testkit.Journal
		ctx = promise.WithHooks(ctx, promise.Hooks{
			Await: func(ctx context.Context, _ promise.Info, op promise.Op) (context.Context, error) {
				events.Add(string(op))
				return ctx, nil
			},
			Suspend: func(_ context.Context, info promise.Info, op promise.Op) {
				assert.Equal(t, e, info.Executor)
				events.Add("(" + info.Name + " parks in " + string(op))
			},
			Resume: func(context.Context, promise.Info) { events.Add(")") },
		})
		_, err := task.NewVoid("t", func(ctx context.Context) error {
			ch := make(chan int, 1)
			sent := task.Send(ctx, ch, 1)
			_, _, received := task.Recv(ctx, ch)
			return errors.Join(sent, received, safepoint.Check(ctx), task.Sleep(ctx, 0), task.Sleep(ctx, 1))
		}).On(e).Await(ctx)
		require.NoError(t, err)
		assert.Equal(t, "await send recv check sleep sleep (t parks in sleep )", events.String())
	})
}

func TestAnAwaitHookComesBeforeTheSafePointAndCanRefuseOrDerive(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		ctx = promise.WithHooks(ctx, promise.Hooks{
			Await: func(ctx context.Context, _ promise.Info, op promise.Op) (context.Context, error) {
				if op != promise.OpSleep {
					return ctx, errBoom
				}
				ctx, stop := context.WithTimeout(ctx, time.Second)
				t.Cleanup(stop)
				return ctx, nil
			},
		})
		assert.ErrorIs(t, task.Sleep(ctx, time.Hour), context.DeadlineExceeded)

		ctx, stop := context.WithCancel(ctx)
		stop()
		assert.Same(t, errBoom, safepoint.Check(ctx))
		refused := task.NewVoid("refused", safepoint.Check)
		assert.Same(t, errBoom, task.Join(ctx, refused))
		assert.ErrorIs(t, refused.Result().Err(), task.ErrNotStarted)
		assert.ErrorIs(t, refused.Result().Err(), errBoom)
	})
}

func TestInfoNamesTheTaskAndItsParent(t *testing.T) {
	infos := map[string]promise.Info{}
	serial := executor.NewSerial("serial")
	_, err := task.NewVoid("unwatched", func(ctx context.Context) error {
		ctx = promise.WithHooks(ctx, promise.Hooks{Finish: func(_ context.Context, t promise.Info, _ error) { infos[t.Name] = t }})
		_, err := task.NewVoid("child", func(ctx context.Context) error {
			stack := task.Stack(ctx)
			infos["stack 0"], infos["stack 1"] = stack[0], stack[1]
			return nil
		}).On(serial).Await(ctx)
		return err
	}).Await(t.Context())
	require.NoError(t, err)
	assert.Equal(t, infos["stack 0"], infos["child"])
	assert.Equal(t, infos["stack 1"].ID, infos["child"].ParentID)
	assert.NotZero(t, infos["child"].ParentID)
	assert.Zero(t, infos["stack 1"].ParentID)
	assert.Same(t, serial, infos["child"].Executor)
}

func TestQueueIsFollowedByStartOrSkipOrResume(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var mu sync.Mutex
		events, names := map[uint64]string{}, map[uint64]string{}
		note := func(event string, t promise.Info) {
			mu.Lock()
			defer mu.Unlock()
			events[t.ID] += " " + event
			names[t.ID] = t.Name
		}
		ctx = promise.WithHooks(ctx, promise.Hooks{
			Queue:  func(_ context.Context, t promise.Info) { note("queue", t) },
			Start:  func(ctx context.Context, t promise.Info) context.Context { note("start", t); return ctx },
			Skip:   func(_ context.Context, t promise.Info, _ error) { note("skip", t) },
			Resume: func(_ context.Context, t promise.Info) { note("resume", t) },
			Branch: func(_ context.Context, t promise.Info) func() { note("(", t); return func() { note(")", t) } },
		})
		serial := executor.NewSerial("serial")
		s := task.NewScope(ctx, func(string, error) {}, task.Limit(2))
		task.NewVoid("woken", func(ctx context.Context) error { return task.Sleep(ctx, time.Second) }).On(serial).Start(s)
		task.NewVoid("hog", func(context.Context) error { time.Sleep(time.Minute); return nil }).On(serial).Start(s)
		task.NewVoid("withdrawn", safepoint.Check).Start(s).Cancel(nil)
		assert.Error(t, s.TrySubmit(ctx, "refused", safepoint.Check))
		require.NoError(t, s.Wait(context.Background()))
		task.MapTry(ctx, "map", 1, []int{1}, func(context.Context, int) (int, error) { return 0, nil })
		synctest.Wait()

		byName := map[string]string{}
		for id, name := range names {
			byName[name] = strings.TrimSuffix(events[id], " resume")
		}
		assert.Subset(t, byName, map[string]string{"woken": " queue start queue", "hog": " queue start", "withdrawn": " queue skip", "refused": " queue skip"})
		assert.Contains(t, byName["map"], "(")
	})
}
