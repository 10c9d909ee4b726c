package stream

import (
	"context"
	"sync"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/container"
	"github.com/cotask/cotask/internal/failure/unwind"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// A buffer carries items from a stage's producers to its one consumer. A producer can claim
// a slot in the order before it has the value.
type buffer[T any] struct {
	sink[T]      // the stage's, for the producers to make items with
	window  int  // how many items may be pending before producers wait
	inStep  bool // an item is pending until the consumer has finished with it

	mu        sync.Mutex
	slots     container.Queue[slot[T]]
	first     int // the number of the first of slots
	pending   int // items that have been begun and not taken
	finished  bool
	consumer  sched.WaitList[struct{}]
	producers sched.WaitList[struct{}]
}

type slot[T any] struct {
	item[T]
	filled bool
}

func newBuffer[T any](out sink[T], window int) *buffer[T] {
	window = plus(window, out.readAhead)
	return &buffer[T]{sink: out, window: max(window, 1), inStep: window == 0}
}

// buffered returns a stream whose items come from a task, which calls produce with a team of
// its own, and may run ahead by window. Hooks see source as the source of that task.
func buffered[T any](name string, source uintptr, window int, produce func(*team, *buffer[T]) error) *Stream[T] {
	return &Stream[T]{name: name, buffered: true, flow: func(t *team, out sink[T]) error {
		b := newBuffer(out, window)
		t.cleanups = append(t.cleanups, b.discardAll)
		t.spawn(name, source, func(ctx context.Context) error {
			return lead(ctx, func(t *team) error {
				if !t.guard(func() error { return produce(t, b) }) {
					t.Cancel(stageEnded)
				}
				return nil
			})
		}, func(error) { b.finish() })
		return b.drain(t.Context(), out.send)
	}}
}

// claim returns the number of the next slot in the order. b.mu is held.
func (b *buffer[T]) claim() int {
	b.slots.Push(slot[T]{})
	return b.first + b.slots.Len() - 1
}

// fill puts an item in a slot that was claimed. b.mu is held.
func (b *buffer[T]) fill(number int, it item[T]) {
	*b.slots.At(number - b.first) = slot[T]{it, true}
	if number == b.first {
		b.consumer.WakeOne()
	}
}

// push adds an item, whether or not there is room, unless b is finished.
func (b *buffer[T]) push(it item[T]) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.finished {
		b.pending++
		b.fill(b.claim(), it)
	}
	return !b.finished
}

// awaitRoom waits until the window has room, or b is finished. Producers call it before they make
// an item, so none is left holding one.
//
// All that wait are let go together, to make one item each, so none can starve another.
func (b *buffer[T]) awaitRoom(ctx context.Context) error {
	site, leave, err := enter(ctx, OpOffer)
	defer leave()
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil && !b.finished && b.pending >= b.window {
		err = b.await(&b.producers, site, OpOffer)
	}
	return err
}

// enter is the safe point before a wait. A hook can give the wait another context, but the
// stream must still be able to stop.
func enter(ctx context.Context, op promise.Op) (_ sched.Site, leave func(), _ error) {
	at, err := promise.AwaitTransform(ctx, op)
	if err != nil || at.Context() == ctx {
		return sched.Site(at), func() {}, err
	}
	either, release := cancel.Merge(at.Context(), cancel.FromContext(ctx))
	return sched.Locate(either), release, cancel.Err(either)
}

// await parks on one of b's lists. b.mu is held, except meanwhile. The wait is for another goroutine of
// the same stream. If the stream is part of a scope's member, that must still be able to lend its slot.
func (b *buffer[T]) await(list *sched.WaitList[struct{}], site sched.Site, op promise.Op) error {
	defer b.mu.Lock()
	_, err := list.Wait(&b.mu, sched.Wait[struct{}]{Site: site, Op: string(op), Idle: true})
	return err
}

// drain sends on the items, until there are no more or it comes to the slot of a call that failed.
func (b *buffer[T]) drain(ctx context.Context, send func(item[T]) error) error {
	for {
		next, err := b.next(ctx)
		if !next.filled {
			return err
		}
		if err := send(next.item); err != nil {
			return err
		}
	}
}

func (b *buffer[T]) next(ctx context.Context) (slot[T], error) {
	site, leave, err := enter(ctx, OpNext)
	defer leave()
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil && b.inStep && b.first > 0 {
		b.makeRoom()
	}
	for ; err == nil; err = b.await(&b.consumer, site, OpNext) {
		if b.slots.Len() > 0 && b.slots.At(0).filled {
			b.first++
			if !b.inStep {
				b.makeRoom()
			}
			return b.slots.Pop(), nil
		}
		if b.finished {
			break
		}
	}
	return slot[T]{}, err
}

func (b *buffer[T]) makeRoom() {
	b.pending--
	if b.pending < b.window {
		b.producers.WakeAll()
	}
}

// finish says that b takes no more items.
func (b *buffer[T]) finish() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.finished = true
	b.consumer.WakeAll()
	b.producers.WakeAll()
}

// discardAll is for the consumer, once it wants no more.
func (b *buffer[T]) discardAll(t *team) {
	b.finish()
	unwind.AlwaysEach(b.slots.Len(), func(int) {
		if left := b.slots.Pop(); left.filled {
			left.withReceipts(b.onDone).discard(t)
		}
	})
}

// pass is a send that puts items in b, for a producer under ctx.
func (b *buffer[T]) pass(ctx context.Context) func(item[T]) error {
	return func(it item[T]) error {
		b.push(it)
		return b.awaitRoom(ctx)
	}
}

// readingAhead gives a flow that has no buffer the one that its sink asks for.
func readingAhead[T any](plain flow[T], source uintptr) flow[T] {
	return buffered("stream.ReadAhead", source, 0, func(t *team, b *buffer[T]) error { return plain(t, b.through(b.pass(t.Context()))) }).flow
}
