package stream

import (
	"context"
	"sync"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/always"
	"github.com/cotask/cotask/internal/fifo"
	"github.com/cotask/cotask/internal/lazyctx"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// A buffer carries the items of one loop from its producers. A producer can claim a
// place in the order before it has the value.
type buffer[T any] struct {
	window   int  // how many items may be pending before producers wait
	lockstep bool // an item is pending until the loop asks for the next

	mu        sync.Mutex
	slots     fifo.Queue[slot[T]]
	taken     int // the number of the first of slots
	pending   int // items begun and not yet delivered
	finished  bool
	consumer  cond
	producers cond
	idle      cond // a Map's workers
}

type slot[T any] struct {
	value  T
	filled bool
	call   *sched.Region // the context that made the value; nil unless it has one to itself
}

// delivered ends the value's context, unless it is kept.
func (s *slot[T]) delivered() {
	if s.call != nil {
		s.call.Close()
	}
}

// abandon ends the context of a call whose value will never be delivered.
func abandon(call *sched.Region) {
	if call != nil {
		call.Cancel(lazyctx.Because(errStageFailed))
		call.Release()
	}
}

// watch returns the site of ctx, at which waits on b end when ctx does, until stop
// is called.
func (b *buffer[T]) watch(ctx context.Context) (site *sched.Site, stop func() bool) {
	return new(sched.Locate(ctx)), sched.AfterFunc(ctx, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.consumer.WakeAll()
		b.producers.WakeAll()
		b.idle.WakeAll()
	})
}

// enter is the safe point before a wait at a site that is watched. It returns the site as
// the hooks leave it, and a function, unless nil, to call after the wait.
func (b *buffer[T]) enter(site *sched.Site, op promise.Op) (_ *sched.Site, leave func(), err error) {
	ctx := site.Context()
	if site.Observers() == nil {
		return site, nil, cancel.Err(ctx)
	}
	hooked, err := promise.AwaitTransform(ctx, op)
	if err != nil || hooked.Context().Done() == ctx.Done() {
		return &hooked.Site, nil, err
	}

	// A hook can add a cancellation, but the stream must still be able to stop.
	either, release := cancel.Merge(hooked.Context(), cancel.FromContext(ctx))
	site, stop := b.watch(either)
	return site, func() { stop(); release() }, cancel.Err(ctx)
}

// claim returns the number of the next place in the order. b.mu is held.
func (b *buffer[T]) claim() int {
	b.slots.Push(slot[T]{})
	return b.taken + b.slots.Len() - 1
}

// fill puts a value in a place that was claimed. b.mu is held.
func (b *buffer[T]) fill(number int, value T, call *sched.Region) {
	*b.slots.At(number - b.taken) = slot[T]{value, true, call}
	if number == b.taken {
		b.consumer.WakeFront()
	}
}

// push adds a value. It never refuses one, so that it is delivered or discarded.
func (b *buffer[T]) push(value T, call *sched.Region) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pending++
	b.fill(b.claim(), value, call)
}

// awaitRoom waits until the window has room, and until also returns true unless it is
// nil. Producers call it before they make an item, so none is left holding one.
func (b *buffer[T]) awaitRoom(site *sched.Site, also func() bool) error {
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
func (b *buffer[T]) next(site *sched.Site) (item slot[T], err error) {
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
		case b.slots.Len() > 0 && b.slots.At(0).filled:
			if b.taken++; !b.lockstep {
				b.makeRoom()
			}
			return b.slots.Pop(), nil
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
	always.Each(b.slots.Len(), func(int) {
		s := b.slots.Pop()
		defer abandon(s.call)
		if s.filled && fn != nil {
			fn(s.value)
		}
	})
}

// A cond is a wait list for callers that check a condition in a loop. They must see to a
// WakeAll when a waiter's context is cancelled.
type cond struct{ sched.WaitList[struct{}] }

func (c *cond) WakeFront() bool { return c.WakeOne() }

// Await unlocks mu and parks, unless the site is cancelled: then it returns that.
// It returns with mu locked.
func (c *cond) Await(site *sched.Site, op promise.Op, mu *sync.Mutex) error {
	if err := site.Err(); err != nil {
		return err
	}
	defer mu.Lock()
	_, err := c.Wait(mu, sched.Wait[struct{}]{Site: *site, Op: op, Insist: true})
	return err
}

func safePoint(ctx context.Context, op promise.Op) error {
	_, err := promise.AwaitTransform(ctx, op)
	return err
}
