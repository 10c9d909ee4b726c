package safepoint

import (
	"context"
	"time"

	"github.com/cotask/cotask/internal/sched"
)

// Shield returns a context with the values of ctx and no deadline, which is
// cancelled grace after ctx is, or grace from now if ctx is cancelled already.
// Call the CancelFunc when the shielded work is done.
//
// Running out of grace is a failure of its own, and no echo of ctx's
// cancellation. The error matches both that and context.DeadlineExceeded.
func Shield(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	return sched.Shield(ctx, grace)
}
