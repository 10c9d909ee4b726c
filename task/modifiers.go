package task

import (
	"context"
	"fmt"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/trycontainer"
)

// On runs the task, with the modifiers to its left, on e. The tasks that it
// awaits inherit e, and its owner goes on where it was.
//
// A task that is cancelled while it is queued for its first turn is withdrawn,
// and its error matches ErrNotStarted.
func (t *Task[T]) On(e executor.Executor) *Task[T] {
	t.mustBeModifiable("On", e == nil, "executor")
	t.promise.Bind(e)
	return t
}

// Timeout cancels the task, with the modifiers to its left, d after it begins,
// and still waits for it. A body that succeeds late has succeeded. Any error that comes
// late is a net.Error that matches context.DeadlineExceeded, names the task and d, and
// wraps what the body returned.
//
// So On(e).Timeout(d) counts the time spent queued, and Timeout(d).On(e) does not.
func (t *Task[T]) Timeout(d time.Duration) *Task[T] {
	t.mustBeModifiable("Timeout", false, "")
	t.promise.Wrap(func(ctx context.Context, inner promise.Inner[T]) trycontainer.Try[T] {
		region := openRegion(ctx)
		region.Signal().SetTimeout(d, &timeoutError{inner.Name(), d})
		return runInside(region, inner, func(err error) error {
			if why := region.Signal().Expired(); why != nil {
				return cancel.TimedOut(why, err)
			}
			return promise.Explain(region.Context(), err)
		})
	})
	return t
}

type timeoutError struct {
	task  string
	after time.Duration
}

func (e *timeoutError) Error() string {
	return fmt.Sprintf("task %q timed out after %v", e.task, e.after)
}

// CancelOn cancels the task, with the modifiers to its left, when token fires as
// well as when its owner's context does. A Retry to its right then gives up.
func (t *Task[T]) CancelOn(token cancel.Token) *Task[T] {
	t.mustBeModifiable("CancelOn", false, "")
	t.promise.AddToken(token)
	t.promise.Wrap(func(ctx context.Context, inner promise.Inner[T]) trycontainer.Try[T] {
		region := openRegion(ctx)
		region.Signal().AddTokens(token)
		return runInside(region, inner, func(err error) error { return promise.Explain(region.Context(), err) })
	})
	return t
}

func openRegion(ctx context.Context) *promise.Region {
	site, region := promise.Locate(ctx), new(promise.Region)
	region.Open(&site)
	return region
}

func runInside[T any](region *promise.Region, inner promise.Inner[T], explain func(error) error) trycontainer.Try[T] {
	defer region.Close()
	result := inner.Run(region.Context())
	if v, err := result.Get(); err != nil && !result.Unwound() {
		return trycontainer.Of(v, explain(err))
	}
	return result
}

// OnDiscard calls fn with a value that the body returned with a nil error but
// that will not be delivered: a sibling failed, it lost a race, or a clean-up
// failed. The call comes before the owner returns. Use it to close or roll back.
func (t *Task[T]) OnDiscard(fn func(T)) *Task[T] {
	t.mustBeModifiable("OnDiscard", fn == nil, "function")
	t.promise.OnDiscard(fn)
	return t
}

// Finally calls fn with the task's result, once, after the clean-ups and before
// the owner goes on, even if the body never began. A value that it sees may yet
// be discarded. Several are called in the order given.
func (t *Task[T]) Finally(fn func(trycontainer.Try[T])) *Task[T] {
	t.mustBeModifiable("Finally", fn == nil, "function")
	t.promise.Finally(fn)
	return t
}

func (t *Task[T]) mustBeModifiable(call string, argIsNil bool, arg string) {
	if t.promise.Frame().Claimed() {
		panic(fmt.Sprintf("task: %s on task %q, which already has an owner", call, t.name()))
	}
	if argIsNil {
		panicNil(call, t.name(), arg)
	}
}
