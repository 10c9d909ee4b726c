package stream

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/task"
)

// Generate returns the stream of what body yields; folly calls it an AsyncGenerator.
// body runs as a task, and only while the loop waits for it: yield returns when the
// loop asks for the next item. With ReadAhead(n), it runs up to n items ahead.
//
// yield may be called from any goroutine, until body returns. It always takes the
// value, which is delivered or discarded. When it returns an error, body should stop.
//
// Both yield and the loop's wait for an item are safe points, give up the executor's turn,
// and work on fake time. The loop takes nothing if it is cancelled.
func Generate[T any](ctx context.Context, name string, body func(ctx context.Context, yield func(T) error) error, opts ...Option[T]) iter.Seq2[T, error] {
	if body == nil {
		panic(fmt.Sprintf("stream: Generate for %q with a nil body", name))
	}
	return produce(ctx, name, 0, opts, func(ctx context.Context, out *producer[T]) error {
		site, stop := out.watch(ctx)
		defer stop()
		return reading(ctx, func(d *downstream) error {
			return body(d.inBody(ctx), func(value T) error {
				out.push(value, nil)
				return out.awaitRoom(site, nil)
			})
		})
	})
}

// FromSlice returns the stream of the elements of items.
func FromSlice[T any](ctx context.Context, items []T) iter.Seq2[T, error] {
	return FromSeq(ctx, slices.Values(items))
}

// FromSeq returns the stream of the elements of seq, with a safe point before each.
// It cannot interrupt seq while that blocks.
func FromSeq[T any](ctx context.Context, seq iter.Seq[T]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		ctx, release := linked(ctx)
		defer release()
		err := safePoint(ctx, OpNext)
		if err == nil {
			for item := range seq {
				if !yield(item, nil) {
					return
				}
				if err = safePoint(ctx, OpNext); err != nil {
					break
				}
			}
		}
		fail(yield, cmp.Or(err, cancel.Err(ctx))) // seq may have ended because of ctx
	}
}

// FromChan returns the stream of what is received from ch until it is closed.
//
// Waiting for an item is a safe point, gives up the executor's turn, works on fake time,
// and takes nothing if it is cancelled.
func FromChan[T any](ctx context.Context, ch <-chan T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		ctx, release := linked(ctx)
		defer release()
		for {
			item, ok, err := task.Recv(ctx, ch)
			if !ok {
				fail(yield, cmp.Or(err, cancel.Err(ctx))) // the sender may have closed it because of ctx
				return
			}
			if !yield(item, nil) {
				return
			}
		}
	}
}
