// Package watched carries what package taskdebug and the packages promise, errgroup, tasksync and
// taskhttp tell each other, beyond what hooks are told.
package watched

import (
	"context"

	"github.com/cotask/cotask/internal/gls"
	"github.com/cotask/cotask/internal/sched"
)

// A Goroutine is what the debug page knows of one that runs a watched task. Only that goroutine
// touches it.
type Goroutine struct {
	ID    uint64       // that of its first task, so no other goroutine ever has it
	Slot  int          // a number from 1 that no other watched goroutine has at the moment
	Task  *sched.Frame // the innermost that runs there
	Depth int          // how many calls of Attempt are on its stack
}

// Attempt runs the task or item t on g, which is the calling goroutine.
//
// It exists to be seen in a stack. A stack that has this call belongs to a watched goroutine, and not
// to one that has only inherited such a goroutine's pprof labels. The calls also show where the part of
// each task begins, when several tasks share the goroutine.
func (g *Goroutine) Attempt(ctx context.Context, t *sched.Task) error {
	g.Depth++
	defer func() { g.Depth-- }()
	return t.Outermost.Attempt(ctx, t)
}

// Goroutines has an entry for each goroutine that runs a watched task.
var Goroutines gls.Table[Goroutine]

// GoroutineAt returns the calling goroutine's entry if there are hooks at s, or else nil. So a task
// that has no hooks pays for no look-up.
func GoroutineAt(s sched.Site) *Goroutine {
	if s.Hooks() == nil {
		return nil
	}
	return Goroutines.Get()
}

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
