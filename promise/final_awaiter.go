package promise

import (
	"github.com/cotask/cotask/internal/sched"
)

// A FinalAwaiter takes the steps that end every task, whether or not the task's body started:
//
//  1. It runs the task's cleanups, newest first, and joins their errors to the task's result.
//  2. It calls the functions that were given to the task's Finally method.
//  3. It calls the Finish hooks, and ends the task's span.
//  4. It publishes the result. A task that was called on its parent's goroutine then simply returns
//     to the parent. A task that has its own goroutine notifies its owner, gives up its turn and
//     wakes the callers that are waiting for it, and then the goroutine exits.
//
// Most cleanups have already run by then, because step 1 is also taken at the end of each attempt,
// before a modifier such as Retry or Timeout sees the attempt's result.
//
// FinalAwaiter is low-level. Programs do not need it, and it may change in any version. It has no
// exported methods, because only a [TaskPromise] runs it.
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
	t.Cleanup(f)
}

func (fa FinalAwaiter) resume() {
	fa.task.End()
	if fa.parent != nil {
		fa.parent.Resume()
	}
}
