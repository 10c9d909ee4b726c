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
	// ErrClosed is the error of putting into a closed Queue, and of getting from an
	// empty one that was closed with nil.
	ErrClosed = errors.New("tasksync: queue is closed")

	// ErrFull is the error of TryPut when there is no room.
	ErrFull = errors.New("tasksync: queue is full")

	// ErrEmpty is the error of TryGet when an open Queue has no item.
	ErrEmpty = errors.New("tasksync: queue is empty")
)

// A Queue passes items between tasks, first in first out. Unlike a channel it may be
// unbounded, anyone may close it, and it can be closed with an error.
// The zero value is unbounded. As with a channel, a T of 64 kB does not compile.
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

// NewQueue returns a Queue that holds up to capacity items, or any number if that is
// task.NoLimit. With a capacity of 0, each Put waits for a Get.
func NewQueue[T any](capacity int) *Queue[T] {
	return &Queue[T]{bounded: capacity >= 0, capacity: capacity}
}

// Put adds an item, waiting for room without the executor's turn, and on fake time.
// It returns ErrClosed if the queue is closed first.
//
// Cancellation: it is a safe point, and with an error the item was not added.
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

// TryPut is Put, but returns ErrFull instead of waiting.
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

// Get removes the oldest item, waiting for one without the executor's turn, and on
// fake time. Once a closed queue is empty, it returns the error given to Close.
//
// Cancellation: it is a safe point, and with an error no item was removed.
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

// TryGet is Get, but returns ErrEmpty instead of waiting.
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

// Close refuses further items, and those of waiting Puts. The items already in the
// queue are still delivered, and then Get returns err, or ErrClosed if that is nil.
// Close reports whether this call closed the queue.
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
