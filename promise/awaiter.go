package promise

import (
	"context"

	"github.com/cotask/cotask/internal/sched"
)

// An Awaiter is an event that a task can wait for by calling [Await]. Implement Awaiter when the
// source of the event must be told that the task has stopped waiting, for example to unregister a
// callback. Otherwise a [Promise] is simpler.
//
// If an Awaiter also implements [Blocker], the Suspend hook receives it in [Info].Blocker.
type Awaiter[T any] interface {
	// Ready reports whether the event has already happened, so that Result can be called without
	// waiting. Ready must have no side effects, because Await calls it before checking for
	// cancellation.
	Ready() bool

	// Suspend arranges for wake to be called when the event happens. wake may be called before
	// Suspend returns, and from any goroutine. Calls of wake after the first are ignored.
	//
	// If the context is cancelled before wake is called, Await calls abort, once. abort should try
	// to undo what Suspend arranged. It must return true if it succeeded, so that waiting has had
	// no effect. It must return false if it is too late, because wake has been called or is going
	// to be called. A nil abort is treated as one that returns true.
	Suspend(wake func()) (abort func() bool)

	// Result returns the outcome of the event. Await calls Result after Ready has returned true, or
	// after wake has been called.
	Result() (T, error)
}

// Await waits for the event a, and returns what a.Result returns. The calling task gives up its
// turn on its executor while it waits. Await panics if a is nil.
//
// What cancellation does depends on when it comes:
//
//   - If a is ready, Await returns its result even if ctx is cancelled.
//   - If a is not ready and ctx is already cancelled, Await returns the cancellation error without
//     calling a.Suspend.
//   - If ctx is cancelled while Await is waiting, Await calls the abort function that a.Suspend
//     returned. If abort returns true, Await returns the cancellation error. If abort returns
//     false, Await goes on waiting and returns the result, so that the result is not lost.
func Await[T any](ctx context.Context, a Awaiter[T]) (T, error) {
	if a == nil {
		panic("promise: Await with a nil Awaiter")
	}
	if !a.Ready() {
		blocker, _ := a.(Blocker)
		if err := suspend(ctx, blocker, a.Suspend); err != nil {
			var zero T
			return zero, err
		}
	}
	return a.Result()
}

func suspend(ctx context.Context, blocker Blocker, begin func(wake func()) (abort func() bool)) error {
	at, err := AwaitTransform(ctx, OpAwaiter)
	if err != nil {
		return err
	}
	woken := new(sched.Event)
	abort := begin(woken.Set)
	wait := sched.Wait[struct{}]{Site: sched.Site(at), Op: string(OpAwaiter), Blocker: blocker}
	if err := woken.Wait(wait); err == nil || abort == nil || abort() {
		return err
	}
	wait.Insist = true // it is too late to withdraw, so the wake is on its way
	return woken.Wait(wait)
}
