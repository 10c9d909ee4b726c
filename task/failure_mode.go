package task

import (
	"github.com/cotask/cotask/internal/failure/unwind"
	"github.com/cotask/cotask/internal/sched"
)

// A failureMode is what the failure of one task in a combinator means for the others.
type failureMode uint8

const (
	failFast  failureMode = iota // it cancels the rest
	keepGoing                    // it cancels nobody, and is in that task's result alone
	racing                       // a contest decides
)

// failed records the failure of a task or of its item, counted from 1, and cancels the rest if m says so.
func (m failureMode) failed(g *sched.Group, task string, item int, err error) {
	switch {
	case m == failFast && g.Record(g.Context(), task, item, err) && !g.Cancelled() && !sched.IsDrainIn(g.Context(), err):
		g.Cancel(sched.SiblingFailed(task, err))
	case m == keepGoing && unwind.Is(err):
		g.Record(g.Context(), task, item, err) // so that it is logged if a sibling never ends
	}
}

// conclude reports whether g, whose tasks have ended, has succeeded. Under keepGoing it always has, and
// conclude drops its failures, since the caller gets them in the results.
func (m failureMode) conclude(g *sched.Group) bool {
	if m == keepGoing {
		g.ForgetFailures()
	}
	return !g.Failed()
}
