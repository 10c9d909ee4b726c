package main

import (
	"context"
	"fmt"
	"runtime"
	"sync"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/cotask/cotask/task/tasksync"
)

func toolboxRows() []row {
	ours := func() permits { return tasksync.NewSemaphore(1) }
	theirs := func() permits { return semaphore.NewWeighted(1) }
	return []row{
		{"`Semaphore`, uncontended", acquiring(ours, 1), []peer{{"x/sync", acquiring(theirs, 1), 0}}},
		{"`Semaphore`, 16 goroutines", acquiring(ours, 16), []peer{{"x/sync", acquiring(theirs, 16), 0}}},
		{"`Mutex`, uncontended", acquiring(newMutex, 1), []peer{{"a channel", acquiring(newChannelLock, 1), 0}}},
		{"`Mutex`, 16 goroutines", acquiring(newMutex, 16), []peer{{"a channel", acquiring(newChannelLock, 16), 0.8}}},
		queueRow(0), queueRow(64),
		flightRow("uncontended", one, 1),
		flightRow("16 goroutines on one key", one, 16),
		flightRow("uncontended, a run that blocks", blockingBriefly, 1),
		flightRow("16 goroutines, a run that blocks", blockingBriefly, 16),
	}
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

type mutex struct{ tasksync.Mutex }

func newMutex() permits                                     { return new(mutex) }
func (m *mutex) Acquire(ctx context.Context, _ int64) error { return m.Lock(ctx) }
func (m *mutex) Release(int64)                              { m.Unlock() }

// A channelLock is how plain Go gets a lock that can be cancelled.
type channelLock chan struct{}

func newChannelLock() permits       { return make(channelLock, 1) }
func (l channelLock) Release(int64) { <-l }

func (l channelLock) Acquire(ctx context.Context, _ int64) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// queueRow has one goroutine send to another, where both can be cancelled.
func queueRow(capacity int) row {
	passing := func(newEnds func(context.Context) (put func(int) error, get func() (int, error))) workload {
		return func(ctx context.Context, times int) {
			put, get := newEnds(ctx)
			go func() {
				for i := range times {
					must(put(i))
				}
			}()
			for i := range times {
				v, err := get()
				check(v, i, err)
			}
		}
	}
	return row{fmt.Sprintf("`Queue` of capacity %d", capacity), passing(func(ctx context.Context) (func(int) error, func() (int, error)) {
		q := tasksync.NewQueue[int](capacity)
		return func(i int) error { return q.Put(ctx, i) }, func() (int, error) { return q.Get(ctx) }
	}), []peer{{"a channel", passing(func(ctx context.Context) (func(int) error, func() (int, error)) {
		ch := make(chan int, capacity)
		return func(i int) error {
				select {
				case ch <- i:
					return nil
				case <-ctx.Done():
					return ctx.Err()
				}
			}, func() (int, error) {
				select {
				case i := <-ch:
					return i, nil
				case <-ctx.Done():
					return 0, ctx.Err()
				}
			}
	}), 0}}}
}
