package stream

import (
	"context"
	"iter"

	"github.com/cotask/cotask/internal/sched"
)

// Merge returns the items of all the streams as they come. Each is read on a goroutine
// of its own, and keeps its order. The first failure cancels the others.
//
// Waiting for an item is a safe point, gives up the executor's turn, works on fake time,
// and takes nothing if it is cancelled.
func Merge[T any](ctx context.Context, streams []iter.Seq2[T, error], opts ...Option[T]) iter.Seq2[T, error] {
	return stage(produce(ctx, "stream.Merge", max(len(streams), 1), opts, func(ctx context.Context, out *producer[T]) error {
		shared, cancelAll := cancellable(sched.Locate(ctx))
		site, stop := out.watch(shared.Context())
		defer stop()
		t := newTeam(shared)
		for _, in := range streams {
			t.help(shared, func(ctx context.Context) error {
				return pull(ctx, in, func(item T) error {
					out.push(item, nil)
					return out.awaitRoom(site, nil)
				})
			}, func(ok bool) {
				if !ok {
					cancelAll()
				}
			})
		}
		t.join()
		return t.result()
	}), streams...)
}

// Concat returns the items of each stream in turn. An error ends it there.
func Concat[T any](streams ...iter.Seq2[T, error]) iter.Seq2[T, error] {
	return stage(func(yield func(T, error) bool) {
		for _, in := range streams {
			for item, err := range in {
				if !yield(item, err) || err != nil {
					return
				}
			}
		}
	}, streams...)
}

// Filter returns the items of in for which keep returns true, and its error.
// keep should release an item that it drops.
func Filter[T any](in iter.Seq2[T, error], keep func(T) bool) iter.Seq2[T, error] {
	return stage(func(yield func(T, error) bool) {
		for item, err := range in {
			if err == nil && !keep(item) {
				continue
			}
			if !yield(item, err) || err != nil {
				return
			}
		}
	}, in)
}

// ForEach calls fn on each item of in, in turn, until one fails. It returns that
// error and any of the stream's, including those that come up while it unwinds.
// It waits as in does, with a safe point after each item. Cancelling ctx cancels the stream.
func ForEach[T any](ctx context.Context, in iter.Seq2[T, error], fn func(context.Context, T) error) error {
	if err := safePoint(ctx, OpNext); err != nil {
		closeAll(in)
		return err
	}
	return pull(ctx, in, func(item T) error {
		if err := fn(ctx, item); err != nil {
			return err
		}
		return safePoint(ctx, OpNext)
	})
}

// Collect returns the items of in. With an error, it returns those that came before
// it, so that none is lost. It waits, and is cancelled, as ForEach is.
func Collect[T any](ctx context.Context, in iter.Seq2[T, error]) ([]T, error) {
	var items []T
	err := ForEach(ctx, in, func(_ context.Context, item T) error {
		items = append(items, item)
		return nil
	})
	return items, err
}
