// Package waitlist is the queue of waiting tasks behind every lock, queue and stream.
package waitlist

import (
	"sync"
	"sync/atomic"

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

	// A waiter is used again only within one spell of contention. Its channel belongs
	// to a synctest bubble, and the next spell may be in another.
	spell uint64
	used  atomic.Pointer[waiter[T]]
}

type waiter[T any] struct {
	promise.Waiter
	node  list.Node[waiter[T]]
	value T
	spell uint64
}

// Len returns the number of waiters.
func (l *List[T]) Len() int { return l.waiters.Len() }

// Front returns the value of the oldest waiter, which may be changed before WakeFront,
// or nil if there is none.
func (l *List[T]) Front() *T {
	if w := l.waiters.Front(); w != nil {
		return &w.value
	}
	return nil
}

// WakeFront wakes the oldest waiter, and reports whether there was one.
func (l *List[T]) WakeFront() bool {
	w := l.waiters.Pop()
	if w != nil {
		w.Wake()
	}
	return w != nil
}

// WakeAll wakes every waiter.
func (l *List[T]) WakeAll() {
	for l.Len() > 0 {
		l.WakeFront()
	}
}

// Wait joins the list with value, unlocks mu and parks. It returns the value as the
// waker left it, with mu unlocked.
//
// If the site is cancelled before it is woken, Wait leaves the list, calls withdrawn
// with mu held unless it is nil, and returns the cancellation. If it is woken but a hook
// keeps it from returning, it calls undo unless that is nil, to give back what it got.
func (l *List[T]) Wait(site *promise.Site, op promise.Op, mu *sync.Mutex, value T, withdrawn func(), undo func(T)) (T, error) {
	if l.Len() == 0 {
		l.spell++
	}
	w := l.used.Load()
	if w != nil && w.spell == l.spell && l.used.CompareAndSwap(w, nil) {
		w.Reset()
	} else {
		w = &waiter[T]{spell: l.spell}
	}
	w.value, w.Blocker = value, l.Blocker
	crowded := l.Len() > 0
	l.waiters.Push(&w.node, w)
	mu.Unlock()
	accounted := false
	defer func() {
		if !accounted && undo != nil {
			undo(w.value)
		}
	}()
	err := w.Wait(site, op, func() bool {
		mu.Lock()
		defer mu.Unlock()
		if accounted = l.waiters.Remove(&w.node); accounted && withdrawn != nil {
			withdrawn()
		}
		return accounted
	})
	accounted = true
	var zero T
	if value, w.value = w.value, zero; crowded {
		l.used.Store(w)
	}
	return value, err
}
