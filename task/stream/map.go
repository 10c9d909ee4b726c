package stream

import (
	"context"
	"fmt"
	"iter"
)

// Map returns the stream of fn's results on the items of in, in the same order.
// At most limit items have been read and not yet delivered, so at most that many
// calls run at once. They go on whatever the loop's body does. As in task.Map they are
// calls, and may share a goroutine with each other.
//
// When a call fails, the results before it are still delivered, the calls after it
// are cancelled, and the stream ends with every real failure. fn gets each item that
// was read, if need be with a cancelled context, so it can always release one.
//
// Each call has a context of its own, which ends when the loop has finished with its
// result, unless it calls task.Keep.
//
// Waiting for an item is a safe point, gives up the executor's turn, works on fake time,
// and takes nothing if it is cancelled.
//
// Map panics if limit is less than 1.
func Map[A, B any](ctx context.Context, name string, limit int, in iter.Seq2[A, error], fn func(context.Context, A) (B, error), opts ...Option[B]) iter.Seq2[B, error] {
	return mapping(ctx, "Map", name, mapSpec[A, B]{limit: limit, ordered: true, in: in, fn: fn}, opts)
}

// MapUnordered is Map, but yields each result as soon as it is ready. A failure
// cancels all the other calls.
func MapUnordered[A, B any](ctx context.Context, name string, limit int, in iter.Seq2[A, error], fn func(context.Context, A) (B, error), opts ...Option[B]) iter.Seq2[B, error] {
	return mapping(ctx, "MapUnordered", name, mapSpec[A, B]{limit: limit, in: in, fn: fn}, opts)
}

type mapSpec[A, B any] struct {
	limit   int
	ordered bool
	in      iter.Seq2[A, error]
	fn      func(context.Context, A) (B, error)
}

func mapping[A, B any](ctx context.Context, call, name string, spec mapSpec[A, B], opts []Option[B]) iter.Seq2[B, error] {
	if spec.limit < 1 {
		panic(fmt.Sprintf("stream: %s for %q with limit %d", call, name, spec.limit))
	}
	if spec.in == nil || spec.fn == nil {
		panic(fmt.Sprintf("stream: %s for %q with a nil stream or function", call, name))
	}
	return stage(produce(ctx, name, spec.limit, opts, spec.run), spec.in)
}
