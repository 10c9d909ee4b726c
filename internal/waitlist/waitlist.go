// Package waitlist is the queue of waiting tasks behind every lock, queue and stream.
package waitlist

import (
	"context"
	"sync"

	"github.com/cotask/cotask/internal/list"
	"github.com/cotask/cotask/promise"
)

// A List is the waiters for one thing, oldest first. Each carries a T, to or from
// whoever wakes it. A mutex of the caller's guards it. The zero value is empty.
//
// A waker does the waiter's work for it, such as taking a permit, and then wakes it.
// So nobody can barge in between, and a wait that has been woken has succeeded.
type List[T any] struct {
	// Blocker tells hooks which task the waiters wait for, if that is known.
	Blocker promise.Blocker

	waiters list.List[waiter[T]]
}

type waiter[T any] struct {
	promise.Waiter
	node  list.Node[waiter[T]]
	value T

	ctx     context.Context // nil if it cannot be cancelled
	dropped bool            // by Front, and it has yet to notice
}

// Len returns the number of waiters.
func (l *List[T]) Len() int { return l.waiters.Len() }

// Front returns the value of the oldest waiter, which may be changed before WakeFront,
// or nil if there is none. It first drops those that are cancelled and have yet to notice.
func (l *List[T]) Front() *T {
	for w := l.waiters.Front(); w != nil; w = l.waiters.Front() {
		if w.ctx == nil || w.ctx.Err() == nil {
			return &w.value
		}
		l.waiters.Pop().dropped = true
	}
	return nil
}

// WakeFront wakes the waiter that Front has found, and reports whether there was one.
func (l *List[T]) WakeFront() bool {
	w := l.waiters.Pop()
	if w != nil {
		w.Wake()
	}
	return w != nil
}

// WakeAll wakes every waiter that is not cancelled, and returns how many.
func (l *List[T]) WakeAll() (woken int) {
	for ; l.Front() != nil; woken++ {
		l.WakeFront()
	}
	return woken
}

// Wait joins the list with value, unlocks mu and parks. It returns the value as the
// waker left it, with mu unlocked.
//
// If the site is cancelled before it is woken, Wait leaves the list, calls withdrawn
// with mu held unless it is nil, and returns the cancellation. If it is woken but a hook
// keeps it from returning, it calls undo unless that is nil, to give back what it got.
func (l *List[T]) Wait(site *promise.Site, op promise.Op, mu *sync.Mutex, value T, withdrawn func(), undo func(T)) (T, error) {
	w := &waiter[T]{value: value, ctx: site.Context()}
	w.Blocker = l.Blocker
	l.waiters.Push(&w.node, w)
	mu.Unlock()

	accounted := false
	defer func() {
		if !accounted && undo != nil {
			undo(w.value)
		}
	}()
	err := w.Wait(site, op, func() bool {
		accounted = l.withdraw(w, mu, withdrawn)
		return accounted
	})
	accounted = true
	return w.value, err
}

// withdraw takes w off the list, and reports whether that was before it was woken.
func (l *List[T]) withdraw(w *waiter[T], mu *sync.Mutex, withdrawn func()) bool {
	mu.Lock()
	defer mu.Unlock()
	listed := l.waiters.Remove(&w.node) || w.dropped
	if listed && withdrawn != nil {
		withdrawn()
	}
	return listed
}
