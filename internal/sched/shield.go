package sched

import (
	"context"
	"fmt"
	"time"

	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/failure/errtree"
)

// Shield is safepoint.Shield. Every cleanup runs under one too.
func Shield(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	// A shield is two layers. The upper one still has the cancellation of ctx, which a Keep looks at in
	// order to find a context.WithoutCancel above the shield.
	site := Locate(ctx)
	shield := Locate(site.layer()).layer()
	signal, cancel := context.WithCancelCause(context.Background())
	shield.signal = signal
	if seen := site.frame.RunningTask().Observation(); seen != nil && site.Hooks() != nil { // an Undo may outlast its task
		seen.Shields.Add(1)
		context.AfterFunc(signal, func() { seen.Shields.Add(-1) })
	}

	runOut := func() { cancel(Because(graceError{grace, cancelerr.Err(ctx)})) }
	if grace <= 0 && site.Cancelled() {
		runOut()
	}
	stop := context.AfterFunc(ctx, func() {
		timer := time.NewTimer(grace)
		defer timer.Stop()
		select {
		case <-timer.C:
			runOut()
		case <-signal.Done():
		}
	})
	return shield, func() {
		stop()
		cancel(nil)
	}
}

type graceError struct {
	grace time.Duration
	after error
}

func (e graceError) Error() string {
	return fmt.Sprintf("%v of grace ran out after: %s", e.grace, errtree.Text(e.after))
}

func (e graceError) Is(target error) bool { return target == context.DeadlineExceeded }
func (e graceError) Unwrap() error        { return e.after }
