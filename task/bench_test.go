package task_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
)

// These are for comparing two commits with benchstat. The bench module compares cotask
// with its peers.

// measure runs op in a task, under a context that can be cancelled.
func measure(b *testing.B, name string, op func(context.Context) error) {
	b.Run(name, func(b *testing.B) { loop(b.Context(), b, op) })
}

func loop(ctx context.Context, b *testing.B, op func(context.Context) error) {
	b.ReportAllocs()
	if _, err := task.NewVoid("bench", func(ctx context.Context) (err error) {
		for b.Loop() {
			if err := op(ctx); err != nil {
				return err
			}
		}
		return nil
	}).Await(ctx); err != nil {
		b.Fatal(err)
	}
}

func asksForDone(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	default:
		return nil
	}
}

func BenchmarkAwait(b *testing.B) {
	idle := executor.NewSerial("idle")
	plain := func(ctx context.Context) error { return errOf(task.NewVoid("t", nothing).Await(ctx)) }
	measure(b, "plain", plain)
	b.Run("watched", func(b *testing.B) { loop(testkit.Watched(b.Context()), b, plain) })
	measure(b, "hop", func(ctx context.Context) error { return errOf(task.NewVoid("t", nothing).On(idle).Await(ctx)) })
	measure(b, "guarded", func(ctx context.Context) error {
		return errOf(task.NewVoid("t", asksForDone).Timeout(time.Minute).Retry(task.RetryPolicy{MaxAttempts: 3}).Await(ctx))
	})
	measure(b, "Defer", func(ctx context.Context) error {
		return errOf(task.NewVoid("t", func(ctx context.Context) error { task.Defer(ctx, time.Minute, nothing); return nil }).Await(ctx))
	})
	measure(b, "Keep", func(ctx context.Context) error {
		var k keeper
		defer func() { k.release() }()
		return errOf(task.NewVoid("t", k.body).Timeout(time.Minute).Await(ctx))
	})
}

func BenchmarkGroup(b *testing.B) {
	for _, n := range []int{3, 1000} {
		tasks := func(body func(context.Context) error) []voidTask {
			all := make([]voidTask, n)
			for i := range all {
				all[i] = task.NewVoid("t", body)
			}
			return all
		}
		in, serial := upTo(n), executor.NewSerial("serial")
		for _, c := range []struct {
			name string
			op   func(context.Context) error
		}{
			{"All", func(ctx context.Context) error { return errOf(task.All(ctx, tasks(nothing)...)) }},
			{"All that yield", func(ctx context.Context) error { return errOf(task.All(ctx, tasks(safepoint.Yield)...)) }},
			{"All on an executor", func(ctx context.Context) error {
				return errOf(task.NewVoid("owner", func(ctx context.Context) error { return errOf(task.All(ctx, tasks(safepoint.Yield)...)) }).On(serial).Await(ctx))
			}},
			{"Race", func(ctx context.Context) error { return errOf(task.Race(ctx, tasks(asksForDone)...)) }},
			{"Hedge", func(ctx context.Context) error { return errOf(task.Hedge(ctx, time.Minute, tasks(asksForDone)...)) }},
			{"Map", func(ctx context.Context) error {
				return errOf(task.Map(ctx, "m", 2, in, func(_ context.Context, i int) (int, error) { return i, nil }))
			}},
			{"Scoped", func(ctx context.Context) error { return scopedOf(ctx, n, task.NoLimit) }},
			{"Scoped with a limit", func(ctx context.Context) error { return scopedOf(ctx, n, 2) }},
		} {
			measure(b, fmt.Sprint(c.name, "/", n), c.op)
		}
	}
}

func scopedOf(ctx context.Context, n, limit int) error {
	return task.Scoped(ctx, func(_ context.Context, s *task.Scope) error {
		for range n {
			s.Go("t", nothing)
		}
		return nil
	}, task.Limit(limit))
}

func BenchmarkWait(b *testing.B) {
	var mu tasksync.Mutex
	var flight tasksync.Flight[int, int]
	measure(b, "Check", safepoint.Check)
	measure(b, "Lock", func(ctx context.Context) error { defer mu.Unlock(); return mu.Lock(ctx) })
	measure(b, "Flight", func(ctx context.Context) error {
		return errOf(flight.Do(ctx, "t", 1, func(context.Context) (int, error) { return 1, nil }))
	})
	b.Run("Queue", func(b *testing.B) {
		q := tasksync.NewQueue[int](0)
		drain := task.NewVoid("drain", func(ctx context.Context) error {
			for errOf(q.Get(ctx)) == nil { //nolint:revive // the work is in the condition
			}
			return nil
		}).Detach(b.Context())
		loop(b.Context(), b, func(ctx context.Context) error { return q.Put(ctx, 1) })
		q.Close(nil)
		<-drain.Done()
	})
}
