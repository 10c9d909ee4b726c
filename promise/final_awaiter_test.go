package promise_test

import (
	"cmp"
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/trycontainer"
)

// Every function of the user's that a task calls, crossed with every way of not
// returning, every owner and every executor.
func TestNothingHangsOrIsSkippedWhenUserCodeDoesNotReturn(t *testing.T) {
	testkit.Logs(t)
	faults := map[string]func(){
		"panic":     func() { panic("boom") },
		"panic nil": func() { panic(nil) },
		"Goexit":    runtime.Goexit,
	}
	owners := map[string]func(context.Context, *task.Task[int]) error{
		"Await": func(ctx context.Context, t *task.Task[int]) error { _, err := t.Await(ctx); return err },
		"Join": func(ctx context.Context, t *task.Task[int]) error {
			return task.Join(ctx, t, task.NewVoid("other", safepoint.Check))
		},
		"Race": func(ctx context.Context, t *task.Task[int]) error { _, err := task.Race(ctx, t); return err },
		"Scoped": func(ctx context.Context, t *task.Task[int]) error {
			return task.Scoped(ctx, func(_ context.Context, s *task.Scope) error { t.Start(s); return nil })
		},
	}
	for _, place := range []string{"Start", "Await", "body", "cleanup", "Finally", "OnDiscard", "Undo"} {
		for faultName, fault := range faults {
			for ownerName, owner := range owners {
				t.Run(place+"/"+faultName+"/"+ownerName, func(t *testing.T) {
					testkit.OnEachExecutor(t, func(t *testing.T, ctx context.Context, e executor.Executor) {
						var ran testkit.Journal
						victim, ctx := faultyTask(ctx, place, fault, &ran)
						ending := testkit.Ending(func() error { return owner(ctx, victim.On(e)) })

						require.True(t, ending.Unwound(), "got %v", ending.Err())
						assert.Equal(t, faultName == "Goexit", ending.Err() == trycontainer.ErrGoexit)
						assert.True(t, victim.Result().Unwound())
						want := map[string]string{
							"Start": "finally finish", "Await": "last first finally finish",
							"Finally": "last first finally discard finish", "Undo": "last first discard finally finish",
							"cleanup": "last first discard finally finish", "OnDiscard": "last first discard finally finish",
						}[place]
						assert.Equal(t, cmp.Or(want, "last first finally finish"), ran.String())
					})
				})
			}
		}
	}
}

// faultyTask returns a task that calls fault in the given place, and notes each
// of the steps around it that must run all the same.
func faultyTask(ctx context.Context, place string, fault func(), ran *testkit.Journal) (*task.Task[int], context.Context) {
	at := func(here, name string) {
		if here == place && name == "victim" {
			fault()
		}
	}
	ctx = promise.WithHooks(ctx, promise.Hooks{Finish: func(_ context.Context, t promise.Info, _ error) {
		if t.Name == "victim" {
			ran.Add("finish")
		}
	}})
	ctx = promise.WithHooks(ctx, promise.Hooks{
		Start: func(ctx context.Context, t promise.Info) context.Context { at("Start", t.Name); return ctx },
		Await: func(ctx context.Context, t promise.Info, _ promise.Op) (context.Context, error) {
			at("Await", t.Name)
			return ctx, nil
		},
	})
	return task.New("victim", func(ctx context.Context) (int, error) {
		task.Defer(ctx, 0, func(context.Context) error { ran.Add("first"); return nil })
		task.Defer(ctx, 0, func(context.Context) error {
			at("cleanup", "victim")
			if place == "OnDiscard" || place == "Undo" {
				return errBoom
			}
			return nil
		})
		task.Defer(ctx, 0, func(context.Context) error { ran.Add("last"); return nil })
		task.Undo(ctx, 0, func(context.Context) error { at("Undo", "victim"); return nil })
		at("body", "victim")
		return 1, task.Sleep(ctx, time.Second)
	}).
		Finally(func(trycontainer.Try[int]) { at("Finally", "victim") }).
		Finally(func(trycontainer.Try[int]) { ran.Add("finally") }).
		OnDiscard(func(int) { at("OnDiscard", "victim") }).
		OnDiscard(func(int) { ran.Add("discard") }), ctx
}

