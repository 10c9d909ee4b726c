package promise

import (
	"context"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/sched"
)

// An Awaiting holds what a call needs in order to wait: the context to wait under, and the current
// executor. [AwaitTransform] returns one. An Awaiting is valid only on the goroutine that called
// AwaitTransform.
//
// Awaiting is low-level. Programs do not need it, and it may change in any version.
type Awaiting site

// The other packages of cotask convert an Awaiting to this, which has the methods for waiting.
type site = sched.Site

// Context returns the context to wait under, which serves as the cancellation token of the call. It
// is the context that was passed to [AwaitTransform], unless an Await hook replaced that context.
func (a Awaiting) Context() context.Context { return sched.Site(a).Context() }

// Executor returns the current executor. New tasks start on this executor, and the caller continues
// on it after waiting. The current executor belongs to the calling goroutine, and does not depend
// on which context was passed to [AwaitTransform].
func (a Awaiting) Executor() executor.Executor { return sched.Site(a).Executor() }

// AwaitTransform is the safe point with which cotask's waiting functions begin. It finds the
// current executor, calls the Await hooks with op, and then checks whether the context has been
// cancelled. AwaitTransform itself does not wait.
//
// If a hook returns an error or the context has been cancelled, AwaitTransform returns that error,
// and the caller must not begin to wait. The [Awaiting] is valid even then.
//
// AwaitTransform is low-level, and may change in any version. To wait for an event of your own, use
// a [Promise] or [Await].
func AwaitTransform(ctx context.Context, op Op) (_ Awaiting, err error) {
	at := sched.Locate(ctx)
	if at.Hooks() != nil {
		at, err = hooksAt(at).await(at, op)
	}
	if err == nil {
		at.RaiseRefusal()
		err = at.Err()
	}
	return Awaiting(at), err
}
