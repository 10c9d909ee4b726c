package promise

import (
	"context"

	"github.com/cotask/cotask/internal/always"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/trycontainer"
)

// A FinalAwaiter ends every task, whether or not the body began. In this order, it
//
//  1. runs the clean-ups, last first, and joins their failures to the result;
//  2. calls the Finally functions;
//  3. calls the Finish hooks, and ends the span;
//  4. publishes the result, and resumes the parent or stops. A task that was called on its parent's
//     goroutine simply returns. A task that has its own goroutine tells its owner, passes on its
//     turn and wakes those who wait for it, and then the goroutine stops.
//
// Step 1 is also taken after each attempt, inside the modifiers, and most clean-ups run there.
//
// It is low-level, and has no exported methods, since a TaskPromise runs it.
type FinalAwaiter[T any] struct {
	promise  *running[T]
	exit     sched.Exit
	hasValue bool // the body has succeeded, and its value has not been discarded
}

// init readies fa for the outcome that the task r has so far, which came from ctx.
func (fa *FinalAwaiter[T]) init(ctx context.Context, r *running[T]) {
	t := r.task()
	fa.promise, fa.hasValue = r, t.Outcome.Err() == nil
	fa.exit.Frame, fa.exit.Context, fa.exit.Outcome = t.Frame(), ctx, &t.Outcome
}

// end takes the four steps. The first three call the user's code. runtime.Goexit cannot be stopped,
// so the later steps are deferred, and are written here from last to first.
func (fa *FinalAwaiter[T]) end(parent sched.Parent) {
	defer fa.resume(parent)
	if seen := fa.exit.Frame.Observation(); seen != nil {
		defer finishObserving(fa.promise.task(), seen)
	}
	if c := fa.promise.callbacks; c != nil {
		defer fa.callFinally(c)
	}
	defer fa.releaseIfFailed()
	fa.exit.CleanUp(true)
}

// endAttempt takes the first step for one attempt, and returns the outcome for the modifiers to see.
func (fa *FinalAwaiter[T]) endAttempt() sched.Outcome {
	if !fa.hasValue || fa.exit.Frame.NeedsExit() {
		fa.cleanUpAttempt()
	}
	return fa.promise.task().EndAttempt()
}

func (fa *FinalAwaiter[T]) cleanUpAttempt() {
	defer fa.exit.Done()
	defer fa.releaseIfFailed()
	fa.exit.CleanUp(false)
}

// unwind records that the body or a modifier did not return. recovered is the result of recover.
func (fa *FinalAwaiter[T]) unwind(recovered any) {
	fa.promise.takeValue() // it can only be that of an earlier attempt
	fa.hasValue = false
	later := fa.exit.Frame.Recovered(recovered)
	if *fa.exit.Outcome == (sched.Outcome{}) {
		*fa.exit.Outcome = later
	} else {
		fa.exit.Fail(later)
	}
}

// releaseIfFailed lets go of what a task that has failed will not deliver: its Keeps, and any value
// that the failure has displaced.
func (fa *FinalAwaiter[T]) releaseIfFailed() {
	r := fa.promise
	switch {
	case fa.exit.Outcome.Err() == nil:
	case fa.hasValue:
		fa.hasValue = false
		r.task().SetFate(sched.Spoiled)
		r.discard(&fa.exit, r.takeValue())
	case fa.exit.Context != fa.exit.Frame || !fa.exit.Frame.IsPlain(): // else no frame of the task can have a Keep or an Undo
		r.task().LetGo(&fa.exit)
	}
}

func (fa *FinalAwaiter[T]) callFinally(c *callbacks[T]) {
	defer fa.releaseIfFailed()
	always.Each(len(c.finally), func(i int) {
		result := fa.promise.Ended()
		if result.Unwound() {
			result = trycontainer.WithValue(result, *new(T))
		}
		fa.exit.Guard(func() error { c.finally[i](result); return nil })
	})
}

func (fa *FinalAwaiter[T]) resume(parent sched.Parent) {
	fa.exit.Done()
	r, t := fa.promise, fa.promise.task()
	if fa.hasValue {
		t.SetFate(sched.Undecided) // a modifier may have replaced a value that was discarded
	}
	r.body, r.voidBody = nil, nil
	if c := r.callbacks; c != nil {
		c.finally = nil
		if !fa.hasValue {
			c.onDiscard = nil
		}
	}
	t.End()
	if parent != nil {
		parent.Resume()
	}
}
