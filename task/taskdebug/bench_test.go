package taskdebug_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskdebug"
	"github.com/cotask/cotask/task/tasksync"
)

// BenchmarkRequest times a request with five children, unwatched and watched.
func BenchmarkRequest(b *testing.B) {
	var shared tasksync.RWMutex
	succeed := func(context.Context) error { return nil }
	for _, kind := range []struct {
		name string
		last func(context.Context) error
	}{
		{"succeeds", succeed},
		{"fails", func(context.Context) error { return fmt.Errorf("order %d: %w", time.Now().Nanosecond(), io.EOF) }},
		{"takes a read lock", func(ctx context.Context) error {
			err := shared.RLock(ctx)
			if err == nil {
				shared.RUnlock()
			}
			return err
		}},
	} {
		request := func(ctx context.Context) error {
			return task.Join(ctx, task.NewVoid("user", succeed), task.NewVoid("cart", succeed), task.NewVoid("prices", succeed),
				task.NewVoid("stock", succeed), task.NewVoid("orders", kind.last))
		}
		watched, _ := taskdebug.Watch(b.Context())
		for i, ctx := range []context.Context{b.Context(), watched} {
			b.Run(kind.name+"/"+[]string{"unwatched", "watched"}[i], func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					_, _ = task.NewVoid("request", request).Await(ctx)
				}
			})
		}
	}
}

// BenchmarkSnapshot times what the page costs with 100,000 live tasks, each on a goroutine of its own.
func BenchmarkSnapshot(b *testing.B) {
	ctx, monitor := taskdebug.Watch(b.Context())
	ctx, stop := context.WithCancel(ctx)
	scope := task.NewScope(ctx, func(string, error) {})
	defer func() { stop(); _ = scope.Wait(context.WithoutCancel(ctx)) }()
	for range 100_000 {
		scope.Go("idle", sleep)
	}
	page := func(name, query string) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				monitor.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/?"+query, nil))
			}
		})
	}
	for slices.ContainsFunc(monitor.Snapshot().Tasks, func(t taskdebug.Task) bool { return t.State != taskdebug.Parked }) {
		runtime.Gosched()
	}
	page("healthy", "")
	page("with stacks", "stacks=all")
	task.NewVoid("hog", func(ctx context.Context) error { <-ctx.Done(); return nil }).On(executor.NewSerial("ui")).Start(scope)
	for len(monitor.Snapshot().Findings) == 0 {
		runtime.Gosched()
	}
	page("with a finding", "")
}
