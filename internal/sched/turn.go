package sched

import (
	"context"
	"sync/atomic"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/failure/report"
	turnstate "github.com/cotask/cotask/internal/sched/turn"
)

// A turn is one task's leave to run on one executor. The task gives it up and asks for it again
// around every wait.
type turn struct {
	turnstate.State
	executor executor.Executor
	held     bool                  // only the task's goroutine touches it
	refusal  atomic.Pointer[error] // the executor's latest panic
}

// newTurn returns nil for the default executor, which has no turns to give.
func newTurn(e executor.Executor) *turn {
	if e == executor.Default() {
		return nil
	}
	return &turn{executor: e}
}

// request asks for t on behalf of a goroutine that will wait for the answer. An urgent request
// goes to the front of the queue. t may be nil.
func (t *turn) request(urgent bool) {
	if t != nil {
		t.Ask(urgent)
		t.call(executor.Executor.Add)
	}
}

// end gives t back, if it is held. t may be nil.
func (t *turn) end() {
	if t != nil && t.held {
		t.held = false
		t.call(executor.Executor.Done)
	}
}

// call makes every call of an executor's methods. The caller is often another task than the one
// that t belongs to, and must not suffer if the executor panics. So the panic is logged, and
// becomes the answer to t's request if that has had none.
func (t *turn) call(method func(executor.Executor, *executor.Turn)) {
	root.Catch(func() error { method(t.executor, (*executor.Turn)(&t.State)); return nil }, func(panicked error) {
		report.ObserverPanic(context.Background(), panicked)
		executorHasPanicked.Store(true)
		t.refusal.Store(&panicked)
		t.Refuse()
	})
}

// executorHasPanicked saves every task of a healthy process from looking for a refusal as it ends.
var executorHasPanicked atomic.Bool
