package promise

import (
	"context"

	"github.com/cotask/cotask/internal/sched"
)

// An Awaiter is an event that a task can wait for with [Await]. If it is a [Blocker] too, hooks are given it.
type Awaiter[T any] interface {
	// Ready reports whether Result can be called without waiting. It must have
	// no side effects, because it is asked before the safe point.
	Ready() bool

	// Suspend begins the wait. It arranges for wake to be called, at once or
	// from any goroutine; repeats are ignored.
	//
	// If the wait is cancelled, abort is called, once. It returns true if it
	// withdrew the wait, which then had no effect, and false if it is too late:
	// wake has been or will be called. A nil abort always withdraws.
	Suspend(wake func()) (abort func() bool)

	// Result is called after Ready returned true, or after wake.
	Result() (T, error)
}

// Await waits for a, without the executor's turn, and returns its result.
//
// Cancellation: Await returns it only if a was not ready, and either never
// began the wait or withdrew it. Otherwise the result is kept.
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
