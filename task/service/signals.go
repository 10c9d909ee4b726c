package service

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/failure/errlist"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/task"
)

// RunUntilSignal is like [Run], but also begins to stop when the process receives SIGINT or
// SIGTERM. A second signal ends the process immediately. The first signal never ends the process,
// even if the service is already stopping for another reason.
//
// RunUntilSignal cannot be used in a testing/synctest bubble. Use Run there.
//
// Cancellation: as with Run, cancelling ctx begins the orderly shutdown, and RunUntilSignal returns
// when every part has ended.
func RunUntilSignal(ctx context.Context, parts ...Part) error {
	signalled, stopCatching := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stopCatching()
	defer context.AfterFunc(signalled, stopCatching)()
	ctx, release := cancel.Merge(ctx, cancel.FromContext(signalled))
	defer release()
	return Run(ctx, parts...)
}

// signalLag is how much later than one of its commands the service may notice a signal that was
// sent to both.
const signalLag = 250 * time.Millisecond

// withoutTerminations removes from a part's error each command that died of SIGTERM or SIGINT, if the
// service is stopping. systemd signals every process of a unit at once, so such a command has not
// failed. If s is nil, err is returned as it is.
func (s *service) withoutTerminations(ctx context.Context, err error) error {
	rest := errlist.WithoutAny(err, cancelerr.IsTermination)
	if s == nil || errtree.Same(rest, err) || !s.stopsSoon(ctx) {
		return err
	}
	return rest
}

// stopsSoon reports whether the service has begun to stop, or is asked to within signalLag. A stop
// that another part's failure begins in that time does not count, since the command's death may have
// caused that failure.
func (s *service) stopsSoon(ctx context.Context) bool {
	if s.up.Err() != nil {
		return true
	}
	ctx, release := cancel.Merge(context.WithoutCancel(ctx), cancel.FromContext(s.outside))
	defer release()
	_ = task.Sleep(ctx, signalLag)
	return s.outside.Err() != nil
}
