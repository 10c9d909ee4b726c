// Package watched carries what package taskdebug and the packages errgroup, tasksync and taskhttp
// tell each other, beyond what hooks are told.
package watched

import (
	"github.com/cotask/cotask/internal/sched"
)

// RunningTask returns the task on this goroutine if that is watched, or else nil.
func RunningTask() *sched.Frame {
	if g := sched.WatchedGoroutines.Get(); g != nil {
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
