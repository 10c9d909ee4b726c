package task_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/sched/gls"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tracing"
	"github.com/cotask/cotask/trycontainer"
)

func sum(n int) intTask {
	return task.New("sum", func(ctx context.Context) (int, error) {
		if n == 0 {
			return 0, nil
		}
		below, err := sum(n - 1).Await(ctx)
		return n + below, err
	})
}

func TestNestedAwaitsReturnToTheParent(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		total, err := sum(100).Await(ctx)
		require.NoError(t, err)
		assert.Equal(t, 5050, total)

		var resumed []int
		var chain func(level int) voidTask
		chain = func(level int) voidTask {
			return task.NewVoid("link", func(ctx context.Context) (err error) {
				if level == 5 {
					err = task.Sleep(ctx, time.Second)
				}
				if level < 10 && err == nil {
					_, err = chain(level + 1).Await(ctx)
				}
				resumed = append(resumed, level)
				return err
			})
		}
		require.NoError(t, errOf(chain(1).Await(ctx)))
		assert.Equal(t, []int{10, 9, 8, 7, 6, 5, 4, 3, 2, 1}, resumed)
	})
}

func TestATaskWithNoOwnerRunsNothing(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, _ context.Context) {
		dropped := task.NewVoid("dropped", func(context.Context) error { t.Error("ran"); return nil }).
			On(executor.NewSerial("serial")).Timeout(time.Second).
			Finally(func(trycontainer.Try[struct{}]) { t.Error("ended") })
		time.Sleep(time.Hour)
		assert.Same(t, trycontainer.ErrEmpty, dropped.Result().Err())
	})
}

func TestAwaitReturnsWhatTheBodyDidAndResultRereadsIt(t *testing.T) {
	partial := after(0, 3, io.EOF)
	v, err := partial.Await(t.Context())
	assert.Equal(t, 3, v)
	assert.Same(t, io.EOF, err)
	assert.Equal(t, trycontainer.Of(3, io.EOF), partial.Result())

	whole := value(7)
	require.NoError(t, errOf(whole.Await(t.Context())))
	assert.Equal(t, 7, whole.Value())
}

// They are apart so that a context which is kept does not hold the result.
func TestAnAwaitAllocatesOnlyTheTaskAndItsContext(t *testing.T) {
	body := func(context.Context) (int, error) { return 1, nil }
	measure := func(ctx context.Context) {
		assert.EqualValues(t, 2, testing.AllocsPerRun(100, func() { _, _ = task.New("t", body).Await(ctx) }))
		assert.EqualValues(t, 2, testing.AllocsPerRun(100, func() { _, _ = task.NewVoid("t", nothing).Await(ctx) }))
	}
	measure(t.Context())
	measure(tracing.Disable(t.Context()))
	on(t.Context(), t, executor.Default(), measure)
	if gls.Fast { // else finding the goroutine's turn allocates
		on(t.Context(), t, executor.NewSerial("serial"), measure)
	}
}

func TestAPanicIsRaisedOnceWrappedWithItsStackAndTasks(t *testing.T) {
	everywhere(t, func(t *testing.T, ctx context.Context) {
		result := task.NewVoid("outer", func(ctx context.Context) error {
			return task.Join(ctx, task.New("middle", panics(time.Second, "boom").Await), after(time.Hour, 0, nil))
		}).AwaitTry(ctx)

		var caught *trycontainer.PanicError
		require.ErrorAs(t, result.Err(), &caught)
		assert.Equal(t, "boom", caught.Value)
		assert.Equal(t, []string{"panics", "middle", "outer", "test"}, caught.Tasks)
		assert.Contains(t, string(caught.Stack), "helpers_test.go")
	})
}

func TestAReturnedPanicErrorIsAnOrdinaryError(t *testing.T) {
	_, err := task.NewVoid("handler", func(ctx context.Context) error { return panics(0, "boom").AwaitTry(ctx).Err() }).Await(t.Context())
	assert.ErrorContains(t, err, "panic: boom")
}

