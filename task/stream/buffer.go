package stream

import (
	"context"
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
	idle      waitlist.Cond // a Map's workers
}

type slot[T any] struct {
	value  T
	filled bool
	call   *promise.Region // the context that made the value; nil unless it has one to itself
}

// delivered ends the value's context, unless it is kept.
func (s *slot[T]) delivered() {
	if s.call != nil {
		s.call.Close()
	}
}

// abandon ends the context of a call whose value will never be delivered.
func abandon(call *promise.Region) {
	if call != nil {
		call.Signal().Cancel(errStageFailed)
		call.Release()
	}
}

// watch returns the site of ctx, at which waits on b end when ctx does, until stop
// is called.
func (b *buffer[T]) watch(ctx context.Context) (site *promise.Site, stop func() bool) {
	return new(promise.Locate(ctx)), promise.AfterFunc(ctx, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.consumer.WakeAll()
		b.producers.WakeAll()
		b.idle.WakeAll()
	})
}

// enter is the safe point before a wait at a site that is watched. It returns the site as
// the hooks leave it, and a function, unless nil, to call after the wait.
func (b *buffer[T]) enter(site *promise.Site, op promise.Op) (_ *promise.Site, leave func(), err error) {
	ctx := site.Context()
	if !site.Hooked() {
		return site, nil, cancel.Err(ctx)
	}
	hooked, err := promise.AwaitTransform(ctx, op)
	if err != nil || hooked.Context().Done() == ctx.Done() {
		return &hooked, nil, err
	}

	// A hook can add a cancellation, but the stream must still be able to stop.
	either, release := cancel.Merge(hooked.Context(), cancel.FromContext(ctx))
	site, stop := b.watch(either)
	return site, func() { stop(); release() }, cancel.Err(ctx)
}

// claim returns the number of the next place in the order. b.mu is held.
func (b *buffer[T]) claim() int {
	b.slots.push(slot[T]{})
	return b.taken + b.slots.len - 1
}

// fill puts a value in a place that was claimed. b.mu is held.
func (b *buffer[T]) fill(number int, value T, call *promise.Region) {
	*b.slots.at(number - b.taken) = slot[T]{value, true, call}
	if number == b.taken {
		b.consumer.WakeFront()
	}
}

// push adds a value. It never refuses one, so that it is delivered or discarded.
func (b *buffer[T]) push(value T, call *promise.Region) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pending++
	b.fill(b.claim(), value, call)
}

// awaitRoom waits until the window has room, and until also returns true unless it is
// nil. Producers call it before they make an item, so none is left holding one.
func (b *buffer[T]) awaitRoom(site *promise.Site, also func() bool) error {
	site, leave, err := b.enter(site, OpOffer)
	if leave != nil {
		defer leave()
	}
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

// next returns the next value. It is not filled at the end, which is also where a place
// was claimed in vain.
func (b *buffer[T]) next(site *promise.Site) (item slot[T], err error) {
	site, leave, err := b.enter(site, OpNext)
	if leave != nil {
		defer leave()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil && b.lockstep && b.taken > 0 {
		b.makeRoom()
	}
	for err == nil {
		switch {
		case b.slots.len > 0 && b.slots.at(0).filled:
			if b.taken++; !b.lockstep {
				b.makeRoom()
			}
			return b.slots.pop(), nil
		case b.finished:
			return item, nil
		default:
			err = b.consumer.Await(site, OpNext, &b.mu)
		}
	}
	return item, err
}

func (b *buffer[T]) makeRoom() {
	b.pending--
	b.producers.WakeFront()
}

func (b *buffer[T]) finish() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.finished = true
	b.consumer.WakeFront()
}

// discardAll gives fn the values that are left, once the producers have stopped.
func (b *buffer[T]) discardAll(fn func(T)) {
	always.Each(b.slots.len, func(int) {
		s := b.slots.pop()
		defer abandon(s.call)
		if s.filled && fn != nil {
			fn(s.value)
		}
	})
}
