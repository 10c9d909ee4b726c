package sched

import (
	"context"

	"github.com/cotask/cotask/internal/sched/gls"
)

// A Watched is what the debug page knows of a goroutine that runs one of its tasks. Only that
// goroutine touches it.
type Watched struct {
	ID    uint64 // that of its first task, so no other goroutine ever has it
	Label int    // a number from 1 that no other watched goroutine has at the moment
	Task  *Frame // the innermost that runs there
	Depth int    // how many calls of Attempt are on its stack
}

// WatchedGoroutines has an entry for each goroutine that the debug page watches.
var WatchedGoroutines gls.Table[Watched]

// Watched returns the calling goroutine's entry if there are hooks at s, or else nil. So a task
// that has no hooks pays for no look-up.
func (s Site) Watched() *Watched {
	if s.Hooks() == nil {
		return nil
	}
	return WatchedGoroutines.Get()
}

// Attempt implements Step. It runs the task or item t on g, which is the calling goroutine.
//
// It exists to be seen in a stack. A stack that has this call belongs to a watched goroutine, and not
// to one that has only inherited such a goroutine's pprof labels. The calls also show where the part of
// each task begins, when several tasks share the goroutine.
func (g *Watched) Attempt(ctx context.Context, t *Task) error {
	g.Depth++
	defer func() { g.Depth-- }()
	return t.Outermost.Attempt(ctx, t)
}
