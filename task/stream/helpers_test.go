package stream_test

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/stream"
)

type ints = *stream.Stream[int]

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
	return stream.FromSeq(func(yield func(int) bool) {
		for i := 0; i != n; i++ {
			if read != nil {
				read.Add(1)
			}
			if !yield(i) {
				return
			}
		}
	})
}

func failing(err error) ints { return stream.From(func(yield func(int, error) bool) { yield(0, err) }) }

func upTo(n int) (numbers []int) {
	for i := range n {
		numbers = append(numbers, i)
	}
	return numbers
}

func same(_ context.Context, i int) (int, error) { return i, nil }

// drain is a plain loop, which checks that an error is the last element.
func drain[T any](ctx context.Context, t *testing.T, s *stream.Stream[T]) (items []T, last error) {
	for item, err := range s.All(ctx) {
		require.NoError(t, last, "an element came after the error")
		last = err
		if err == nil {
			items = append(items, item)
		}
	}
	return items, last
}

func loopError[T any](ctx context.Context, s *stream.Stream[T]) (err error) {
	for _, err = range s.All(ctx) { //nolint:revive // only the last element matters
	}
	return err
}

// A stage passes ints on. If it takes them over, it gives those that it does not deliver to discard.
type stage func(in ints, discard func(int)) ints

var stages = map[string]stage{
	"Map": func(in ints, discard func(int)) ints { return stream.Map("map", 3, in, same).OnDiscard(discard) },
	"MapUnordered": func(in ints, discard func(int)) ints {
		return stream.MapUnordered("map", 1, in, same).OnDiscard(discard).ReadAhead(2)
	},
	"MapByKey": func(in ints, discard func(int)) ints {
		return stream.MapByKey("map", 3, in, func(i int) int { return i }, same).OnDiscard(discard)
	},
	"First":     func(in ints, _ func(int)) ints { return stream.First(count(0, nil), in) },
	"Merge":     func(in ints, _ func(int)) ints { return stream.Merge(in, count(0, nil)) },
	"ReadAhead": func(in ints, _ func(int)) ints { return stream.Concat(in).ReadAhead(2) },
	"Generate": func(in ints, discard func(int)) ints {
		return stream.Generate("copy", func(ctx context.Context, yield func(int) error) error {
			return stream.ForEach(ctx, in, func(_ context.Context, i int) error { return yield(i) })
		}).OnDiscard(discard)
	},
	"Batch": func(in ints, discard func(int)) ints {
		return stream.Map("only", 1, stream.Batch(1, 0, in), func(_ context.Context, b []int) (int, error) { return b[0], nil }).OnDiscard(discard)
	},
	"Zip": func(in ints, discard func(int)) ints {
		first := func(_ context.Context, p stream.Pair[int, int]) (int, error) { return p.First, nil }
		return stream.Map("first", 1, stream.Zip(in, count(-1, nil)), first).OnDiscard(discard)
	},
	"FlatMap": func(in ints, _ func(int)) ints {
		return stream.FlatMap("flat", 2, count(1, nil), func(context.Context, int) (ints, error) { return in, nil })
	},
	"Tee": func(in ints, discard func(int)) ints {
		return stream.Generate("tee", func(ctx context.Context, yield func(int) error) error {
			return stream.Tee(ctx, 1, in, func(ctx context.Context, in ints) error {
				return stream.ForEach(ctx, in, func(_ context.Context, i int) error { return yield(i) })
			}, func(context.Context, ints) error { return nil })
		}).OnDiscard(discard)
	},
	"Filter and Concat of Map": func(in ints, discard func(int)) ints {
		return stream.Concat(count(0, nil), stream.Filter(stream.Map("map", 1, in, same), func(int) bool { return true })).OnDiscard(discard)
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
func stalling(n int, unwound func() error) ints {
	return stream.Generate("stalling", func(ctx context.Context, yield func(int) error) (err error) {
		for i := 0; i < n && err == nil; i++ {
			err = yield(i)
		}
		err = task.Sleep(ctx, time.Hour)
		_ = task.Sleep(context.WithoutCancel(ctx), time.Second)
		return cmp.Or(unwound(), err)
	})
}

func anHour(ctx context.Context) error { return task.Sleep(ctx, time.Hour) }

// files counts what is open.
type files struct{ open atomic.Int64 }

type file struct {
	of     *files
	closed atomic.Bool
}

func (fs *files) Open(context.Context, int) (*file, error) {
	fs.open.Add(1)
	return &file{of: fs}, nil
}

func (f *file) Close() {
	if f.closed.Swap(true) {
		panic("closed twice")
	}
	f.of.open.Add(-1)
}
