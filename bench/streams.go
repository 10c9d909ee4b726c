package main

import (
	"context"
	"fmt"
	"iter"

	"github.com/destel/rill"
	concstream "github.com/sourcegraph/conc/stream"

	"github.com/cotask/cotask/task/stream"
)

func streamRows() []row {
	var rows []row
	for _, limit := range []int{4, 16, 256} {
		rows = append(rows, mappingRow("a client call", limit, client, 0.8))
	}
	return append(rows,
		mappingRow("computes for 15 µs", 8, computing(0), 0.95),
		mappingRow("trivial", 4, trivial(0), 0),
		mappingRow("trivial", 256, trivial(0), 0))
}

func waitingStreamRows() []row {
	return []row{
		mappingRow("computes for 15 µs", 2, computing(0), 0.95),
		mappingRow("computes for 15 µs", 64, computing(0), 0.95),
		mappingRow("sleeps 1 ms", 4, sleeping(0), 0.95),
		mappingRow("sleeps 1 ms", 64, sleeping(0), 0.95),
	}
}

func mappingRow(how string, limit int, fn job, floor float64) row {
	return row{fmt.Sprintf("%s, limit %d", how, limit), streaming(limit, fn), []peer{
		{"rill", streamingWithRill(limit, fn), floor},
		{"conc `stream`", streamingWithConc(limit, fn), floor},
	}}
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
