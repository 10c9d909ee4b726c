// Package turn is the state of one task's requests to run on an executor.
// An executor.Turn is a State that shows only Grant.
package turn

import (
	"context"
	"sync/atomic"

	"github.com/cotask/cotask/internal/container"
)

// A State is one task's request for a turn, which it makes again after each wait.
type State struct {
	state    atomic.Uint32
	urgent   atomic.Bool   // the task is cancelled, and goes to the front
	start    func()        // read by the Grant that leaves state unstarted
	answered chan struct{} // whoever ends the state blocked sends on it

	// Set by Queue.Add and not beforehand, so that a policy can wrap a Queue.
	keeper atomic.Pointer[Keeper]
	seat   Seat
}

const (
	unused    uint32 = iota
	unstarted        // queued, with no goroutine
	queued           // its goroutine has yet to block
	blocked
	granted   // and stays so after the turn has ended
	refused   // the executor has panicked
	withdrawn // for good, since a policy may still hold it
)

// A Keeper is an executor that can act on a request which it holds.
type Keeper struct{ Remove, Promote func(*State) }

// A Seat is where a Keeper has listed a request. The Keeper's lock guards it.
type Seat struct {
	Line *container.List[State]
	Node container.Node[State]
}

// Seat returns t's seat.
func (t *State) Seat() *Seat { return &t.seat }

// Keep tells t of its Keeper, and reports whether it should still be listed.
func (t *State) Keep(k *Keeper) bool {
	// A withdrawal changes the state and then looks for the keeper, and this does the
	// reverse, so one of the two sees the other.
	if t.keeper.Load() != k {
		t.keeper.Store(k)
	}
	return t.state.Load() != withdrawn
}

// Grant is executor.Turn.Grant.
func (t *State) Grant() bool { return t.answer(granted) }

// Refuse answers the request without a turn, unless it has been answered already.
func (t *State) Refuse() { t.answer(refused) }

func (t *State) answer(with uint32) bool {
	for {
		state := t.state.Load()
		if state != unstarted && state != queued && state != blocked {
			return false
		}
		if !t.state.CompareAndSwap(state, with) {
			continue
		}
		if state == blocked {
			t.answered <- struct{}{}
		}
		if state == unstarted {
			start := t.start
			t.start = nil
			go start()
		}
		return true
	}
}

// AskToStart makes a first request. Once that is answered, run is called on a new goroutine.
func (t *State) AskToStart(run func()) {
	t.start = run
	t.state.Store(unstarted)
}

// Ask makes a request for a goroutine that will Wait for it.
func (t *State) Ask(urgent bool) {
	if t.urgent.Load() != urgent {
		t.urgent.Store(urgent)
	}
	t.state.Store(queued)
}

// Granted reports whether the latest request has been granted.
func (t *State) Granted() bool { return t.state.Load() == granted }

// Refused reports whether the latest request has been refused.
func (t *State) Refused() bool { return t.state.Load() == refused }

// Urgent reports whether the request should go ahead of the others.
func (t *State) Urgent() bool { return t.urgent.Load() }

// Expedite makes the request urgent.
func (t *State) Expedite() {
	t.urgent.Store(true)
	if k := t.keeper.Load(); k != nil {
		k.Promote(t)
	}
}

// Withdraw takes back the request of AskToStart, unless it has been granted.
func (t *State) Withdraw() bool { return t.withdrawFrom(unstarted) }

func (t *State) withdrawFrom(state uint32) bool {
	if !t.state.CompareAndSwap(state, withdrawn) {
		return false
	}
	t.start = nil
	if k := t.keeper.Load(); k != nil {
		k.Remove(t)
	}
	return true
}

// Wait blocks until the request is answered. If ctx ends first, the request is withdrawn
// if mayWithdraw, and otherwise becomes urgent. It calls woke after each wake-up.
func (t *State) Wait(ctx context.Context, mayWithdraw bool, woke func()) {
	if t.state.Load() != queued {
		return
	}
	if t.answered == nil {
		t.answered = make(chan struct{}, 1)
	}
	if !t.state.CompareAndSwap(queued, blocked) {
		return
	}
	defer woke()
	select {
	case <-t.answered:
		return
	case <-ctx.Done():
	}
	woke()
	if mayWithdraw && t.withdrawFrom(blocked) {
		return
	}
	t.Expedite()
	<-t.answered
}