func TestNestingStopsAtTheDepthLimit(t *testing.T) {
	if testing.Short() {
		t.Skip("nests 100,000 tasks")
	}
	require.NoError(t, errOf(sum(99_999).Await(t.Context())))
	_, err := sum(100_000).Await(t.Context())
	assert.ErrorIs(t, err, task.ErrTooDeep)
}

func TestStackCrossesGoroutinesAndShowsExecutors(t *testing.T) {
	assert.Empty(t, task.Stack(t.Context()))
	serial := executor.NewSerial("serial")
	var stack []promise.Info
	leaf := task.NewVoid("leaf", func(ctx context.Context) error { stack = task.Stack(ctx); return nil })
	middle := task.NewVoid("middle", func(ctx context.Context) error { return errOf(leaf.Await(ctx)) }).On(serial).Timeout(time.Hour)
	on(t.Context(), t, executor.Default(), func(ctx context.Context) { require.NoError(t, task.Join(ctx, value(1), middle)) })

	var lines []string
	for _, info := range stack {
		lines = append(lines, fmt.Sprint(info.Depth, " ", info.Name, " on ", info.Executor))
	}
	assert.Equal(t, []string{"3 leaf on serial", "2 middle on serial", "1 test on default"}, lines)
}

func TestAFinishedTaskLetsGoOfItsFunctions(t *testing.T) {
	var held []weak.Pointer[[64]byte]
	pin := func() *[64]byte {
		p := new([64]byte)
		held = append(held, weak.Make(p))
		return p
	}
	build := func() intTask {
		inBody, inCleanup, inFinally, inDiscard := pin(), pin(), pin(), pin()
		return task.New("t", func(ctx context.Context) (int, error) {
			task.Defer(ctx, 0, func(context.Context) error { inCleanup[0]++; return nil })
			return int(inBody[0]), nil
		}).Timeout(time.Hour).Finally(func(trycontainer.Try[int]) { inFinally[0]++ }).OnDiscard(func(int) { inDiscard[0]++ })
	}
	awaited, joined := build(), build()
	require.NoError(t, errOf(awaited.Await(t.Context())))
	require.NoError(t, task.Join(t.Context(), joined))
	runtime.GC()
	for i, p := range held {
		assert.Nil(t, p.Value(), "function %d", i)
	}
	assert.Equal(t, awaited.Value(), joined.Value())
}

func TestASecondOwnerPanicsAndTheFirstStillSettlesItsTasks(t *testing.T) {
	used, fresh := value(1), value(2)
	require.NoError(t, errOf(used.Await(t.Context())))
	assert.PanicsWithValue(t, `task: Await of task "value", which already has an owner`, func() { _, _ = used.Await(t.Context()) })
	assert.PanicsWithValue(t, `task: All of task "value", which already has an owner`, func() { _, _ = task.All(t.Context(), fresh, used) })
	assert.ErrorIs(t, fresh.Result().Err(), task.ErrNotStarted)
	assert.Equal(t, 1, used.Value())
}

