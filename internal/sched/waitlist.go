package sched

import (
	"sync"

	"github.com/cotask/cotask/internal/list"
)

// A WaitList is the waiters for one thing, oldest first. Each carries a T, to or from
// whoever wakes it. A mutex of the caller's guards it. The zero value is empty.
//
// A waker does the waiter's work for it, such as taking a permit, and then wakes it.
// So nobody can barge in between, and a wait that has been woken has succeeded.
type WaitList[T any] struct{ entries list.List[Seat[T]] }

// A Seat is a place on a WaitList.
type Seat[T any] struct {
	waiter  Waiter
	node    list.Node[Seat[T]]
	value   T
	site    Site    // zero if the wait cannot be cancelled
	idle    *Holder // see Wait.Idle
	dropped bool    // by Front, and it has yet to notice
}

// A Wait describes one.
type Wait[T any] struct {
	Site    Site
	Op      Op
	Value   T
	Blocker Blocker // may be nil

	// Idle, unless it is nil, is the waiter's holder, of which the waker is a strand too. The waiter
	// leaves it, and the waker enters it again, so that it never seems stalled in between.
	Idle *Holder

	// Seat, unless it is nil, saves making one. It can be used again once the wait is over.
	Seat *Seat[T]

	// Insist says that the wait goes on when the site is cancelled.
	Insist bool
}

// Mishaps says what to do if a wait goes wrong. Each may be nil. They are apart from Wait,
// which is stored, so that closures stay on the stack.
type Mishaps[T any] struct {
	// Withdrawn is called, with the mutex held, when a cancelled waiter has left.
	Withdrawn func()

	// Undo gives back what a waiter got that cannot go on, because its executor has panicked.
	Undo func(T)
}

// Len returns the number of waiters.
func (l *WaitList[T]) Len() int { return l.entries.Len() }

// Front returns the value of the oldest waiter, which may be changed before WakeFront,
// or nil if there is none. It first drops those that are cancelled and have yet to notice.
func (l *WaitList[T]) Front() *T {
	for e := l.entries.Front(); e != nil; e = l.entries.Front() {
		if e.site.ctx == nil || !e.site.Cancelled() {
			return &e.value
		}
		l.entries.Pop().dropped = true
	}
	return nil
}

// WakeFront wakes the waiter that Front has found.
func (l *WaitList[T]) WakeFront() { l.entries.Pop().wake() }

func (e *Seat[T]) wake() {
	e.idle.Enter()
	e.waiter.Wake()
}

// WakeOne wakes the oldest waiter that is not cancelled, and reports whether there was one.
func (l *WaitList[T]) WakeOne() bool {
	found := l.Front() != nil
	if found {
		l.WakeFront()
	}
	return found
}

// WakeAll wakes every waiter that is not cancelled, and returns how many.
func (l *WaitList[T]) WakeAll() (woken int) {
	for l.WakeOne() {
		woken++
	}
	return woken
}

// WakeIf wakes the waiters whose values are chosen.
func (l *WaitList[T]) WakeIf(chosen func(T) bool) {
	for range l.Len() {
		if e := l.entries.Pop(); chosen(e.value) {
			e.wake()
		} else {
			l.entries.Push(&e.node, e)
		}
	}
}

// QueueAll is Waiter.Queue for every waiter. WakeAll must follow it.
func (l *WaitList[T]) QueueAll() {
	for e := range l.entries.All {
		e.waiter.Queue()
	}
}

// Wait joins the list, unlocks mu and parks. It returns the value as the waker left it,
// with mu unlocked. If the site is cancelled before the waiter is woken, it returns that.
func (l *WaitList[T]) Wait(mu *sync.Mutex, w Wait[T]) (T, error) {
	return l.WaitWith(mu, w, Mishaps[T]{})
}

// WaitWith is Wait for a caller that has something to put right.
func (l *WaitList[T]) WaitWith(mu *sync.Mutex, w Wait[T], on Mishaps[T]) (_ T, err error) {
	e := w.Seat
	if e == nil {
		e = new(Seat[T])
	} else {
		e.waiter.state.Store(awake)
	}
	e.value, e.site, e.idle, e.dropped = w.Value, Site{}, w.Idle, false
	var abort func() bool
	withdrawn, returned := false, false
	if !w.Insist {
		e.site = w.Site
		abort = func() bool {
			mu.Lock()
			defer mu.Unlock()
			if withdrawn = l.entries.Remove(&e.node) || e.dropped; !withdrawn {
				return false
			}
			w.Idle.Enter()
			if on.Withdrawn != nil {
				on.Withdrawn()
			}
			return true
		}
	}
	l.entries.Push(&e.node, e)
	w.Idle.Leave()
	mu.Unlock()
	defer func() {
		if !returned && !withdrawn && on.Undo != nil {
			on.Undo(e.value)
		}
	}()
	err = e.waiter.Wait(w.Site, w.Op, w.Blocker, abort)
	w.Idle.AwaitPlaces(w.Site)
	returned = true
	value := e.value
	e.value = *new(T)
	return value, err
}

// An Event happens once, and any number may wait for it. The zero value has not happened.
type Event struct {
	mu      sync.Mutex
	set     bool
	waiters WaitList[struct{}]
	done    chan struct{}
}

// Set records the event, and queues the waiters on their executors. Wake must follow it.
func (e *Event) Set() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.set {
		return
	}
	e.set = true
	if e.done != nil {
		close(e.done)
	}
	e.waiters.QueueAll()
}

// Wake wakes the waiters.
func (e *Event) Wake() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.waiters.WakeAll()
}

// Wait parks until the event, or returns the cancellation of the site.
func (e *Event) Wait(w Wait[struct{}]) error {
	e.mu.Lock()
	if e.set {
		e.mu.Unlock()
		return nil
	}
	_, err := e.waiters.Wait(&e.mu, w)
	return err
}

// Done returns a channel that is closed at the event.
func (e *Event) Done() <-chan struct{} {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.done == nil {
		e.done = make(chan struct{})
		if e.set {
			close(e.done)
		}
	}
	return e.done
}
