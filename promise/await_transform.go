package promise

import (
	"context"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/cancelerr"
	"github.com/cotask/cotask/internal/sched"
)

// Awaiting is what AwaitTransform hands on to whatever is awaited. It is low-level.
type Awaiting struct{ sched.Site }

// Token returns the cancellation that the wait goes on under.
func (a Awaiting) Token() cancel.Token { return cancel.FromContext(a.Context()) }

// Executor returns the current executor: where a child starts, and the wait resumes.
// It is that of the calling goroutine, whichever context was passed.
func (Awaiting) Executor() executor.Executor { return sched.CurrentExecutor() }

// AwaitTransform is the way into every wait. It runs the Await hooks, and then checks the
// safe point. What it returns is valid even with an error. It is low-level.
func AwaitTransform(ctx context.Context, op Op) (Awaiting, error) {
	if site, ok := sched.OfBody(ctx); ok && site.Bare() != nil && site.Bare().Err() == nil {
		return Awaiting{site}, nil // as below, but with no further call
	}
	return transform(ctx, op)
}

func transform(ctx context.Context, op Op) (Awaiting, error) {
	site := sched.Locate(ctx)
	if o := site.Observers(); o != nil && o.Awaits {
		var err error
		if site, err = o.Hooks.(hookList).await(site, op); err != nil {
			return Awaiting{site}, err
		}
	}
	if site.Cancelled() {
		return Awaiting{site}, cancelerr.Err(site.Context())
	}
	return Awaiting{site}, nil
}
