// Package right is correct code that looks like the mistakes.
package right

import (
	"context"
	"database/sql"
	"net/http"
	"runtime"
	"sync"
	"time"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
)

func load(context.Context) (int, error) { return 1, nil }

var Shared = task.New("shared", load)

func started(s *task.Scope) *task.Task[int] {
	t := task.New("load", load)
	t.Start(s)
	return t
}

func oneOwner(ctx context.Context, s *task.Scope, now bool, out chan *task.Task[int]) {
	started(s)
	a, b, c, d, e := task.New("a", load), task.New("b", load), task.New("c", load), task.New("d", load), task.New("e", load)
	a.Timeout(time.Second)
	out <- e
	for range 3 {
		b.Await(ctx)
		b = task.New("b", load)
	}
	for range out {
		c.Await(ctx)
		break
	}
	switch {
	case now:
		d.Await(ctx)
	default:
		d.Start(s)
	}
	if now {
		a.Await(ctx)
		return
	}
	a.Start(s)
	task.New("f", load) //taskvet:ignore shows that nothing runs
}

func scopes(ctx context.Context) (*task.Scope, func(context.Context) error) {
	a, b, c := task.NewScope(ctx, nil), task.NewScope(ctx, nil), task.NewScope(ctx, nil)
	defer a.Wait(ctx)
	_ = safepoint.Yield(ctx)
	defer task.Keep(ctx)()
	return b, c.Wait
}

func contexts(ctx context.Context, s *task.Scope) {
	lasting := context.WithoutCancel(ctx)
	s.Go("a", func(context.Context) error { return safepoint.Check(lasting) })
	s.Go("b", func(context.Context) error { return safepoint.Check(context.WithoutCancel(ctx)) })
	s.Go("c", func(own context.Context) error { return task.Join(ctx, task.New(own.Value(1).(string), load)) })
	_ = task.Scoped(lasting, func(context.Context, *task.Scope) error { return ctx.Err() })
}

func kept(ctx context.Context, db *sql.DB, release *func()) {
	task.New("plain", func(ctx context.Context) (*sql.Rows, error) { return db.QueryContext(ctx, "") }).Await(ctx)
	_, _ = task.Race(ctx, task.New("kept", func(ctx context.Context) (*sql.Rows, error) {
		*release = task.Keep(ctx)
		return db.QueryContext(ctx, "")
	}))
	_, _ = task.Race(ctx, task.New("head", func(ctx context.Context) (*http.Response, error) {
		req, _ := http.NewRequestWithContext(ctx, http.MethodHead, "", nil)
		return http.DefaultClient.Do(req)
	}))
}

func polite(ctx context.Context, e executor.Executor, s *task.Scope, mu *sync.Mutex) {
	results := make(chan int, 1)
	task.NewVoid("bound", func(ctx context.Context) error {
		results <- 1
		select {
		case <-results:
		default:
		}
		go time.Sleep(time.Second)
		mu.Lock()
		mu.Unlock()
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		return task.Blocking(ctx, func() error { <-results; return nil })
	}).On(e).Await(ctx)

	task.NewVoid("unbound", func(context.Context) error {
		time.Sleep(time.Second)
		runtime.LockOSThread()
		return nil
	}).On(executor.Default()).Start(s)
}
