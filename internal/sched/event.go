package sched

import (
	"sync"
	"sync/atomic"
)

// An Event happens once, and any number of goroutines may wait for it.
// The zero value has not happened.
type Event struct {
	happened atomic.Bool

	mu      sync.Mutex // guards the rest, and the change of happened
	waiters WaitList[struct{}]
	done    chan struct{}
}

// Happened reports whether Set or Announce has been called.
func (e *Event) Happened() bool { return e.happened.Load() }

// Set records the event, and wakes the waiters. Repeats are ignored.
func (e *Event) Set() {
	e.Announce()
	e.wake()
}

// Announce is the first half of Set, which must follow. From now on every wait succeeds, and the
// waiters are in line for their turns.
func (e *Event) Announce() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.happened.Swap(true) && e.done != nil {
		close(e.done)
	}
	e.waiters.readyAll()
}

func (e *Event) wake() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.waiters.WakeAll()
}

// Wait parks until the event has happened, or returns the cancellation of the site.
func (e *Event) Wait(w Wait[struct{}]) error {
	e.mu.Lock()
	if e.Happened() {
		e.mu.Unlock()
		return nil
	}
	_, err := e.waiters.Wait(&e.mu, w)
	if !e.Happened() {
		return err
	}
	return nil
}

// Done returns a channel that is closed at the event.
func (e *Event) Done() <-chan struct{} {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.done == nil {
		e.done = make(chan struct{})
		if e.Happened() {
			close(e.done)
		}
	}
	return e.done
}
