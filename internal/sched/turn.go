package sched

import (
	"context"
	"reflect"
	"runtime"
	"sync/atomic"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/report"
	"github.com/cotask/cotask/internal/turn"
	"github.com/cotask/cotask/trycontainer"
)

// A turnOn is a task's turn on one executor. It makes every call of that executor's methods,
// since whoever makes one is often another task, which must not suffer if it panics.
type turnOn struct {
	turn.State
	setting
	refusal atomic.Pointer[trycontainer.PanicError] // set before a request is refused
}

// onDefault marks a frame that runs on the default executor.
var onDefault = &setting{executor: executor.Default()}

// submit passes the request on. It reports false if the executor panicked and the request
// is refused; a Wait for it then ends.
func (t *turnOn) submit() (ok bool) {
	defer func() {
		if ok {
			return
		}
		panicked := asPanicError(recover())
		t.refusal.Store(panicked)
		if ok = !t.Refuse(); ok {
			report.ObserverPanic(context.Background(), panicked) // it had granted the turn first
		}
	}()
	t.executor.Add((*executor.Turn)(&t.State))
	return true
}

func asPanicError(recovered any) *trycontainer.PanicError {
	if recovered == nil {
		recovered = trycontainer.ErrGoexit
	}
	return trycontainer.Recovered[struct{}](recovered, nil).Err().(*trycontainer.PanicError)
}

// request asks for a turn for a goroutine that will wait for it.
func (t *turnOn) request(urgent bool) {
	t.Ask(urgent)
	t.submit()
}

// end gives up a granted turn.
func (t *turnOn) end() {
	defer func() {
		if recovered := recover(); recovered != nil {
			report.ObserverPanic(context.Background(), asPanicError(recovered))
		}
	}()
	t.executor.Done((*executor.Turn)(&t.State))
}

// regain waits for a turn that has been requested for a task that has begun, and makes it
// g's. If the executor has refused, the task cannot go on, and regain raises that panic.
func (g *goroutine) regain(t *turnOn, ctx context.Context, gate Gate) { //nolint:revive // ctx is only watched
	t.Wait(signalOf(ctx), false, gate.Pass)
	if !t.Granted() {
		g.turn, g.refusal = nil, t.refusal.Load()
		panic(g.refusal)
	}
	g.turn = t
}

// RaiseRefusal is for a task whose child has panicked. If that was for want of the turn which
// they share, it cannot go on either.
func RaiseRefusal() {
	if refusal := current().refusal; refusal != nil {
		panic(refusal)
	}
}

// Yield goes to the back of the current executor's queue.
func (s Site) Yield() {
	if hooks := s.hooks(); hooks != nil {
		hooks.Suspend(s, OpYield, nil)
		defer hooks.Resume(s)
	}
	g := goroutines.Get()
	if g == nil || g.turn == nil {
		runtime.Gosched()
		return
	}
	t, gate := g.turn, s.Gate(OpTurn, nil)
	t.request(false)
	t.end()
	g.regain(t, s.ctx, gate)
}

// A hop is one visit to another executor.
type hop struct {
	to       turnOn
	ownState goroutine // for a goroutine that has none
}

// Hop calls fn on e, as the body of f, and comes back. If s is cancelled while it is queued
// there, or e panics, Hop returns that and does not call fn.
//
// Each way, it asks for the next turn before it ends the last, so that when a Manual
// step ends the task is already queued where it is going.
func (s Site) Hop(e executor.Executor, f *Frame, fn func()) error {
	g := goroutines.Get()
	var from, to *turnOn
	if g != nil {
		from = g.turn
	}
	if SameExecutor(e, goroutine{turn: from}.executor()) {
		f.runsOn(from)
		fn()
		return nil
	}
	if e != executor.Default() {
		h := new(hop)
		h.to.executor = e
		to = &h.to
		if g == nil {
			g = &h.ownState
			goroutines.Set(g)
			defer goroutines.Clear()
		}
		to.request(false)
	}
	g.turn = nil
	if from != nil {
		from.end()
	}
	defer s.hopBack(g, from)
	f.runsOn(to)
	if to != nil {
		if err := s.awaitFirstTurn(g, to); err != nil {
			return err
		}
	}
	fn()
	return nil
}

// runsOn records that f's body runs with the turn t, which is nil on the default executor.
func (f *Frame) runsOn(t *turnOn) {
	s := onDefault
	if t != nil {
		s = &t.setting
	}
	if f.base == nil { // nobody else has f yet
		f.setting.init(s)
	} else if f.Observation() == nil { // else it has known from the start
		f.setting.store(s)
	}
}

// awaitFirstTurn leaves the turn in g if it was granted, even with an error.
func (s Site) awaitFirstTurn(g *goroutine, to *turnOn) error {
	if to.Granted() {
		g.turn = to
		return nil
	}
	if hooks := s.hooks(); hooks != nil {
		hooks.Suspend(s, OpTurn, nil)
		defer hooks.Resume(s)
	}
	to.Wait(signalOf(s.ctx), true, s.Gate(OpTurn, nil).Pass)
	if to.Granted() {
		g.turn = to
	} else if refusal := to.refusal.Load(); refusal != nil {
		return refusal
	}
	return s.Err()
}

func (s Site) hopBack(g *goroutine, from *turnOn) {
	g.refusal = nil
	if from != nil {
		from.request(s.Cancelled())
	}
	if there := g.turn; there != nil {
		g.turn = nil
		there.end()
	}
	if from == nil {
		return
	}
	var gate Gate
	if hooks := s.hooks(); hooks != nil && !from.Granted() {
		hooks.Suspend(s, OpTurn, nil)
		defer hooks.Resume(s)
		gate = s.Gate(OpTurn, nil)
	}
	g.regain(from, s.ctx, gate)
}

// SameExecutor is a == b, without the panic if a policy is not comparable.
func SameExecutor(a, b executor.Executor) bool {
	if _, ours := a.(*executor.Queue); ours || a == executor.Default() {
		return a == b
	}
	return reflect.ValueOf(a).Comparable() && a == b
}
