package stream

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/internal/sched"
)

// Batch returns a stream that groups the values of input into slices. A batch is passed on when it has
// size values, or maxWait after its first value arrived, or when input ends. If input ends with an error,
// the partial batch is passed on before the error.
//
// A batch is never empty, and the receiver may keep the slice. If a batch is discarded, so is each
// value in it.
//
// To batch by time alone, pass [task.NoLimit] for size. To batch by size alone, pass 0 for maxWait.
// Batch panics if size is 0, or if there is neither a size nor a maxWait.
func Batch[T any](size int, maxWait time.Duration, input *Stream[T]) *Stream[[]T] {
	if size == 0 || size < 0 && maxWait <= 0 {
		panic(fmt.Sprintf("stream: Batch with size %d and maxWait %v", size, maxWait))
	}
	return reading("Batch", input, buffered("stream.Batch", callsite.Caller(), 1, func(t *team, out *buffer[[]T]) error {
		b := &batcher[T]{size: size, maxWait: maxWait, out: out, ctx: t.Context()}
		defer b.flush(anyBatch)
		return input.drive(t.Context(), feeding(out.sink, func(it item[T]) error {
			b.add(it)
			defer b.startClock() // not before, or a slow loop would get batches of one
			return out.awaitRoom(t.Context())
		}))
	}))
}

type batcher[T any] struct {
	size    int
	maxWait time.Duration
	out     *buffer[[]T]
	ctx     context.Context

	mu       sync.Mutex
	values   []T
	parts    parts
	owedTo   *loop // see duties
	receipts []*receipt
	flushed  int // so that a timer which fires late leaves the next batch alone
	timer    *time.Timer
}

const anyBatch = -1

func (b *batcher[T]) add(it item[T]) {
	b.mu.Lock()
	b.values, b.parts, b.owedTo = append(b.values, it.value), with(b.parts, it), cmp.Or(b.owedTo, it.owedTo)
	b.receipts = it.receipt.appendTo(b.receipts)
	full := len(b.values) == b.size
	b.mu.Unlock()
	if full {
		b.flush(anyBatch)
	}
}

func (b *batcher[T]) startClock() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.values) == 1 && b.maxWait > 0 {
		batch := b.flushed
		b.timer = time.AfterFunc(b.maxWait, sched.Locate(b.ctx).Callback(func() { b.flush(batch) }))
	}
}

func (b *batcher[T]) flush(batch int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if batch != anyBatch && batch != b.flushed || len(b.values) == 0 {
		return
	}
	if b.timer != nil {
		b.timer.Stop()
	}
	b.out.push(b.out.newItem(b.values, b.parts).madeFrom(duties{b.owedTo, joinReceipts(b.receipts)}))
	b.values, b.parts, b.owedTo, b.receipts = nil, nil, nil, nil
	b.flushed++
}
