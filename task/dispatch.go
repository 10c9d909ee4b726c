package task

import (
	"context"
	"sync/atomic"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/always"
	"github.com/cotask/cotask/promise"
)

// A dispatcher runs a fanout's pieces by asking their executors for a turn each.
type dispatcher struct {
	g         *fanout
	inherited executor.Executor
	lobby     promise.Lobby
	unsettled atomic.Int64
}

// dispatch starts as many pieces as the window allows, in order.
func (g *fanout) dispatch(inherited executor.Executor) *dispatcher {
	d := &dispatcher{g: g, inherited: inherited}
	d.lobby.Init(g.site.Context())
	d.unsettled.Store(int64(g.n))
	g.next.Store(int64(g.window))
	for i := range g.window {
		d.newPiece(i).Start(&d.lobby)
	}
	return d
}

func (d *dispatcher) join(op promise.Op) {
	defer d.lobby.Close()
	d.g.join(op)
}

// advance starts one more piece or, after a cancellation, skips all the rest.
func (d *dispatcher) advance() {
	if d.g.untaken() == 0 {
		return
	}
	why := cancel.Err(d.g.site.Context())
	always.While(func() bool {
		i, ok := d.g.take()
		if !ok {
			return false
		}
		p := d.newPiece(i)
		if why == nil {
			p.Start(&d.lobby)
			return false
		}
		p.surplus = true
		p.Binding.Skip(why)
		return true
	})
}

// A piece is the promise.Job of one piece of work.
type piece struct {
	promise.Binding
	d       *dispatcher
	i       int
	outcome promise.Outcome
	surplus bool // it never had a place in the window, and so frees none
}

func (d *dispatcher) newPiece(i int) *piece {
	p := &piece{d: d, i: i}
	p.Init(p, d.inherited)
	return p
}

func (p *piece) Context() context.Context { return p.d.g.work.context(p.i) }
func (p *piece) Frame() *promise.Frame    { return p.d.g.work.frame(p.i) }

func (p *piece) Run() {
	p.end(func(w work) promise.Outcome { return w.run(p.i) })
}

func (p *piece) Skip(why error) {
	p.end(func(w work) promise.Outcome { return w.skip(p.i, why) })
}

func (p *piece) end(how func(work) promise.Outcome) {
	returned := false
	defer func() {
		if !returned {
			p.outcome = p.d.g.work.unwound(p.i, recover())
		}
	}()
	p.outcome = how(p.d.g.work)
	returned = true
}

func (p *piece) Settled() {
	d := p.d
	defer func() {
		if d.unsettled.Add(-1) == 0 {
			d.g.owner.Queue()
		}
	}()
	d.g.policy.settled(d.g, p.i, p.outcome)
	if !p.surplus {
		d.advance()
	}
}

func (p *piece) Released() { p.d.g.ended(1) }
