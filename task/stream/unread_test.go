package stream_test

import (
	"context"
	"errors"
	"iter"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task/stream"
)

func TestAPipeThatIsNeverReadIsClosedAllTheSame(t *testing.T) {
	type ints = iter.Seq2[int, error]
	same := func(_ context.Context, i int) (int, error) { return i, nil }
	broken := func(yield func(int, error) bool) { yield(0, errors.New("broken")) }
	for name, read := range map[string]func(over context.Context, in ints) error{
		"Collect": func(over context.Context, in ints) error { return firstError(stream.Collect(over, in)) },
		"Map":     func(over context.Context, in ints) error { return loopError(stream.Map(over, "m", 2, in, same)) },
		"Batch":   func(over context.Context, in ints) error { return loopError(stream.Batch(over, 2, 0, in)) },
		"Merge":   func(over context.Context, in ints) error { return loopError(stream.Merge(over, []ints{in})) },
		"Concat":  func(_ context.Context, in ints) error { return loopError(stream.Concat(broken, in)) },
		"a chain": func(over context.Context, in ints) error {
			kept := stream.Filter(in, func(int) bool { return true })
			return firstError(stream.Collect(over, stream.Batch(over, 2, 0, stream.MapUnordered(over, "m", 2, kept, same))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
				var discarded []int
				w, in := stream.Pipe(ctx, 2, stream.OnDiscard(func(i int) { discarded = append(discarded, i) }))
				require.NoError(t, w.Send(ctx, 7))
				over, stop := context.WithCancel(ctx)
				stop()

				require.Error(t, read(over, in))
				assert.Equal(t, []int{7}, discarded)
				assert.ErrorIs(t, w.Send(ctx, 8), stream.ErrClosed)
				assert.ErrorIs(t, loopError(in), stream.ErrClosed)
			})
		})
	}
}

func TestAForeignIteratorThatIsNeverReadIsNeverStarted(t *testing.T) {
	over, stop := context.WithCancel(t.Context())
	stop()
	_, err := stream.Collect(over, stream.Batch(over, 2, 0, func(func(int, error) bool) { t.Error("started") }))
	assert.ErrorIs(t, err, context.Canceled)
}

func firstError[T any](_ T, err error) error { return err }

func loopError[T any](in iter.Seq2[T, error]) (err error) {
	for _, err = range in {
		if err != nil {
			break
		}
	}
	return err
}
