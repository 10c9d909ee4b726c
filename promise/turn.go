package promise

import (
	"reflect"
	"runtime"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/gls"
)

// held is the turn that each goroutine holds, if any. Keeping the turn in the
// context would be simpler, and wrong: a body that waits with a captured outer
// context would give up the wrong turn, and a goroutine that it starts would
// give up one that is still in use.
var held gls.Table[executor.Turn]

// CurrentExecutor returns the executor whose turn this goroutine holds, or the
// default one. It is low-level.
func CurrentExecutor() executor.Executor { return executorOf(held.Get()) }

func executorOf(turn *executor.Turn) executor.Executor {
	if turn == nil {
		return executor.Default()
	}
	return turn.Executor()
}

// Yield goes to the back of the current executor's queue. It is low-level.
func (s *Site) Yield() {
	s.suspendHooks(OpYield, nil)
	if turn := held.Get(); turn != nil {
		gate := s.Gate(OpTurn)
		turn.Requeue()
		turn.Wait(s.ctx, gate)
	} else {
		runtime.Gosched()
	}
	s.resumeHooks()
}

// hop calls fn on e and comes back. If the site is cancelled while it
// is queued there, hop returns that and does not call fn.
//
// Each way, it asks for the next turn before it ends the last, so that when a
// Manual step ends the task is already queued where it is going.
func (s *Site) hop(e executor.Executor, fn func()) error {
	from := held.Get()
	if sameExecutor(e, executorOf(from)) {
		fn()
		return nil
	}
	var to *executor.Turn
	if e != executor.Default() {
		to = executor.NewTurn(e)
		to.Request(false)
	}
	if from != nil {
		held.Clear()
		from.End()
	}
	defer s.hopBack(from, to)
	if to != nil {
		if !to.Granted() {
			if err := s.awaitFirstTurn(to); err != nil {
				return err
			}
		} else {
			held.Set(to)
		}
	}
	fn()
	return nil
}

// awaitFirstTurn leaves the turn in held if it was granted, even with an error.
// Here and in hopBack the wait is deferred, so that it survives a hook's panic.
func (s *Site) awaitFirstTurn(to *executor.Turn) error {
	func() {
		defer func() {
			if to.WaitOrWithdraw(s.ctx, s.Gate(OpTurn)) {
				held.Set(to)
			}
		}()
		s.suspendHooks(OpTurn, nil)
	}()
	s.resumeHooks()
	return cancel.Err(s.ctx)
}

func (s *Site) hopBack(from, to *executor.Turn) {
	if from != nil {
		from.Request(s.ctx.Err() != nil)
	}
	if to != nil && to.Granted() {
		held.Clear()
		to.Retire()
	}
	if from == nil {
		return
	}
	if from.Granted() {
		held.Set(from)
		return
	}
	defer s.resumeHooks()
	defer held.Set(from)
	defer from.Wait(s.ctx, s.Gate(OpTurn))
	s.suspendHooks(OpTurn, nil)
}

// sameExecutor is a == b, without the panic if a policy is not comparable.
func sameExecutor(a, b executor.Executor) bool {
	if q, ok := a.(*executor.Queue); ok {
		other, _ := b.(*executor.Queue)
		return q == other
	}
	return reflect.ValueOf(a).Comparable() && a == b
}
