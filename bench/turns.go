package main

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
)

const yielders = 100

// sharing calls step the given number of times in all, from each of the yielders
// in turn. Whoever calls it holds the only turn, so the count needs no lock.
func sharing(times int, count *int, step func() error) error {
	for *count < times {
		*count++
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func yielding(ctx context.Context, times int) {
	count := 0
	_, err := task.New("yielders", func(ctx context.Context) ([]int, error) {
		return withAll(ctx, yielders, none, func(ctx context.Context, _ int) (int, error) {
			return 0, sharing(times, &count, func() error { return safepoint.Yield(ctx) })
		})
	}).On(executor.NewSerial("serial")).Await(ctx)
	check(count, times, err)
}

func passingASemaphore(ctx context.Context, times int) {
	count, turn := 0, semaphore.NewWeighted(1)
	must(turn.Acquire(ctx, 1))
	var arrived atomic.Int64
	_, err := withErrgroup(ctx, yielders, none, func(ctx context.Context, _ int) (int, error) {
		// As on the executor, nobody begins until there is a queue to go to the back of.
		if arrived.Add(1) == yielders {
			turn.Release(1)
		}
		must(turn.Acquire(ctx, 1))
		defer turn.Release(1)
		return 0, sharing(times, &count, func() error { turn.Release(1); return turn.Acquire(ctx, 1) })
	})
	check(count, times, err)
}

func hopping(ctx context.Context, times int) {
	idle := executor.NewSerial("idle")
	for range times {
		v, err := plain().On(idle).Await(ctx)
		check(v, 1, err)
	}
}

// askingAWorker reuses its channels, and does not watch ctx while it waits:
// the cheapest way to do it.
func askingAWorker(ctx context.Context, times int) {
	requests, replies := make(chan body), make(chan result)
	defer close(requests)
	go func() {
		for fn := range requests {
			v, err := fn(ctx)
			replies <- result{v, err}
		}
	}()
	for range times {
		requests <- one
		r := <-replies
		check(r.v, 1, r.err)
	}
}
