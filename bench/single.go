package main

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/sync/errgroup"

	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/taskdebug"
	"github.com/cotask/cotask/task/tracing"
)

type body = func(context.Context) (int, error)

//go:noinline
func one(context.Context) (int, error) { return 1, nil }

// selecting looks at Done, as any body that does I/O will.
func selecting(ctx context.Context) (int, error) {
	select {
	case <-ctx.Done():
		return 0, ctx.Err()
	default:
		return 1, nil
	}
}

func plain() *task.Task[int] { return task.New("child", one) }

func timed(fn body) func() *task.Task[int] {
	return func() *task.Task[int] { return task.New("child", fn).Timeout(time.Minute) }
}

func deferring() *task.Task[int] {
	return task.New("child", func(ctx context.Context) (int, error) {
		task.Defer(ctx, time.Minute, func(ctx context.Context) error { _, err := one(ctx); return err })
		return 1, nil
	})
}

func awaiting(newTask func() *task.Task[int]) workload {
	return func(ctx context.Context, times int) {
		for range times {
			v, err := newTask().Await(ctx)
			check(v, 1, err)
		}
	}
}

// awaitingPlain is awaiting(plain) without the indirection, which its peer lacks too.
func awaitingPlain(ctx context.Context, times int) {
	for range times {
		v, err := task.New("child", one).Await(ctx)
		check(v, 1, err)
	}
}

func inATask(run workload) workload {
	return func(ctx context.Context, times int) {
		_, err := task.NewVoid("bench", func(ctx context.Context) error { run(ctx, times); return nil }).Await(ctx)
		must(err)
	}
}

func inAll(run workload) workload {
	return func(ctx context.Context, times int) {
		must(task.Join(ctx, task.NewVoid("bench", func(ctx context.Context) error { run(ctx, times); return nil })))
	}
}

func hooked(run workload) workload {
	return func(ctx context.Context, times int) {
		finished := 0
		run(promise.WithHooks(ctx, promise.Hooks{Finish: func(context.Context, promise.Info, error) { finished++ }}), times)
		check(finished, times, nil)
	}
}

func watched(run workload) workload {
	return func(ctx context.Context, times int) {
		ctx, _ = taskdebug.Watch(ctx)
		run(ctx, times)
	}
}

type result struct {
	v   int
	err error
}

func goAndReceive(ctx context.Context, times int) {
	for range times {
		done := make(chan result, 1)
		go func() { v, err := one(ctx); done <- result{v, err} }()
		r := <-done
		check(r.v, 1, r.err)
	}
}

func withTimeout(fn body) workload {
	return func(ctx context.Context, times int) {
		for range times {
			ctx, stop := context.WithTimeout(ctx, time.Minute)
			v, err := fn(ctx)
			stop()
			check(v, 1, err)
		}
	}
}

func cleaningUp(ctx context.Context, times int) {
	for range times {
		withTimeout(one)(context.WithoutCancel(ctx), 1)
	}
}

func racing(ctx context.Context, times int) {
	for range times {
		v, err := task.Race(ctx, plain(), plain(), plain())
		check(v, 1, err)
	}
}

func racingWithErrgroup(ctx context.Context, times int) {
	for range times {
		ctx, stop := context.WithCancel(ctx)
		first := make(chan result, 3)
		var g errgroup.Group
		for range 3 {
			g.Go(func() error { v, err := one(ctx); first <- result{v, err}; return nil })
		}
		r := <-first
		stop()
		check(r.v, 1, errors.Join(r.err, g.Wait()))
	}
}

func checking(ctx context.Context, times int) {
	for range times {
		must(safepoint.Check(ctx))
	}
}

func askingErr(ctx context.Context, times int) {
	for range times {
		must(ctx.Err())
	}
}

// provider samples and records every span, and exports none.
var provider = sdktrace.NewTracerProvider()

func traced(run workload) workload {
	return func(ctx context.Context, times int) { run(tracing.WithProvider(ctx, provider), times) }
}

func spanning(ctx context.Context, times int) {
	tracer := provider.Tracer("bench")
	for range times {
		ctx, span := tracer.Start(ctx, "child")
		v, err := one(ctx)
		span.SetAttributes(attribute.String("task.outcome", "ok"))
		span.End()
		check(v, 1, err)
	}
}
