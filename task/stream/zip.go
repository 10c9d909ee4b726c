package stream

import (
	"context"

	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/internal/sched"
)

// A Pair has one value from each of the two streams of a [Zip].
type Pair[A, B any] struct {
	First  A // the value from the first stream
	Second B // the value from the second stream
}

// Zip returns a stream that pairs the first value of a with the first value of b, the second with
// the second, and so on. It reads a and b concurrently.
//
// The result ends when either stream ends. A value that is left without a partner is discarded.
// That is not a failure, even under [Stream.Until].
func Zip[A, B any](a *Stream[A], b *Stream[B]) *Stream[Pair[A, B]] {
	claim("Zip", a)
	claim("Zip", b)
	s := buffered("stream.Zip", callsite.Caller(), 1, func(t *team, out *buffer[Pair[A, B]]) error {
		z := &zipper[A, B]{out: out}
		t.cleanups = append(t.cleanups, z.first.discard, z.second.discard)
		readHalf(t, z, a, &z.first)
		readHalf(t, z, b, &z.second)
		return nil
	})
	s.drop = func(t *team, out sink[Pair[A, B]]) {
		defer b.abandon(t, feeding[B](out, nil))
		a.abandon(t, feeding[A](out, nil))
	}
	return s
}

// A zipper is the pair that is being made. out.mu guards it.
type zipper[A, B any] struct {
	out    *buffer[Pair[A, B]]
	first  half[A]
	second half[B]
	early  sched.WaitList[struct{}] // the reader whose half waits for the other
}

type half[T any] struct{ slot[T] }

func (h *half[T]) discard(t *team) {
	if h.filled {
		h.item.discard(t)
	}
}

func readHalf[T, A, B any](t *team, z *zipper[A, B], in *Stream[T], h *half[T]) {
	t.spawnItem(t.Context(), "stream.Zip", func(ctx context.Context) error {
		return in.drive(ctx, feeding(z.out.sink, func(it item[T]) error {
			if err := z.pair(ctx, func() { h.slot = slot[T]{it, true} }); err != nil {
				return err
			}
			return z.out.awaitRoom(ctx)
		}))
	}, func(error) { t.Cancel(stageEnded) })
}

// pair calls fill, which fills one half, and returns once the pair is complete.
func (z *zipper[A, B]) pair(ctx context.Context, fill func()) error {
	site, leave, err := enter(ctx, OpOffer)
	defer leave()
	z.out.mu.Lock()
	defer z.out.mu.Unlock()
	fill()
	if !z.first.filled || !z.second.filled {
		if err == nil {
			err = z.out.await(&z.early, site, OpOffer)
		}
		return err
	}
	first, second := z.first.item, z.second.item
	z.first, z.second = half[A]{}, half[B]{}
	z.out.pending++
	paired := z.out.newItem(Pair[A, B]{first.value, second.value}, with(with(nil, first), second))
	z.out.fill(z.out.claim(), paired.madeFrom(first.duties).madeFrom(second.duties))
	z.early.WakeOne()
	return err
}
