package stream_test

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/stream"
)

type ints = iter.Seq2[int, error]

var (
	errBoom  = errors.New("boom")
	errOther = errors.New("other")
	errCause = errors.New("the cause")
)

func everywhere(t *testing.T, fn func(t *testing.T, ctx context.Context)) {
	t.Helper()
	testkit.OnEachExecutor(t, func(t *testing.T, ctx context.Context, e executor.Executor) {
		_, err := task.NewVoid("test", func(ctx context.Context) error { fn(t, ctx); return nil }).On(e).Await(ctx)
		require.NoError(t, err)
	})
}

// count is the stream of 0 to n-1, or endless if n is negative. It counts what is read.
func count(n int, read *atomic.Int64) ints {
	return func(yield func(int, error) bool) {
		for i := 0; i != n; i++ {
			if read != nil {
				read.Add(1)
			}
			if !yield(i, nil) {
				return
			}
		}
	}
}

func upTo(n int) (numbers []int) {
	for i := range count(n, nil) { //nolint:errcheck // only the items matter here
		numbers = append(numbers, i)
	}
	return numbers
}

func same(_ context.Context, i int) (int, error) { return i, nil }

// drain is a plain loop, which checks that an error is the last element.
func drain[T any](t *testing.T, s iter.Seq2[T, error]) (items []T, last error) {
	for item, err := range s {
		require.NoError(t, last, "an element came after the error")
		if last = err; err == nil {
			items = append(items, item)
		}
	}
	return items, last
}

// A stage passes ints on, and gives those that it does not deliver to discard.
type stage func(ctx context.Context, in ints, discard func(int)) ints

var stages = map[string]stage{
	"Map": func(ctx context.Context, in ints, discard func(int)) ints {
		return stream.Map(ctx, "map", 3, in, same, stream.OnDiscard(discard))
	},
	"MapUnordered": func(ctx context.Context, in ints, discard func(int)) ints {
		return stream.MapUnordered(ctx, "map", 1, in, same, stream.OnDiscard(discard), stream.ReadAhead[int](2))
	},
	"Merge": func(ctx context.Context, in ints, discard func(int)) ints {
		return stream.Merge(ctx, []ints{in, count(0, nil)}, stream.OnDiscard(discard))
	},
	"Generate": func(ctx context.Context, in ints, discard func(int)) ints {
		return stream.Generate(ctx, "copy", func(_ context.Context, yield func(int) error) error {
			for i, err := range in {
				if err != nil {
					return err
				}
				if err := yield(i); err != nil {
					return err
				}
			}
			return nil
		}, stream.OnDiscard(discard))
	},
	"Batch": func(ctx context.Context, in ints, discard func(int)) ints {
		return func(yield func(int, error) bool) {
			for batch, err := range stream.Batch(ctx, 1, 0, in, stream.OnDiscard(func(b []int) { discard(b[0]) })) {
				if !yield(append(batch, 0)[0], err) {
					return
				}
			}
		}
	},
	"Filter and Concat of Map": func(ctx context.Context, in ints, discard func(int)) ints {
		return stream.Concat(count(0, nil), stream.Filter(stream.Map(ctx, "map", 1, in, same, stream.OnDiscard(discard)), func(int) bool { return true }))
	},
}

func forEveryStage(t *testing.T, test func(t *testing.T, ctx context.Context, s stage)) {
	for name, s := range stages {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, ctx context.Context) { test(t, ctx, s) })
		})
	}
}

func ignore(int) {}

// stalling yields 0 to n-1 and waits to be cancelled. Then it takes a second to unwind.
func stalling(ctx context.Context, n int, unwound func() error) ints {
	return stream.Generate(ctx, "stalling", func(ctx context.Context, yield func(int) error) (err error) {
		for i := 0; i < n && err == nil; i++ {
			err = yield(i)
		}
		err = task.Sleep(ctx, time.Hour)
		_ = task.Sleep(context.WithoutCancel(ctx), time.Second)
		return cmp.Or(unwound(), err)
	})
}

func anHour(ctx context.Context) error { return task.Sleep(ctx, time.Hour) }