func TestMisusePanicsNameTheCall(t *testing.T) {
	ctx := t.Context()
	var finished context.Context
	used := task.NewVoid("used", func(ctx context.Context) error { finished = ctx; return nil })
	require.NoError(t, errOf(used.Await(ctx)))
	twice := value(1)
	same := func(_ context.Context, i int) (int, error) { return i, nil }

	for _, c := range []struct {
		want string
		call func()
	}{
		{`New for "t" with a nil body`, func() { task.New[int]("t", nil) }},
		{`NewVoid for "t" with a nil body`, func() { task.NewVoid("t", nil) }},
		{`On for "value" with a nil executor`, func() { value(1).On(nil) }},
		{`Finally for "value" with a nil function`, func() { value(1).Finally(nil) }},
		{`OnDiscard for "value" with a nil function`, func() { value(1).OnDiscard(nil) }},
		{`Timeout on task "used", which already has an owner`, func() { used.Timeout(1) }},
		{`Value of task "value", which has not succeeded: trycontainer: no result yet`, func() { value(1).Value() }},
		{`Join of a nil task`, func() { _ = task.Join(ctx, nil) }},
		{`All of a nil task`, func() { _, _ = task.All(ctx, value(1), nil) }},
		{`Join of task "value", which already has an owner`, func() { _ = task.Join(ctx, twice, twice) }},
		{`Map for "m" with limit 0; for none, use task.NoLimit`, func() { _, _ = task.Map(ctx, "m", 0, []int{1}, same) }},
		{`MapTry for "m" with a nil function`, func() { task.MapTry[int, int](ctx, "m", 1, nil, nil) }},
		{`Defer outside a running task`, func() { task.Defer(ctx, 0, nothing) }},
		{`Defer outside a running task`, func() { task.Defer(finished, 0, nothing) }},
		{`Blocking with a nil function`, func() { _ = task.Blocking(ctx, nil) }},
	} {
		assert.PanicsWithValue(t, "task: "+c.want, c.call)
	}
}

func TestEverythingWorksOutsideABubbleInTwoAndOutsideAgain(t *testing.T) {
	shared := executor.NewSerial("shared")
	use := func(t *testing.T, ctx context.Context) {
		source, p, ch := cancel.NewSource(), promise.New[int](), make(chan int)
		require.NoError(t, task.Join(ctx,
			task.New("promise", p.Await).On(shared).CancelOn(source.Token()),
			task.NewVoid("send", func(ctx context.Context) error { p.Resolve(1); return task.Send(ctx, ch, 1) }).On(shared),
			task.NewVoid("recv", func(ctx context.Context) error { _, _, err := task.Recv(ctx, ch); return err }).Timeout(time.Hour),
			task.NewVoid("map", func(ctx context.Context) error {
				task.Defer(ctx, time.Second, safepoint.Yield)
				return errOf(task.Map(ctx, "items", 2, []int{1, 2, 3}, func(ctx context.Context, i int) (int, error) {
					return task.Hedge(ctx, time.Hour, value(i).Abandon(), value(i))
				}))
			}),
			task.NewVoid("scope", func(ctx context.Context) error {
				return task.Scoped(ctx, func(ctx context.Context, s *task.Scope) error {
					s.Go("member", safepoint.Yield)
					return errOf(value(1).On(shared).Start(s).Await(ctx))
				}, task.Limit(1))
			}),
		))
	}
	use(t, t.Context())
	testkit.Bubble(t, use)
	testkit.Bubble(t, use)
	use(t, t.Context())
}

func TestErrAbortHandlerIsRaisedAsItself(t *testing.T) {
	testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
		logs := testkit.Logs(t)
		assert.PanicsWithValue(t, http.ErrAbortHandler, func() {
			_ = task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
				s.Go("proxy", func(ctx context.Context) error { return task.Join(ctx, panics(0, http.ErrAbortHandler)) })
				return nil
			})
		})
		assert.Empty(t, logs.Entries())
	})
}

func TestOnlyAncestorsThatAreStillRunningCountTowardsErrTooDeep(t *testing.T) {
	ended := make(chan error)
	var step func(ctx context.Context, left int)
	step = func(ctx context.Context, left int) {
		var own context.Context
		_, err := task.NewVoid("step", func(ctx context.Context) error { own = ctx; return nil }).Await(ctx)
		if err != nil || left == 0 {
			ended <- err
			return
		}
		go step(own, left-1)
	}
	go step(t.Context(), 110_000)
	assert.NoError(t, <-ended)
}

func TestErrTooDeepComesBeforeTheStackOverflows(t *testing.T) {
	if !gls.Fast || testing.Short() {
		t.Skip("needs to know the stack's size, and some hundreds of megabytes")
	}
	var recurse func(ctx context.Context) (int, error)
	recurse = func(ctx context.Context) (int, error) {
		var large [32 << 10]byte
		i, err := task.New("recurse", recurse).Await(ctx)
		return int(large[i]), err
	}
	assert.ErrorIs(t, errOf(recurse(t.Context())), task.ErrTooDeep)
}

