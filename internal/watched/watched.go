// Package watched carries what package taskdebug and the packages errgroup, tasksync and taskhttp
// tell each other, beyond what hooks are told.
package watched

import (
	"github.com/cotask/cotask/internal/gls"
	"github.com/cotask/cotask/internal/sched"
)

// A Goroutine is what the debug page knows of one that runs a watched task. Only that goroutine
// touches it.
type Goroutine struct {
	Task *sched.Frame // the innermost that runs there
	Slot int          // a number from 1 that no other watched goroutine has at the moment
}

// Goroutines has an entry for each goroutine that runs a watched task.
var Goroutines gls.Table[Goroutine]

// RunningTask returns the task on this goroutine if that is watched, or else nil.
func RunningTask() *sched.Frame {
	if g := Goroutines.Get(); g != nil {
		return g.Task
	}
	return nil
}

// TaskAt returns the innermost task at a site if hooks watch it, or else nil.
func TaskAt(s sched.Site) *sched.Frame {
	if s.Hooks() == nil {
		return nil
	}
	return s.Task()
}
