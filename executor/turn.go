package executor

import (
	"github.com/cotask/cotask/internal/sched/turn"
)

// A Turn is a task's request to run on an executor.
type Turn request

type request = turn.State

// Grant lets the task run, and never blocks or calls back into the executor.
// It returns false if the request was withdrawn; no Done follows then.
func (t *Turn) Grant() bool { return (*request)(t).Grant() }
