package service

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/multierr"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/task"
)

// A runFailed is what Retry sees in place of a run's error, which may be Permanent.
type runFailed struct{ hint time.Duration }

func (runFailed) Error() string               { return "the part has failed" }
func (f runFailed) RetryAfter() time.Duration { return f.hint }

// standIn cuts a long RetryAfter short, since Retry would give up on it.
func (in *instance) standIn(failure error) runFailed {
	var hinted interface{ RetryAfter() time.Duration }
	if !errors.As(failure, &hinted) {
		return runFailed{}
	}
	return runFailed{min(hinted.RetryAfter(), cmp.Or(in.Restart.MaxDelay, 30*time.Second))}
}

// supervise runs the part until it succeeds, fails for good or is stopped.
func (in *instance) supervise(ctx context.Context) (failure error) {
	_, failure = in.runOnce(ctx)
	// Each Retry begins with the failure that has led to it, and ends after a healthy run.
	for healthy := in.Restart.MaxAttempts != 0; healthy && failure != nil; {
		healthy = false
		ended := task.NewVoid("restart "+in.Name, func(ctx context.Context) error {
			if failure == nil {
				if healthy, failure = in.runOnce(ctx); healthy || failure == nil {
					return nil
				}
			}
			return in.standIn(failure)
		}).CancelOn(in.restarts.Token()).Retry(in.restartPolicy(&failure)).AwaitTry(ctx)
		for _, err := range multierr.Errors(ended.Err()) {
			if _, known := errors.AsType[runFailed](err); known || errors.Is(err, errStopping) {
				continue
			}
			if errors.Is(err, failure) { // a refusal by OnRetry may wrap it
				failure = nil
			}
			failure = multierr.Append(failure, err)
		}
	}
	return failure
}

// restartPolicy returns Restart, with its functions given *failure. It clears that once a restart
// is decided, so that a stop during the delay is a clean one.
func (in *instance) restartPolicy(failure *error) task.RetryPolicy {
	p := in.Restart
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
	var readyAt atomic.Pointer[time.Time]
	ready := func() {
		readyAt.CompareAndSwap(nil, new(time.Now()))
		in.ready.Set()
	}
	ctx, release := cancel.Merge(context.WithoutCancel(ctx), in.runs.Token())
	result := task.NewVoid(in.Name, func(ctx context.Context) error { return in.Run(ctx, ready) }).NewTrace().AwaitTry(ctx)
	failure = multierr.Combine(slices.DeleteFunc(multierr.Errors(result.Err()), func(err error) bool { return cancel.Is(ctx, err) })...)
	switch {
	case result.Err() != nil:
		release()
	case ctx.Err() == nil: // and it lasts until the part is stopped
		ready()
	}
	since := readyAt.Load()
	return since != nil && time.Since(*since) >= in.Healthy, failure
}
