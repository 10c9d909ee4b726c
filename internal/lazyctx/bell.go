package lazyctx

import (
	"context"
	"sync/atomic"
)

// A Bell is how one goroutine blocks until another rings, or a context ends.
// Call Init first. Each ring must be waited for before the next.
type Bell struct {
	rung  chan bool   // false says that a context has ended, perhaps that of an earlier wait
	told  atomic.Bool // there is a false in rung, or on its way
	watch Watch
}

// Init readies b, and may be repeated.
func (b *Bell) Init() {
	if b.rung == nil {
		b.rung = make(chan bool, 2)
	}
}

// Ring does not block.
func (b *Bell) Ring() { b.rung <- true }

// Wait blocks until the ring.
func (b *Bell) Wait() {
	for !b.heard(<-b.rung) { //nolint:revive // the condition is the work
	}
}

func (b *Bell) heard(rung bool) bool {
	if !rung {
		b.told.Store(false)
	}
	return rung
}

// WaitUnless is Wait, but returns false if ctx ends first.
func (b *Bell) WaitUnless(ctx context.Context) bool {
	own, ok := ctx.(*Context)
	if !ok {
		return b.waitUnlessClosed(ctx.Done())
	}
	// This needs no std context, and no lock that all the waiters under it share as they wake.
	own.Watch(&b.watch, b)
	defer b.watch.Stop()
	for !b.heard(<-b.rung) {
		if own.Err() != nil {
			return false
		}
	}
	return true
}

func (b *Bell) waitUnlessClosed(done <-chan struct{}) bool {
	for {
		select {
		case rung := <-b.rung:
			if b.heard(rung) {
				return true
			}
		case <-done:
			return false
		}
	}
}

// Ended implements Watcher.
func (b *Bell) Ended(*Ending, bool) {
	if !b.told.Swap(true) { // else the waiter is going to look anyway
		b.rung <- false
	}
}
