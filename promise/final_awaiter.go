package promise

import (
	"github.com/cotask/cotask/internal/sched"
)

// A FinalAwaiter ends every task, whether or not the body began. In this order, it
//
//  1. runs the cleanups, last first, and joins their failures to the result;
//  2. calls the Finally functions;
//  3. calls the Finish hooks, and ends the span;
//  4. publishes the result, and resumes the parent or stops. A task that was called on its parent's
//     goroutine simply returns. A task that has its own goroutine tells its owner, passes on its
//     turn and wakes those who wait for it, and then the goroutine stops.
//
// Step 1 is also taken after each attempt, inside the modifiers, and most cleanups run there.
//
// It is low-level, and has no exported methods, since a TaskPromise runs it.
type FinalAwaiter struct {
	task   *sched.Task
	parent sched.Parent // nil if the task was called on its parent's goroutine
}

// end takes the four steps. The first three call the user's code. runtime.Goexit cannot be stopped,
// so the later steps are deferred, and are written here from last to first.
func (fa FinalAwaiter) end() {
	t, f := fa.task, fa.task.Frame()
	defer fa.resume()
	if seen := f.Observation(); seen != nil {
		defer finishObserving(t, seen)
	}
	defer t.Close()
	if t.Options != nil {
		defer t.RunCallbacks(f, t.Options.Finally)
	}
	t.CleanUp(f)
}

func (fa FinalAwaiter) resume() {
	fa.task.End()
	if fa.parent != nil {
		fa.parent.Resume()
	}
}