func TestAnAwaitHookThatUnwindsTheOwnerLeavesNoTaskUnsettled(t *testing.T) {
	testkit.OnEachExecutor(t, func(t *testing.T, ctx context.Context, e executor.Executor) {
		var ran testkit.Journal
		child := task.NewVoid("child", safepoint.Check).Finally(func(trycontainer.Try[struct{}]) { ran.Add("finally") })
		ctx = promise.WithHooks(ctx, promise.Hooks{Await: func(ctx context.Context, t promise.Info, _ promise.Op) (context.Context, error) {
			if t.Name == "owner" {
				panic("boom")
			}
			return ctx, nil
		}})
		result := task.NewVoid("owner", func(ctx context.Context) error { return task.Join(ctx, child) }).On(e).AwaitTry(ctx)
		assert.Equal(t, "boom", testkit.PanicValue(result))
		assert.Equal(t, "finally", ran.String())
		assert.ErrorIs(t, child.Result().Err(), task.ErrNotStarted)
	})
}

func TestAPanicInAHookThatOnlyWatchesIsLoggedAndChangesNothing(t *testing.T) {
	type (
		info = promise.Info
		ctxt = context.Context
	)
	closesBadly := func(ctxt, info) func() { return func() { panic("boom") } }
	for name, hooks := range map[string]promise.Hooks{
		"Suspend":  {Suspend: func(ctxt, info, promise.Op) { panic("boom") }},
		"Resume":   {Resume: func(ctxt, info) { panic("boom") }},
		"Finish":   {Finish: func(ctxt, info, error) { panic("boom") }},
		"Queue":    {Queue: func(ctxt, info) { panic("boom") }},
		"Skip":     {Skip: func(ctxt, info, error) { panic("boom") }},
		"Branch":   {Branch: func(ctxt, info) func() { panic("boom") }},
		"ended":    {Branch: closesBadly},
		"Keep":     {Keep: func(ctxt, info) func() { panic("boom") }},
		"released": {Keep: closesBadly},
		"Schedule": {Schedule: func(ctxt, info, promise.Op) func() { panic("boom") }},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.OnEachExecutor(t, func(t *testing.T, ctx context.Context, e executor.Executor) {
				logs := testkit.Logs(t)
				values, err := task.New("all", func(ctx context.Context) ([]int, error) {
					return task.Map(ctx, "items", 2, []int{1, 2, 3}, func(ctx context.Context, i int) (int, error) {
						defer task.Keep(ctx)()
						slow := func(ctx context.Context) (int, error) { return i, task.Sleep(ctx, time.Second) }
						return task.Hedge(ctx, time.Hour, task.New("first", slow).On(executor.NewSerial("own")), task.New("skipped", slow))
					})
				}).On(e).Await(promise.WithHooks(ctx, hooks))
				require.NoError(t, err)
				assert.Equal(t, []int{1, 2, 3}, values)
				assert.Contains(t, logs.String(), "boom")
			})
		})
	}
}

func TestAPanicDuringGoexitIsLogged(t *testing.T) {
	body := func(context.Context) error {
		defer panic("boom")
		runtime.Goexit()
		return nil
	}
	for name, victim := range map[string]*task.Task[struct{}]{
		"plain":    task.NewVoid("victim", body),
		"modified": task.NewVoid("victim", body).Timeout(time.Hour),
	} {
		logs := testkit.Logs(t)
		ending := testkit.Ending(func() error { return victim.AwaitTry(t.Context()).Err() })
		assert.Same(t, trycontainer.ErrGoexit, ending.Err(), name)
		assert.Contains(t, logs.String(), "panic: boom", name)
	}
}

func TestAPanicBehindASlowCleanupIsLoggedAfterASecond(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		logs := testkit.Logs(t)
		result := task.NewVoid("victim", func(ctx context.Context) error {
			task.Defer(ctx, 0, func(context.Context) error {
				time.Sleep(time.Second - 1)
				assert.Empty(t, logs.Entries())
				time.Sleep(2 * time.Nanosecond)
				assert.Contains(t, logs.String(), "panic: boom")
				return nil
			})
			panic("boom")
		}).AwaitTry(ctx)
		assert.Equal(t, "boom", testkit.PanicValue(result))
	})
}
