package promise

import (
	"context"
	"sync/atomic"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
)

// A Waiter is one wait by one goroutine. It settles the race between being
// woken and being cancelled. The zero value is ready. It is low-level.
type Waiter struct {
	// Blocker, if set before the wait, tells the Suspend hooks what it is for.
	Blocker Blocker

	state atomic.Uint32

	// Written before state becomes parked, and read by whoever ends that state.
	turn   *executor.Turn
	ctx    context.Context
	wakeup chan struct{}
}

const (
	awake  uint32 = iota // not parked yet
	parked               // has given up its turn, or is about to
	queued               // has asked for it back
	woken
)

// Park calls block without the executor's turn, and then regains the turn: at
// the front of the queue if the site is cancelled by then. It is low-level.
func (s *Site) Park(op Op, block func()) {
	if (s.hooks == nil || !s.hooks.parking) && held.Get() == nil {
		block()
		return
	}
	s.suspendHooks(op, nil)
	s.park(new(Waiter), s.Gate(op), block)
}

// park is the one parking primitive.
func (s *Site) park(w *Waiter, gate Gate, block func()) {
	turn := held.Get()
	if turn != nil {
		w.turn, w.ctx = turn, s.ctx
	}

	// Parked comes before the end of the turn. The other way round, a Manual
	// step could end and a wake-up then find nobody to queue.
	if !w.state.CompareAndSwap(awake, parked) {
		s.resumeHooks()
		return
	}
	if turn != nil {
		held.Clear()
		turn.End()
	}
	if turn != nil || s.hooks != nil {
		defer s.unpark(w, gate)
	}
	block()
}

func (s *Site) unpark(w *Waiter, gate Gate) {
	gate.Pass()
	if w.turn != nil {
		if w.state.Swap(woken) == parked {
			w.turn.Request(s.ctx.Err() != nil)
		}
		if s.hooks != nil && !w.turn.Granted() {
			s.queueHooks(s.frame.Task().info(w.turn.Executor()))
		}
		w.turn.Wait(s.ctx, gate)
		held.Set(w.turn)
	}
	s.resumeHooks()
}

// Wait parks until Wake is called. If the site is cancelled first, Wait calls
// abort, which returns true if it has withdrawn the wait, and false if Wake has
// been or will be called. In the first case Wait returns the cancellation.
func (w *Waiter) Wait(s *Site, op Op, abort func() bool) (err error) {
	if w.state.Load() == woken {
		return nil
	}
	if s.hooks != nil {
		w.suspendOrAbort(s, op, abort)
	}
	w.needChannel()
	gate := s.Gate(op)
	s.park(w, gate, func() {
		if done := s.ctx.Done(); done != nil {
			select {
			case <-w.wakeup:
				return
			case <-done:
			}
			if gate.Pass(); abort() {
				err = cancel.Err(s.ctx)
				w.Wake() // and not a return, in case a stray Wake is half done
			}
		}
		<-w.wakeup
	})
	return err
}

// Reset readies w for another wait, which then needs no allocation. The last must be
// over, and nothing may Wake it again. A Waiter that has waited belongs to its
// synctest bubble.
func (w *Waiter) Reset() {
	w.turn = nil
	w.state.Store(awake)
}

func (w *Waiter) needChannel() {
	if w.wakeup == nil {
		w.wakeup = make(chan struct{}, 1)
	}
}

// suspendOrAbort keeps a hook that panics from leaving the wait registered.
func (w *Waiter) suspendOrAbort(s *Site, op Op, abort func() bool) {
	returned := false
	defer func() {
		if !returned {
			abort()
		}
	}()
	s.suspendHooks(op, w.Blocker)
	returned = true
}

// Join parks until Wake is called, whatever happens. If a hook panics it calls
// interrupt, which should hasten the Wake, and still waits.
func (w *Waiter) Join(s *Site, op Op, interrupt func()) {
	if w.state.Load() == woken {
		return
	}
	w.needChannel()
	block := func() { <-w.wakeup }
	if s.hooks == nil {
		s.park(w, nil, block)
		return
	}
	defer s.park(w, s.Gate(op), block)
	w.suspendOrAbort(s, op, func() bool { interrupt(); return false })
}

// Queue asks for the waiter's turn ahead of Wake, which must follow it.
// A task calls it before its own turn ends, and Wake after.
func (w *Waiter) Queue() {
	if w.state.CompareAndSwap(parked, queued) && w.turn != nil {
		w.turn.Request(w.ctx.Err() != nil)
	}
}

// Wake ends the wait, which need not have begun. It does not block, and repeats
// are ignored. The waker asks for the turn, and not the goroutine that wakes,
// so that tasks are queued in the order in which they were woken.
func (w *Waiter) Wake() {
	switch w.state.Swap(woken) {
	case parked:
		if w.turn != nil {
			w.turn.Request(w.ctx.Err() != nil)
		}
		fallthrough
	case queued:
		w.wakeup <- struct{}{}
	}
}
