package service

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"go.uber.org/multierr"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/task"
)

// errRunFailed is what Retry sees in place of a run's error, which may be Permanent.
var errRunFailed = errors.New("the part has failed")

// supervise runs the part until it succeeds, fails for good or is stopped.
func (in *instance) supervise(ctx context.Context) (failure error) {
	_, failure = in.runOnce(ctx)
	// Each Retry begins with the failure that has led to it, and ends after a healthy run.
	for healthy := in.Restart.MaxAttempts != 0; healthy && failure != nil; {
		healthy = false
		retried := task.NewVoid("restart "+in.Name, func(ctx context.Context) error {
			if failure == nil {
				if healthy, failure = in.runOnce(ctx); healthy || failure == nil {
					return nil
				}
			}
			return errRunFailed
		}).CancelOn(in.restarts.Token()).Retry(in.restartPolicy(&failure)).AwaitTry(ctx)
		if retried.Unwound() { // RetryIf or OnRetry has panicked
			return multierr.Append(failure, retried.Err())
		}
	}
	return failure
}

// restartPolicy returns Restart, with its functions given *failure. It clears that once a restart
// is decided, so that a stop during the delay is a clean one.
func (in *instance) restartPolicy(failure *error) task.RetryPolicy {
	p := in.Restart
	p.RetryIf = func(error) bool { return in.Restart.RetryIf == nil || in.Restart.RetryIf(*failure) }
	p.OnRetry = func(ctx context.Context, inARow int, _ error) error {
		if in.Restart.OnRetry == nil {
			slog.ErrorContext(ctx, "cotask: part failed, and will be restarted", "part", in.Name, "in_a_row", inARow, "error", *failure)
		} else if refusal := in.Restart.OnRetry(ctx, inARow, *failure); refusal != nil && !cancel.Is(ctx, refusal) {
			if errors.Is(refusal, *failure) {
				*failure = nil
			}
			*failure = multierr.Append(*failure, refusal)
			return refusal
		}
		*failure = nil
		return nil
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
	failure = task.NewVoid(in.Name, func(ctx context.Context) error {
		if err := in.Run(ctx, ready); !cancel.Is(ctx, err) {
			return err
		}
		return nil
	}).CancelOn(in.runs.Token()).NewTrace().AwaitTry(context.WithoutCancel(ctx)).Err()
	if failure == nil && in.runs.Token().Err() == nil {
		ready()
	}
	since := readyAt.Load()
	return since != nil && time.Since(*since) >= in.Healthy, failure
}
