package sched

import (
	"context"
	"sync/atomic"

	"github.com/cotask/cotask/internal/lazyctx"
)

// A Waiter is one wait by one goroutine, for another to wake it. It settles the race
// between being woken and being cancelled. The zero value is ready.
type Waiter struct {
	state atomic.Uint32

	// Written before state becomes parked, and read by whoever ends that state.
	turn   *turnOn
	ctx    context.Context
	wakeup lazyctx.Bell
}

const (
	awake  uint32 = iota // not parked yet
	parked               // has given up its turn, or is about to
	queued               // has asked for it back
	woken
)

// Parked is a goroutine that has given up its turn in order to block.
type Parked struct {
	site   Site
	turn   *turnOn // nil on the default executor
	waiter *Waiter // nil if the goroutine wakes itself
	gate   Gate
}

// Park gives up the executor's turn, for a caller that is about to block on a channel or a
// timer. The caller must defer Unpark.
//
// The result is nil if there is nothing to regain. It is not on the caller's stack, which
// would then outgrow the size that a goroutine starts with.
func (s Site) Park(op Op) *Parked {
	if g := goroutines.Get(); s.hooks() == nil && (g == nil || g.turn == nil) {
		return nil
	}
	p := &Parked{site: s}
	p.park(op, nil)
	return p
}

// park is the one way in which every wait begins to block. If p.waiter has been woken
// already, the turn is kept, and blocking on it ends at once.
func (p *Parked) park(op Op, blocker Blocker) {
	if hooks := p.site.hooks(); hooks != nil {
		hooks.Suspend(p.site, op, blocker)
		p.gate = p.site.Gate(op, nil)
	}
	g := goroutines.Get()
	if g != nil {
		p.turn = g.turn
	}
	if w := p.waiter; w != nil {
		// Set the state to parked before ending the turn. Wake requeues only a parked waiter,
		// so otherwise a Manual step could return and the next find the queue empty.
		w.turn, w.ctx = p.turn, p.site.ctx
		w.wakeup.Init()
		if !w.state.CompareAndSwap(awake, parked) {
			w.wakeup.Ring()
			p.turn, p.gate = nil, nil
		}
	}
	if p.turn != nil {
		g.turn = nil
		p.turn.end()
	}
}

// Unpark regains the turn: at the front of the queue if the site is cancelled by then.
func (p *Parked) Unpark() {
	if p == nil {
		return
	}
	p.gate.Pass()
	hooks := p.site.hooks()
	if hooks != nil {
		defer hooks.Resume(p.site)
	}
	if p.turn == nil {
		return
	}
	if p.waiter == nil {
		p.turn.request(p.site.Cancelled())
	}
	if hooks != nil && !p.turn.Granted() {
		hooks.Queue(p.site, nil, p.turn.executor)
	}
	goroutines.Get().regain(p.turn, p.site.ctx, p.gate)
}

// Wait parks until Wake is called. If s is cancelled first, Wait calls abort, which returns
// true if it has withdrawn the wait, and false if Wake has been or will be called. In the
// first case Wait returns the cancellation. With a nil abort, it ignores the cancellation.
func (w *Waiter) Wait(s Site, op Op, blocker Blocker, abort func() bool) error {
	if w.state.Load() == woken {
		return nil
	}
	p := Parked{site: s, waiter: w}
	p.park(op, blocker)
	defer p.Unpark()
	if abort == nil {
		w.wakeup.Wait()
	} else if !w.wakeup.WaitUnless(signalOf(s.ctx)) {
		p.gate.Pass()
		if w.withdraw(abort) {
			return s.Err()
		}
	}
	return nil
}

// withdraw calls abort, which may be a user's and panic. However that ends, w is then woken
// once, since that is what asks for its turn.
func (w *Waiter) withdraw(abort func() bool) (withdrawn bool) {
	withdrawn = true
	defer func() {
		if withdrawn {
			w.Wake()
		}
		w.wakeup.Wait()
	}()
	return abort()
}

// Queue asks for the waiter's turn ahead of Wake, which must follow it.
// A task calls it before its own turn ends, and Wake after.
func (w *Waiter) Queue() {
	if w.state.CompareAndSwap(parked, queued) && w.turn != nil {
		w.turn.request(w.ctx.Err() != nil)
	}
}

// Wake ends the wait, which need not have begun. It does not block, and repeats
// are ignored. The waker asks for the turn, and not the goroutine that wakes,
// so that tasks are queued in the order in which they were woken.
func (w *Waiter) Wake() {
	switch w.state.Swap(woken) {
	case parked:
		if w.turn != nil {
			w.turn.request(w.ctx.Err() != nil)
		}
		fallthrough
	case queued:
		w.wakeup.Ring()
	}
}
