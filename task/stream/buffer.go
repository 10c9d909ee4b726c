package stream

import (
	"context"
	"slices"
	"sync"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/always"
	"github.com/cotask/cotask/internal/waitlist"
	"github.com/cotask/cotask/promise"
)

// A buffer carries the items of one loop from its producers. A producer can claim a
// place in the order before it has the value.
type buffer[T any] struct {
	window   int  // how many items may be pending before producers wait
	lockstep bool // an item is pending until the loop asks for the next

	mu        sync.Mutex
	slots     fifo[slot[T]]
	taken     int // the number of the first of slots
	pending   int // items begun and not yet delivered
	finished  bool
	consumer  waitlist.Cond
	producers waitlist.Cond
}

type slot[T any] struct {
	value  T
	filled bool
}

// watch returns the site of ctx, at which waits on b end when ctx does, until stop
// is called.
func (b *buffer[T]) watch(ctx context.Context) (site *promise.Site, stop func() bool) {
	return new(promise.Locate(ctx)), context.AfterFunc(ctx, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.consumer.WakeAll()
		b.producers.WakeAll()
	})
}

// claim returns the number of the next place in the order. b.mu is held.
func (b *buffer[T]) claim() int {
	b.slots.push(slot[T]{})
	return b.taken + b.slots.len - 1
}

// fill puts a value in a place that was claimed. b.mu is held.
func (b *buffer[T]) fill(number int, value T) {
	*b.slots.at(number - b.taken) = slot[T]{value, true}
	if number == b.taken {
		b.consumer.WakeFront()
	}
}

// push adds a value. It never refuses one, so that it is delivered or discarded.
func (b *buffer[T]) push(value T) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pending++
	b.fill(b.claim(), value)
}

// awaitRoom waits until the window has room, and until also returns true unless it is
// nil. Producers call it before they make an item, so none is left holding one.
func (b *buffer[T]) awaitRoom(site *promise.Site, also func() bool) error {
	err := promise.SafePoint(site.Context(), OpOffer)
	b.mu.Lock()
	defer b.mu.Unlock()
	waited := false
	for err == nil && (b.pending >= b.window || also != nil && !also()) {
		waited, err = true, b.producers.Await(site, OpOffer, &b.mu)
	}
	if b.pending < b.window {
		b.producers.WakeFront() // there may be room for several
	}
	if err == nil && waited {
		return cancel.Err(site.Context())
	}
	return err
}

// next returns the next value, or false at the end or at a place that was never filled.
func (b *buffer[T]) next(site *promise.Site) (value T, ok bool, err error) {
	err = promise.SafePoint(site.Context(), OpNext)
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil && b.lockstep && b.taken > 0 {
		b.delivered()
	}
	for ; err == nil; err = b.consumer.Await(site, OpNext, &b.mu) {
		if b.slots.len > 0 && b.slots.at(0).filled {
			if b.taken++; !b.lockstep {
				b.delivered()
			}
			return b.slots.pop().value, true, nil
		}
		if b.finished {
			break
		}
	}
	return value, false, err
}

func (b *buffer[T]) delivered() {
	b.pending--
	b.producers.WakeFront()
}

func (b *buffer[T]) finish() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.finished = true
	b.consumer.WakeFront()
}

// discard gives fn the values that are left, once the producers have stopped.
func (b *buffer[T]) discard(fn func(T)) {
	always.Each(b.slots.len, func(int) {
		if s := b.slots.pop(); s.filled && fn != nil {
			fn(s.value)
		}
	})
}

// A fifo is a queue on a ring, which allocates only to grow.
type fifo[T any] struct {
	ring      []T // its length is zero or a power of two
	head, len int
}

func (f *fifo[T]) at(i int) *T { return &f.ring[(f.head+i)&(len(f.ring)-1)] }

func (f *fifo[T]) push(v T) {
	if f.len == len(f.ring) {
		f.ring = slices.Concat(f.ring[f.head:], f.ring[:f.head], make([]T, max(f.len, 1)))
		f.head = 0
	}
	f.len++
	*f.at(f.len - 1) = v
}

func (f *fifo[T]) pop() (v T) {
	v, *f.at(0) = *f.at(0), v
	f.head, f.len = (f.head+1)&(len(f.ring)-1), f.len-1
	return v
}
