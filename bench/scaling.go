package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cotask/cotask/task"
)

// A scalable is a workload of any size.
type scalable struct {
	name string
	size int
	at   func(n int) workload
}

func scalables() []scalable {
	fan := func(with fanOut, limit int) func(int) workload {
		return func(n int) workload { return fanning(with, n, limit, trivial) }
	}
	errFailed := errors.New("failed")
	failing := func() *task.Task[int] {
		return task.New("child", func(context.Context) (int, error) { return 0, errFailed })
	}
	return []scalable{
		{"`All`", 10_000, fan(withAll, none)},
		{"`AllTry`", 10_000, combining(plain, func(ctx context.Context, tasks ...*task.Task[int]) (int, error) {
			return task.AllTry(ctx, tasks...)[len(tasks)-1].Get()
		})},
		{"`Map`, limit 2", 10_000, fan(withMap, 2)},
		{"`Race`", 10_000, combining(plain, task.Race)},
		{"`Any`, the last succeeds", 10_000, combining(failing, task.Any)},
		{"`Hedge`, the last succeeds", 10_000, combining(failing, func(ctx context.Context, tasks ...*task.Task[int]) (int, error) {
			return task.Hedge(ctx, time.Hour, tasks...)
		})},
		{"`Quorum` of half", 10_000, combining(plain, func(ctx context.Context, tasks ...*task.Task[int]) (int, error) {
			values, err := task.Quorum(ctx, len(tasks)/2, tasks...)
			return sum(values) / (len(tasks) / 2), err
		})},
		{"`Scoped`", 10_000, fan(withScoped, none)},
		{"`Scoped`, limit 2", 10_000, fan(withScoped, 2)},
		{"for reference: errgroup", 10_000, fan(withErrgroup, none)},
		{"for reference: plain recursion", 5000, recursing},
		{"depth of `Await`", 5000, nesting(func(ctx context.Context, t *task.Task[int]) (int, error) { return t.Await(ctx) })},
		{"depth of `Timeout`", 1000, nesting(func(ctx context.Context, t *task.Task[int]) (int, error) { return t.Timeout(time.Hour).Await(ctx) })},
		{"depth of `All`", 1000, nesting(func(ctx context.Context, t *task.Task[int]) (int, error) {
			values, err := task.All(ctx, t, plain())
			return sum(values) - 1, err
		})},
		{"depth of `Scoped`", 1000, nesting(func(ctx context.Context, t *task.Task[int]) (v int, err error) {
			err = task.Scoped(ctx, func(ctx context.Context, s *task.Scope) (err error) { v, err = t.Start(s).Await(ctx); return err })
			return v, err
		})},
	}
}

// combining gives n tasks to a combinator whose result is 1. The last task succeeds.
func combining(newTask func() *task.Task[int], combine func(context.Context, ...*task.Task[int]) (int, error)) func(int) workload {
	return func(n int) workload {
		return repeat(func(ctx context.Context) {
			tasks := make([]*task.Task[int], n)
			for i := range n - 1 {
				tasks[i] = newTask()
			}
			tasks[n-1] = plain()
			v, err := combine(ctx, tasks...)
			check(v, 1, err)
		})
	}
}

func nesting(await func(context.Context, *task.Task[int]) (int, error)) func(int) workload {
	var level func(below int) *task.Task[int]
	level = func(below int) *task.Task[int] {
		return task.New("level", func(ctx context.Context) (int, error) {
			if below == 0 {
				return 0, nil
			}
			v, err := await(ctx, level(below-1))
			return v + 1, err
		})
	}
	return func(n int) workload {
		return onNewStack(func(ctx context.Context) {
			v, err := level(n).Await(ctx)
			check(v, n, err)
		})
	}
}

// onNewStack makes every size pay for growing a stack, and not only the first to run.
func onNewStack(once func(context.Context)) workload {
	return repeat(func(ctx context.Context) {
		var wg sync.WaitGroup
		wg.Go(func() { once(ctx) })
		wg.Wait()
	})
}

// recursing is plain Go with as much on the heap and stack as a level of Await.
// It shows what the caches and the collector add to work that is linear.
func recursing(n int) workload {
	type node struct {
		parent *node
		_      [9]uintptr
	}
	var level func(parent *node, below int) *node
	level = func(parent *node, below int) *node {
		var frame [48]*node
		frame[below%len(frame)] = parent
		if below == 0 {
			return parent
		}
		return cmp.Or(level(&node{parent: parent}, below-1), frame[0])
	}
	return onNewStack(func(context.Context) {
		depth := 0
		for leaf := level(nil, n); leaf != nil; leaf = leaf.parent {
			depth++
		}
		check(depth, n, nil)
	})
}

func printScaling(ctx context.Context) {
	fmt.Println("| workload | n | time | at 10 n | ratio |")
	fmt.Println("|---|--:|--:|--:|--:|")
	for _, s := range scalables() {
		medians := compare(ctx, wallClock, min(*rounds, 5), s.at(s.size), s.at(10*s.size))
		fmt.Printf("| %s | %d | %s | %s | %.1f× |\n", s.name, s.size, duration(medians[0].ns), duration(medians[1].ns), medians[1].ratio)
	}
}
