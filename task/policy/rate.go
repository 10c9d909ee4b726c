package policy

import (
	"context"
	"errors"
	"fmt"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/errtree"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
)

// ErrRateLimited matches the error of a task that a Limiter would not wait for, as when its
// turn would come after the deadline.
var ErrRateLimited = errors.New("refused by a rate limit")

// A Limiter paces calls, as a *rate.Limiter of x/time does.
type Limiter interface {
	// Allow takes a token if there is one now.
	Allow() bool

	// Wait takes a token once there is one. With an error it has taken none.
	Wait(ctx context.Context) error
}

// RateLimit returns a policy that takes a token from l before each call. It waits for that
// without the executor's turn.
//
// Cancellation: it is a safe point, and with an error the task has not begun and has taken no token.
func RateLimit(l Limiter) task.Policy {
	if l == nil {
		panic("policy: RateLimit with a nil limiter")
	}
	if bucket, ok := l.(tokenBucket); ok {
		l = queuedBucket{bucket, errtree.Identity(l)}
	}
	return func(ctx context.Context, call func(context.Context) error) error {
		err := safepoint.Check(ctx)
		if err == nil && !l.Allow() {
			err = task.Blocking(ctx, func() error { return awaitToken(ctx, l) })
		}
		if err != nil {
			return err
		}
		return call(ctx)
	}
}

func awaitToken(ctx context.Context, l Limiter) error {
	err := l.Wait(ctx)
	if err == nil || cancel.Is(ctx, err) {
		return cancel.Echo(ctx, err)
	}
	return fmt.Errorf("%w: %w", ErrRateLimited, err)
}
