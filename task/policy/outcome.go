package policy

import (
	"context"
	"slices"

	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/failure/errlist"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/task"
)

// isBackendsFailure reports whether the error of a call under ctx counts against the backend.
func isBackendsFailure(ctx context.Context, err error) bool {
	return !wasCancelled(ctx) && !wasRefused(err) && !wasWithdrawn(ctx, err)
}

// wasCancelled reports whether the caller has given up for any reason but a deadline. It may have
// done so through ctx, or through a CancelOn, as the context of a taskhttp request does.
func wasCancelled(ctx context.Context) bool {
	if ctx.Err() != nil {
		return !cancelerr.RanOutOfTime(ctx)
	}
	// A token whose cause is a deadline, as for an idle timeout, counts as that deadline.
	byToken := cancelerr.Err(sched.OwnContext(ctx))
	return byToken != nil && !errtree.Is(byToken, context.DeadlineExceeded)
}

// wasRefused reports whether all that err says is that a policy let nothing be sent. A Retry may
// have added why it gave up.
func wasRefused(err error) bool {
	isOther := func(err error) bool {
		return !errtree.Is(err, task.ErrRefused) && !errtree.Is(err, ErrBudgetSpent) && !cancelerr.IsBare(err)
	}
	isRefusal := func(err error) bool { return errtree.Is(err, task.ErrRefused) }
	return slices.ContainsFunc(errlist.Head(err), isRefusal) && !slices.ContainsFunc(errlist.Head(err), isOther)
}

// wasWithdrawn reports whether the task in ctx was still queued for an executor. ErrNotStarted
// alone cannot tell, since a body may return that of a task which it awaited.
func wasWithdrawn(ctx context.Context, err error) bool {
	frame := sched.Locate(ctx).Frame()
	return frame != nil && !frame.Began() && errtree.Is(err, task.ErrNotStarted)
}
