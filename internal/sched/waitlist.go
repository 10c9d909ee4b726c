package sched

import (
	"context"
	"sync"
	"time"

	"github.com/cotask/cotask/internal/container"
)

// A WaitList is the goroutines that wait for one thing, oldest first. Each carries a T to or from
// whoever wakes it. A mutex of the caller's guards the list. The zero value is empty.
//
// A waker does the waiter's work for it, such as taking a permit, and then wakes it. So nobody can
// barge in between, and a wait has either succeeded or had no effect.
type WaitList[T any] struct {
	waiters  container.List[waiter[T]]
	noBubble bool // it is known never to be used in a bubble
}

// A Wait describes one call of WaitList.Wait.
type Wait[T any] struct {
	Site    Site
	Op      string
	Value   T
	Blocker Blocker // may be nil

	// Insist says that the wait goes on when the site is cancelled.
	Insist bool
	// Idle says that the wait is for other tasks. If the goroutine is part of a member under a
	// limit, it does not count as working meanwhile, so that the member can lend its slot.
	// The wait then ends only once the member has its slot back, even after a cancellation.
	Idle bool
}

type waiter[T any] struct {
	Wait[T]
	node  container.Node[waiter[T]]
	turn  *turn
	woken chan struct{}

	recycled bool // it belongs to no bubble
	isReady  bool // ready has been called
	served   bool // a waker has taken it off the list
}

// Len returns the number of waiters.
func (l *WaitList[T]) Len() int { return l.waiters.Len() }

// Contexts returns the context of each waiter.
func (l *WaitList[T]) Contexts() (all []context.Context) {
	for w := range l.waiters.All {
		all = append(all, w.Site.ctx)
	}
	return all
}

// Oldest returns the value of the oldest waiter, if there is one. Unlike Front, it changes nothing.
func (l *WaitList[T]) Oldest() (value T, ok bool) {
	if w := l.waiters.Front(); w != nil {
		return w.Value, true
	}
	return value, false
}

// Front returns the value of the oldest waiter, which the caller may change before WakeFront, or
// nil if there is none. It first drops the waiters that are cancelled and have yet to notice.
func (l *WaitList[T]) Front() *T {
	for w := l.waiters.Front(); w != nil; w = l.waiters.Front() {
		if w.Insist || !w.Site.Cancelled() {
			return &w.Value
		}
		l.waiters.Pop()
	}
	return nil
}

// WakeFront wakes the waiter that Front has found.
func (l *WaitList[T]) WakeFront() { l.serveFront() <- struct{}{} }

// serveFront returns the channel on which the waiter has to be woken.
func (l *WaitList[T]) serveFront() chan<- struct{} {
	w := l.waiters.Pop()
	w.served = true
	w.ready()
	return w.woken
}

// WakeOne wakes the oldest waiter that is not cancelled, and reports whether there was one.
func (l *WaitList[T]) WakeOne() bool {
	found := l.Front() != nil
	if found {
		l.WakeFront()
	}
	return found
}

// WakeAll wakes every waiter that is not cancelled.
func (l *WaitList[T]) WakeAll() {
	for l.Front() != nil {
		l.WakeFront()
	}
}

// UnlockAndWakeAll is WakeAll for a long list, whose waiters are going to want mu again. It returns
// how many it has woken.
func (l *WaitList[T]) UnlockAndWakeAll(mu *sync.Mutex) (woken int) {
	served := make([]chan<- struct{}, 0, l.Len())
	for l.Front() != nil {
		served = append(served, l.serveFront())
	}
	mu.Unlock()
	for _, waiter := range served {
		waiter <- struct{}{}
	}
	return len(served)
}

// readyAll is the first half of WakeAll, which must follow. A task that is ending calls it before
// it gives up its own turn and slot, so that its waiters are next in line for those.
func (l *WaitList[T]) readyAll() {
	for w := range l.waiters.All {
		w.ready()
	}
}

// ready asks for the waiter's slot and turn. The waker does that, and not the goroutine that
// wakes, so that tasks are queued in the order in which they were woken.
func (w *waiter[T]) ready() {
	if w.isReady {
		return
	}
	w.isReady = true
	if w.Idle {
		w.Site.goroutine.addWorking(1)
	}
	if w.turn != nil {
		w.turn.request(w.Site.Cancelled())
	}
}

// Wait joins the list, unlocks mu and parks. It returns the value as the waker left it, with mu
// unlocked. If the site is cancelled before the waiter is woken, it returns the cancellation.
func (l *WaitList[T]) Wait(mu *sync.Mutex, wait Wait[T]) (T, error) {
	return l.WaitOr(mu, wait, func() {})
}

// WaitOr is Wait, and calls withdrawn, with mu held, if a cancelled waiter leaves the list.
func (l *WaitList[T]) WaitOr(mu *sync.Mutex, wait Wait[T], withdrawn func()) (_ T, err error) {
	site, w := wait.Site, l.newWaiter()
	w.Wait, w.turn = wait, site.goroutine.turn
	l.waiters.Push(&w.node, w)
	if wait.Idle {
		site.goroutine.addWorking(-1)
	}
	mu.Unlock()

	parked := site.Park(wait.Op, wait.Blocker)
	var done <-chan struct{}
	if !wait.Insist {
		done = site.ctx.Done()
	}
	select {
	case <-w.woken:
		parked.gate.Pass()
	case <-done:
		parked.gate.Pass()
		mu.Lock()
		if w.served {
			<-w.woken
		} else {
			l.waiters.Remove(&w.node)
			w.ready()
			withdrawn()
			err = site.Err()
		}
		mu.Unlock()
	}
	parked.resume()
	if wait.Idle {
		site.goroutine.awaitSlots(site.ctx)
	}
	value := w.Value
	if w.recycled {
		*w = waiter[T]{woken: w.woken, recycled: true}
		spareWaiters.Put(w)
	}
	return value, err
}

// spareWaiters has waiters of any type. One of the wrong type is simply dropped.
var spareWaiters sync.Pool

func (l *WaitList[T]) newWaiter() *waiter[T] {
	// inBubble has to read the clock. A list serves one bubble at a time, so an earlier waiter may know the answer.
	front := l.waiters.Front()
	recycles := l.noBubble || front != nil && front.recycled || !inBubble()
	if recycles {
		if w, ok := spareWaiters.Get().(*waiter[T]); ok {
			return w
		}
	}
	return &waiter[T]{woken: make(chan struct{}, 1), recycled: recycles}
}

// inBubble reports whether the caller is in a testing/synctest bubble. A channel or a goroutine must
// not cross the edge of one, so nothing is recycled there. A bubble's clock has no monotonic reading.
func inBubble() bool {
	now := time.Now()
	return now == now.Round(0) //nolint:staticcheck // Equal would ignore that reading
}