func TestZeroValuesAndNilOptionsGetAClearMessage(t *testing.T) {
	ctx := t.Context()
	const noScope, noFuture, noTask = " on a Scope not made by Scoped or NewScope", " on a Future that no Start, Submit or Detach has returned", " of a Task not made by New"
	s := task.NewScope(ctx, nil)
	for want, call := range map[string]func(){
		"Await" + noTask:             func() { _, _ = new(task.Task[int]).Await(ctx) },
		"AllTry" + noTask:            func() { task.AllTry(ctx, new(task.Task[int])) },
		"Race" + noTask:              func() { _, _ = task.Race(ctx, value(1), new(task.Task[int])) },
		"Start" + noTask:             func() { new(task.Task[int]).Start(s) },
		"Detach" + noTask:            func() { new(task.Task[int]).Detach(ctx) },
		"Timeout" + noTask:           func() { new(task.Task[int]).Timeout(1) },
		"Value" + noTask:             func() { new(task.Task[int]).Value() },
		"Await of a nil task":        func() { (*task.Task[int])(nil).AwaitTry(ctx) },
		"Result of a nil task":       func() { (*task.Task[int])(nil).Result() },
		"Wait" + noScope:             func() { _ = new(task.Scope).Wait(ctx) },
		"Cancel" + noScope:           func() { new(task.Scope).Cancel(nil) },
		"Stats" + noScope:            func() { new(task.Scope).Stats() },
		"SetLimit" + noScope:         func() { new(task.Scope).SetLimit(1) },
		"Submit" + noScope:           func() { _ = new(task.Scope).Submit(ctx, "t", nothing) },
		"TrySubmit" + noScope:        func() { _ = (*task.Scope)(nil).TrySubmit(ctx, "t", nothing) },
		"Start" + noScope:            func() { value(1).Start(new(task.Scope)) },
		"Future.Await" + noFuture:    func() { _, _ = new(task.Future[int]).Await(ctx) },
		"Future.Done" + noFuture:     func() { new(task.Future[int]).Done() },
		"Future.Result" + noFuture:   func() { new(task.Future[int]).Result() },
		"Future.Cancel" + noFuture:   func() { (*task.Future[int])(nil).Cancel(nil) },
		"NewScope with a nil option": func() { task.NewScope(ctx, nil, nil) },
		"Scoped with a nil option":   func() { _ = task.Scoped(ctx, func(context.Context, *task.Scope) error { return nil }, nil) },
	} {
		assert.PanicsWithValue(t, "task: "+want, call)
	}
	assert.NoError(t, s.Wait(ctx))

	const noQueue = "executor: Queue not made by NewParallel, NewSerial or NewPriority"
	assert.PanicsWithValue(t, noQueue, func() { new(executor.Queue).Stats() })
	testkit.Logs(t)
	assert.Equal(t, noQueue, testkit.PanicValue(value(1).On(new(executor.Queue)).AwaitTry(ctx)))
}

func TestAPolicyThatPanicsBeforeItsCallLogsNothing(t *testing.T) {
	logs := testkit.Logs(t)
	result := value(1).Through(func(context.Context, func(context.Context) error) error { panic("boom") }).AwaitTry(t.Context())
	assert.Equal(t, "boom", testkit.PanicValue(result))
	assert.Empty(t, logs.Entries())
}

func TestAPolicyThatNeverCallsAndReturnsNilSaysOnlyThat(t *testing.T) {
	_, err := value(1).Through(func(context.Context, func(context.Context) error) error { return nil }).Await(t.Context())
	assert.EqualError(t, err, `task not started: task "value" has no value: its policy returned nil, though no call had succeeded`)
}
