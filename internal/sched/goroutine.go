package sched

import (
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/gls"
	"github.com/cotask/cotask/trycontainer"
)

// A goroutine is what the engine knows of one. Only that goroutine touches it. Most have none.
//
// Keeping these in the context would be simpler, and wrong: a body that waits with a
// captured outer context would give up the wrong turn, and a goroutine that it starts
// would give up one that is still in use.
type goroutine struct {
	turn    *turnOn                  // nil on the default executor, and while it is parked
	refusal *trycontainer.PanicError // why it has no turn, if its executor has panicked
	holder  *Holder                  // nil unless it is a strand
}

var goroutines gls.Table[goroutine]

func current() goroutine {
	if g := goroutines.Get(); g != nil {
		return *g
	}
	return goroutine{}
}

// CurrentExecutor returns the executor whose turn this goroutine holds, or the default one.
func CurrentExecutor() executor.Executor { return current().executor() }

func (g goroutine) executor() executor.Executor {
	if g.turn == nil {
		return executor.Default()
	}
	return g.turn.executor
}

// Strand returns the holder that this goroutine works for, or nil.
func Strand() *Holder { return current().holder }
