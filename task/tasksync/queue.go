package tasksync

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/cotask/cotask/internal/container"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

var (
	// ErrClosed is returned by Put and TryPut on a closed [Queue]. Get and TryGet return it when a
	// queue that was closed with a nil error has no items left.
	ErrClosed = errors.New("tasksync: queue is closed")

	// ErrFull is returned by [Queue.TryPut] when the queue has no room.
	ErrFull = errors.New("tasksync: queue is full")

	// ErrEmpty is returned by [Queue.TryGet] when the queue is open and has no items.
	ErrEmpty = errors.New("tasksync: queue is empty")
)

// A Queue passes items from producers to consumers, first in, first out. Unlike a channel, a Queue
// may be unbounded, anyone may close it, and it can be closed with an error that the consumers
// receive.
//
// The zero value is an unbounded queue. Use [NewQueue] to make a bounded queue. As with a channel,
// an element type T of 64 kB or more does not compile.
type Queue[T any] struct {
	bounded  bool
	capacity int

	mu      sync.Mutex
	items   container.Queue[T]
	closed  error                       // what Get returns after the last item
	putters sched.WaitList[handover[T]] // only while it is full
	getters sched.WaitList[handover[T]] // only while it is empty
}

// A handover is the item that a waiter brings or is given, or why there is none.
type handover[T any] struct {
	item T
	err  error
}

// NewQueue returns a Queue that holds up to capacity items. If capacity is
// [github.com/cotask/cotask/task.NoLimit], the queue is unbounded. If capacity is 0, each
// Put waits for a Get, as on an unbuffered channel.
func NewQueue[T any](capacity int) *Queue[T] {
	return &Queue[T]{bounded: capacity >= 0, capacity: capacity}
}

// Put adds item to the back of the queue. If the queue is full, Put waits until there is room. If
// the queue is closed before item has been added, Put returns [ErrClosed].
//
// If ctx is already cancelled, or is cancelled while Put waits, Put returns the cancellation error.
// Whenever Put returns an error, item has not been added.
func (q *Queue[T]) Put(ctx context.Context, item T) error {
	at, err := promise.AwaitTransform(ctx, OpPut)
	if err != nil {
		return err
	}
	q.mu.Lock()
	if err := q.put(item); err != ErrFull {
		q.mu.Unlock()
		return err
	}
	h, err := q.putters.Wait(&q.mu, sched.Wait[handover[T]]{Site: sched.Site(at), Op: string(OpPut), Value: handover[T]{item: item}})
	return cmp.Or(err, h.err)
}

// TryPut is like [Queue.Put], but returns [ErrFull] instead of waiting for room.
func (q *Queue[T]) TryPut(item T) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.put(item)
}

func (q *Queue[T]) put(item T) error {
	switch {
	case q.closed != nil:
		return ErrClosed
	case q.handToGetter(item):
	case q.bounded && q.items.Len() >= q.capacity:
		return ErrFull
	default:
		q.items.Push(item)
	}
	return nil
}

// Get removes and returns the oldest item. If the queue is empty, Get waits for an item. Once the
// queue is closed and empty, Get returns the error that was passed to [Queue.Close], or [ErrClosed]
// if that error was nil.
//
// If ctx is already cancelled, or is cancelled while Get waits, Get returns the cancellation error.
// Whenever Get returns an error, no item has been removed.
func (q *Queue[T]) Get(ctx context.Context) (item T, err error) {
	at, err := promise.AwaitTransform(ctx, OpGet)
	if err != nil {
		return item, err
	}
	q.mu.Lock()
	h, ok := q.get()
	if ok {
		q.mu.Unlock()
	} else if h, err = q.getters.Wait(&q.mu, sched.Wait[handover[T]]{Site: sched.Site(at), Op: string(OpGet)}); err != nil {
		return item, err
	}
	return h.item, h.err
}

// handToGetter reports whether a Get was waiting for item.
func (q *Queue[T]) handToGetter(item T) bool {
	waiting := q.getters.Front()
	if waiting != nil {
		waiting.item = item
		q.getters.WakeFront()
	}
	return waiting != nil
}

// TryGet is like [Queue.Get], but returns [ErrEmpty] instead of waiting for an item.
func (q *Queue[T]) TryGet() (T, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	h, ok := q.get()
	if !ok {
		return h.item, ErrEmpty
	}
	return h.item, h.err
}

// get returns false if it would have to wait.
func (q *Queue[T]) get() (h handover[T], ok bool) {
	if waiting := q.putters.Front(); waiting != nil {
		q.items.Push(waiting.item)
		q.putters.WakeFront()
	}
	if q.items.Len() == 0 {
		h.err = q.closed
		return h, q.closed != nil
	}
	h.item = q.items.Pop()
	return h, true
}

// Close closes the queue. Later calls of Put, and the calls that are waiting for room, return
// [ErrClosed]. Get still returns the items that are already in the queue. After the last item, Get
// returns err, or ErrClosed if err is nil.
//
// Close reports whether this call closed the queue. Closing a queue again has no effect.
func (q *Queue[T]) Close(err error) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed != nil {
		return false
	}
	q.closed = cmp.Or(err, ErrClosed)
	refuse(&q.putters, ErrClosed)
	refuse(&q.getters, q.closed)
	return true
}

func refuse[T any](waiters *sched.WaitList[handover[T]], err error) {
	for waiting := waiters.Front(); waiting != nil; waiting = waiters.Front() {
		waiting.err = err
		waiters.WakeFront()
	}
}

// Len returns the number of items in the queue.
func (q *Queue[T]) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.items.Len()
}
