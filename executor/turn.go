package executor

import (
	"github.com/cotask/cotask/internal/sched/turn"
)

// A Turn is a task's request to run on an executor. An [Executor] receives the Turn in its Add
// method, and calls [Turn.Grant] when the task may run.
type Turn request

type request = turn.State

// Grant lets the task run, and returns true. The executor's Done method is called when the turn
// ends.
//
// If the task was cancelled before it began and no longer wants the turn, Grant returns false, and
// no call to Done follows.
//
// Grant never blocks and never calls the executor's methods, so an executor may call it while
// holding its own lock.
func (t *Turn) Grant() bool { return (*request)(t).Grant() }
