package safepoint

import (
	"context"
	"time"

	"github.com/cotask/cotask/internal/sched"
)

// Shield returns a context that stays live for a grace period after ctx is cancelled, so that a step
// which must not be left half done can finish. The grace period begins when ctx is cancelled, or at
// once if ctx is already cancelled. When the grace period runs out, the returned context is
// cancelled too. The returned context has the values of ctx, and has no deadline.
//
// Call the returned CancelFunc when the shielded work is done.
//
// Running out of the grace period is a failure in its own right, which a group of tasks reports and
// does not drop as a mere result of the cancellation of ctx. The error that [Check] and other cotask
// functions then return matches both the cancellation of ctx and [context.DeadlineExceeded], and so
// does [context.Cause]. The Err method of the returned context gives a plain [context.Canceled],
// which does not show that the grace period ran out. If the shielded work may return that plain
// error, pass the work's error and the returned context to
// [github.com/cotask/cotask/cancel.Echo], which adds the cause.
func Shield(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	return sched.Shield(ctx, grace)
}
