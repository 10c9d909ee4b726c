package main

import (
	"context"
	"iter"
	"runtime"
	"sync"

	"github.com/destel/rill"
	concstream "github.com/sourcegraph/conc/stream"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/cotask/cotask/task/stream"
	"github.com/cotask/cotask/task/tasksync"
)

func toolboxRows() []row {
	rows := []row{
		mappingRow("limit 2", 2, trivial, 0),
		mappingRow("limit 4", 4, trivial, 0),
		mappingRow("limit 8", 8, trivial, 0),
		mappingRow("limit 64", 64, trivial, 0),
		mappingRow("limit 8, that asks for `Done`", 8, polling, 0),
		mappingRow("limit 8, that computes for 15 µs", 8, computing, 0),
		mappingRow("limit 64, that sleeps 1 ms", 64, sleeping, 0),
	}
	ours := func() permits { return tasksync.NewSemaphore(1) }
	theirs := func() permits { return semaphore.NewWeighted(1) }
	return append(rows,
		row{"`Semaphore`, uncontended", acquiring(ours, 1), []peer{{"x/sync", acquiring(theirs, 1), 0}}},
		row{"`Semaphore`, 16 goroutines", acquiring(ours, 16), []peer{{"x/sync", acquiring(theirs, 16), 0}}},
		flightRow("uncontended", one, 1),
		flightRow("16 goroutines on one key", one, 16),
		flightRow("uncontended, a run that blocks", blockingBriefly, 1),
		flightRow("16 goroutines, a run that blocks", blockingBriefly, 16),
	)
}

func mappingRow(how string, limit int, newJob func(int) job, floor float64) row {
	return row{"an item of ordered `stream.Map`, " + how, streaming(limit, newJob(0)), []peer{
		{"rill", streamingWithRill(limit, newJob(0)), floor},
		{"conc `stream`", streamingWithConc(limit, newJob(0)), floor},
	}}
}

func flightRow(how string, fn body, goroutines int) row {
	return row{"`Flight`, " + how, sharingWork(withFlight, fn, goroutines), []peer{
		{"x/sync `DoChan`", sharingWork(withDoChan, fn, goroutines), 0},
		{"x/sync `Do`, which cannot be cancelled", sharingWork(withDo, fn, goroutines), 0},
	}}
}

// blockingBriefly waits for a few goroutines in turn, which is long enough for others to join.
func blockingBriefly(context.Context) (int, error) {
	for range 4 {
		runtime.Gosched()
		done := make(chan struct{})
		go close(done)
		<-done
	}
	return 1, nil
}

// polling is the worst case for a context that is made only when it is needed.
func polling(int) job {
	return func(ctx context.Context, i int) (int, error) {
		_, err := selecting(ctx)
		return i, err
	}
}

func naturals(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 0; i < n && yield(i); {
			i++
		}
	}
}

// inOrder returns a consumer that checks that it gets 0, 1, 2 and so on, and their count.
func inOrder() (consume func(int, error), count *int) {
	count = new(int)
	return func(v int, err error) { check(v, *count, err); *count++ }, count
}

func streaming(limit int, fn job) workload {
	return func(ctx context.Context, items int) {
		consume, count := inOrder()
		for v, err := range stream.Map("items", limit, stream.FromSeq(naturals(items)), fn).All(ctx) {
			consume(v, err)
		}
		check(*count, items, nil)
	}
}

func streamingWithRill(limit int, fn job) workload {
	return func(ctx context.Context, items int) {
		consume, count := inOrder()
		for try := range rill.OrderedMap(rill.FromSeq(naturals(items), nil), limit, func(i int) (int, error) { return fn(ctx, i) }) {
			consume(try.Value, try.Error)
		}
		check(*count, items, nil)
	}
}

func streamingWithConc(limit int, fn job) workload {
	return func(ctx context.Context, items int) {
		consume, count := inOrder()
		s := concstream.New().WithMaxGoroutines(limit)
		for i := range naturals(items) {
			s.Go(func() concstream.Callback {
				v, err := fn(ctx, i)
				return func() { consume(v, err) }
			})
		}
		s.Wait()
		check(*count, items, nil)
	}
}

// contending shares the given number of calls to step among goroutines.
func contending(goroutines, times int, step func()) {
	var all sync.WaitGroup
	for g := range goroutines {
		all.Go(func() {
			for i := g; i < times; i += goroutines {
				step()
			}
		})
	}
	all.Wait()
}

type permits interface {
	Acquire(ctx context.Context, n int64) error
	Release(n int64)
}

func acquiring(newSemaphore func() permits, goroutines int) workload {
	return func(ctx context.Context, times int) {
		s, count := newSemaphore(), 0
		contending(goroutines, times, func() {
			must(s.Acquire(ctx, 1))
			count++
			s.Release(1)
		})
		check(count, times, nil)
	}
}

// sharingWork calls a body that returns 1 through a new group of some library's.
func sharingWork(newGroup func(body) body, fn body, goroutines int) workload {
	return func(ctx context.Context, times int) {
		do := newGroup(fn)
		contending(goroutines, times, func() { v, err := do(ctx); check(v, 1, err) })
	}
}

func withFlight(fn body) body {
	var f tasksync.Flight[string, int]
	return func(ctx context.Context) (int, error) { return f.Do(ctx, "load", "key", fn) }
}

// withDoChan is how x/sync lets a caller leave early, as Flight does.
func withDoChan(fn body) body {
	var g singleflight.Group
	return func(ctx context.Context) (int, error) {
		select {
		case r := <-g.DoChan("key", func() (any, error) { return fn(context.WithoutCancel(ctx)) }):
			return r.Val.(int), r.Err
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func withDo(fn body) body {
	var g singleflight.Group
	return func(ctx context.Context) (int, error) {
		v, err, _ := g.Do("key", func() (any, error) { return fn(ctx) })
		return v.(int), err
	}
}
