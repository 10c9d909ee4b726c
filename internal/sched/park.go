package sched

import (
	"cmp"
	"runtime"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/failure/errtree"
)

// Parked is a goroutine that has given up its turn in order to block.
type Parked struct {
	site Site
	turn *turn // nil on the default executor
	gate Gate
}

// Park gives up the executor's turn, for a caller that is about to block on a channel or a timer.
// The caller must call Unpark afterwards. blocker may be nil.
func (s Site) Park(op string, blocker Blocker) Parked {
	p := Parked{site: s, turn: s.goroutine.turn}
	if hooks := s.Hooks(); hooks != nil {
		hooks.Suspend(s.ctx, op, blocker)
		p.gate = s.gate(op, nil)
	}
	if p.turn != nil {
		s.goroutine.turn = nil
		p.turn.end()
	}
	return p
}

// Unpark asks for the turn again, and waits for it. A task that has been cancelled goes to the
// front of the queue.
func (p *Parked) Unpark() {
	p.gate.Pass()
	if p.turn != nil {
		p.turn.request(p.site.Cancelled())
	}
	p.resume()
}

// resume waits for a turn that has been requested.
func (p *Parked) resume() {
	s, hooks := p.site, p.site.Hooks()
	if p.turn != nil {
		if hooks != nil && !p.turn.Granted() {
			hooks.Queue(s.ctx, nil, p.turn.executor)
		}
		p.turn.Wait(s.ctx, false, p.gate.Pass)
		s.goroutine.accept(p.turn)
	}
	if hooks != nil {
		hooks.Resume(s.ctx)
	}
}

// awaitTurn waits for a turn that has been requested for the goroutine at s, which holds none.
// With mayWithdraw, a cancellation takes the request back.
func (s Site) awaitTurn(t *turn, mayWithdraw bool) {
	if !t.Granted() {
		p := s.Park(opTurn, nil)
		defer p.resume()
		t.Wait(s.ctx, mayWithdraw, p.gate.Pass)
	}
	s.goroutine.accept(t)
}

// Yield goes to the back of the current executor's queue.
func (s Site) Yield() {
	s.goroutine.turn.request(false)
	p := s.Park(opYield, nil)
	if p.turn == nil {
		runtime.Gosched()
	}
	p.gate.Pass()
	p.resume()
}

// RegainTurn is for a task that has awaited another on its own goroutine. If the executor has
// refused their shared turn meanwhile, it asks for the turn again.
func (s Site) RegainTurn() {
	if t := s.goroutine.turn; t != nil && !t.held {
		s.Yield()
	}
}

// hop calls fn on the executor e, and then comes back to the current one. It gives fn the site
// there, and an error if the task must not begin: e has panicked, or s was cancelled in the queue.
//
// In each direction it asks for the next turn before it ends the last. So when a step of a Manual
// executor ends, the task is already queued where it is going.
func (s Site) hop(e executor.Executor, fn func(there Site, withdrawn error)) {
	if errtree.SameValue(e, s.Executor()) {
		fn(s, nil)
		return
	}
	if s.goroutine == ordinary {
		s.goroutine = new(goroutine)
		goroutines.Set(s.goroutine)
		defer goroutines.Clear()
	}
	g, to := s.goroutine, newTurn(e)
	home := *g
	to.request(false)
	g.turn, g.refusal = nil, nil
	home.turn.end()

	defer func() {
		home.turn.request(s.Cancelled())
		g.turn, g.refusal = nil, home.refusal
		to.end()
		if home.turn != nil {
			s.awaitTurn(home.turn, false)
		}
	}()
	var withdrawn error
	if to != nil && !to.Granted() {
		s.awaitTurn(to, true)
		withdrawn = cmp.Or(g.takeRefusal(), s.Err())
	} else if to != nil {
		g.accept(to)
	}
	fn(s, withdrawn)
}
