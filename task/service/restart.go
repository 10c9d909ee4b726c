package service

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/failure/errlist"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/task"
)

// A runFailed is what Retry sees in place of a run's error, which may be Permanent.
type runFailed struct{ hint time.Duration }

func (runFailed) Error() string               { return "the part has failed" }
func (f runFailed) RetryAfter() time.Duration { return f.hint }

// standIn cuts a long RetryAfter short, since Retry would give up on it.
func (in *instance) standIn(failure error) runFailed {
	hinted, ok := errtree.Find[interface{ RetryAfter() time.Duration }](failure)
	if !ok || in.every != nil {
		return runFailed{}
	}
	return runFailed{min(errtree.Ask(hinted.RetryAfter), cmp.Or(in.Restart.MaxDelay, 30*time.Second))}
}

// supervise runs the part until it succeeds, fails for good or is stopped.
func (in *instance) supervise(ctx context.Context) (failure error) {
	_, failure = in.runOnce(ctx)
	// Each Retry begins with the failure that has led to it, and ends after a healthy run.
	for healthy := in.Restart.MaxAttempts != 0; healthy && failure != nil; {
		healthy = false
		ended := newTask("restart "+in.Name, in.runSource(), func(ctx context.Context) error {
			if failure == nil {
				if healthy, failure = in.runOnce(ctx); healthy || failure == nil {
					return nil
				}
			}
			return in.standIn(failure)
		}).CancelOn(in.stopping.Token()).Retry(in.restartPolicy(&failure)).AwaitTry(ctx)
		refusal := errlist.WithoutAny(ended.Err(), isOwnError)
		if errtree.Is(refusal, failure) { // OnRetry may have wrapped it
			failure = nil
		}
		failure = errlist.Combine(failure, refusal)
	}
	return failure
}

// isOwnError reports whether an error from Retry is a stand-in or the stop, and so tells nothing new.
func isOwnError(err error) bool {
	_, isStandIn := errtree.Find[runFailed](err)
	return isStandIn || errtree.Is(err, errStopping)
}

// restartPolicy returns Restart, with its functions given *failure. It clears that once a restart
// is decided, so that a stop during the delay is a clean one.
func (in *instance) restartPolicy(failure *error) task.RetryPolicy {
	p := in.Restart
	if in.every != nil {
		p.InitialDelay, p.MaxDelay = time.Nanosecond, time.Nanosecond // zero would mean the defaults
	}
	p.RetryIf = func(error) bool { return in.Restart.RetryIf == nil || in.Restart.RetryIf(*failure) }
	p.OnRetry = func(ctx context.Context, inARow int, _ error) (refusal error) {
		if in.Restart.OnRetry == nil {
			slog.ErrorContext(ctx, "cotask: part failed, and will be restarted", "part", in.Name, "in_a_row", inARow, "error", *failure)
		} else {
			refusal = in.Restart.OnRetry(ctx, inARow, *failure)
		}
		if refusal == nil || cancel.Is(ctx, refusal) {
			*failure = nil
		}
		return refusal
	}
	return p
}

// runOnce calls Run. An echo of the stop is no failure.
func (in *instance) runOnce(ctx context.Context) (healthy bool, failure error) {
	if !in.beginRun() {
		return false, nil
	}
	var readyAt atomic.Pointer[time.Time]
	ready := func() {
		if readyAt.CompareAndSwap(nil, new(time.Now())) {
			in.becomeReady()
		}
	}
	ctx, release := cancel.Merge(context.WithoutCancel(ctx), in.runs.Token())
	result := newTask(in.Name, in.runSource(), func(ctx context.Context) error { return in.Run(ctx, ready) }).NewTrace().AwaitTry(ctx)
	since := readyAt.Load()
	switch {
	case result.Err() != nil:
		failure = in.withoutStop(errlist.Without(result.Err(), func(err error) bool { return cancel.Is(ctx, err) }), context.Canceled)
		release()
	case since != nil && (in.isConsumer || in.Restart.MaxAttempts != 0) && in.service.up.Err() == nil:
		failure = ErrReturned
		release()
	default: // ctx lasts until the part is stopped
		in.becomeReady()
	}
	return since != nil && time.Since(*since) >= in.Healthy, in.service.withoutTerminations(ctx, failure)
}
