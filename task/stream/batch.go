package stream

import (
	"context"
	"fmt"
	"iter"
	"sync"
	"time"
)

// Batch returns the items of in, in slices. A slice is yielded when it has size items,
// or maxWait after its first arrived, or when in ends, even with an error. It is never
// empty, and the loop may keep it.
//
// Waiting for a slice is a safe point, gives up the executor's turn, works on fake time,
// and takes nothing if it is cancelled.
//
// A size of task.NoLimit means by time alone, and a maxWait of 0 by size alone.
// Batch panics if size is 0, or if there is neither.
func Batch[T any](ctx context.Context, size int, maxWait time.Duration, in iter.Seq2[T, error], opts ...Option[[]T]) iter.Seq2[[]T, error] {
	if size == 0 || size < 0 && maxWait <= 0 {
		panic(fmt.Sprintf("stream: Batch with size %d and maxWait %v", size, maxWait))
	}
	return stage(produce(ctx, "stream.Batch", 1, opts, func(ctx context.Context, out *producer[[]T]) error {
		b := &batcher[T]{size: size, maxWait: maxWait, out: &out.buffer}
		defer func() { b.flush(b.current()) }()
		site, stop := out.watch(ctx)
		defer stop()
		return pull(ctx, in, func(item T) error {
			b.add(item)
			return out.awaitRoom(site, nil)
		})
	}), in)
}

type batcher[T any] struct {
	size    int
	maxWait time.Duration
	out     *buffer[[]T]

	mu      sync.Mutex
	items   []T
	flushed int // so that a timer which fires late leaves the next batch alone
	timer   *time.Timer
}

func (b *batcher[T]) current() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.flushed
}

func (b *batcher[T]) add(item T) {
	b.mu.Lock()
	b.items = append(b.items, item)
	batch, full := b.flushed, len(b.items) == b.size
	if len(b.items) == 1 && b.maxWait > 0 && !full {
		b.timer = time.AfterFunc(b.maxWait, func() { b.flush(batch) })
	}
	b.mu.Unlock()
	if full {
		b.flush(batch)
	}
}

func (b *batcher[T]) flush(batch int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if batch != b.flushed || len(b.items) == 0 {
		return
	}
	if b.timer != nil {
		b.timer.Stop()
	}
	b.out.push(b.items, nil)
	b.items = nil
	b.flushed++
}
