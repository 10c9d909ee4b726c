package sched

import (
	"context"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/sched/gls"
)

// A goroutine is what the engine knows of one. Once that goroutine has started, only it changes
// the fields. Others may read partOf.
//
// Keeping these fields in the context would be simpler, and wrong. A body that waits with a
// captured outer context would give up another task's turn, and a goroutine that the body starts
// would give up a turn that is still in use.
type goroutine struct {
	turn    *turn // nil on the default executor, and while the goroutine is parked
	refusal error // the panic of its executor, until a safe point or the end of a task has raised it
	partOf
}

// partOf is the larger work that a goroutine does a part of. The goroutines of a group inherit it
// from the group's owner. Each field may be nil.
type partOf struct {
	member member
	shared SharedWork
}

// A member counts the goroutines that are at work for one member of a scope with a limit.
// Slot implements it.
type member interface {
	addWorking(n int)
	// awaitSlots parks the calling goroutine until the member has every slot that it has lent.
	awaitSlots(ctx context.Context)
}

func (p partOf) addWorking(n int) {
	if p.member != nil {
		p.member.addWorking(n)
	}
}

func (p partOf) awaitSlots(ctx context.Context) {
	if p.member != nil {
		p.member.awaitSlots(ctx)
	}
}

var goroutines gls.Table[goroutine]

// ordinary stands for every goroutine that has no entry in the table, which is most of them.
// It never changes.
var ordinary = new(goroutine)

func current() *goroutine {
	if g := goroutines.Get(); g != nil {
		return g
	}
	return ordinary
}

// newGoroutine returns the state for a goroutine that is about to start. That goroutine must call
// register, and call unregister before it ends.
func newGoroutine(t *turn, whole partOf) *goroutine {
	if t == nil && whole == (partOf{}) {
		return ordinary
	}
	return &goroutine{turn: t, partOf: whole}
}

func (g *goroutine) register() {
	if g != ordinary {
		goroutines.Set(g)
	}
}

func (g *goroutine) unregister() {
	if g != ordinary {
		goroutines.Clear()
	}
}

func (g *goroutine) executor() executor.Executor {
	if g.turn == nil {
		return executor.Default()
	}
	return g.turn.executor
}

// CurrentExecutor returns the executor that the calling goroutine runs on.
func CurrentExecutor() executor.Executor { return current().executor() }

// accept makes t the turn of g, once the latest request for it has been answered. If the executor
// has panicked, g goes on without a turn, so that the wait which asked for it keeps its result.
// The next safe point raises the panic.
func (g *goroutine) accept(t *turn) {
	g.turn, t.held = t, t.Granted()
	if t.Refused() {
		g.refusal = *t.refusal.Load()
	}
}

// takeRefusal returns the panic of g's executor, once, or else nil.
func (g *goroutine) takeRefusal() (refusal error) {
	if g.refusal != nil {
		refusal, g.refusal = g.refusal, nil
	}
	return refusal
}
