package promise

import (
	"context"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/sched"
)

// Awaiting is what AwaitTransform hands to a wait: its cancellation token and the current executor.
// It is low-level, and is valid only on the goroutine that it was made on.
type Awaiting site

// The other packages of cotask convert an Awaiting to this, which has the methods for waiting.
type site = sched.Site

// Context returns the wait's cancellation token: the context that the wait goes on under.
func (a Awaiting) Context() context.Context { return sched.Site(a).Context() }

// Executor returns the current executor, where new tasks start and where the wait resumes.
// That is the executor of the calling goroutine, whichever context was passed.
func (a Awaiting) Executor() executor.Executor { return sched.Site(a).Executor() }

// AwaitTransform is the way into every wait. It finds the current executor, calls the Await hooks,
// and checks the safe point: an error means that the wait must not begin. The Awaiting is valid
// even with an error. It is low-level.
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
