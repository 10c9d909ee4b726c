package executor

import (
	"github.com/cotask/cotask/internal/sealed"
	"github.com/cotask/cotask/internal/turn"
)

// A Turn is a task's request to run on an executor.
type Turn struct{ request }

type request = sealed.Box[turn.State]

func (t *Turn) state() *turn.State { return sealed.Content(&t.request) }

// Grant lets the task run, and never blocks or calls back into the executor.
// It returns false if the request was withdrawn; no Done follows then.
func (t *Turn) Grant() bool { return t.state().Grant() }
