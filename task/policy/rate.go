package policy

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
)

// ErrRateLimited matches the error of a task that a Limiter would not wait for, as when its
// turn would come after the deadline or the [MaxWait].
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
func RateLimit(l Limiter, opts ...RateOption) task.Policy {
	if l == nil {
		panic("policy: RateLimit with a nil limiter")
	}
	o := rateOptions{maxWait: noMaxWait}
	for _, opt := range opts {
		if opt == nil {
			panic("policy: RateLimit with a nil option")
		}
		opt(&o)
	}
	if bucket, ok := l.(tokenBucket); ok {
		l = queuedBucket{bucket, errtree.Identity(l), o.maxWait}
	} else if o.maxWait != noMaxWait {
		l = impatientLimiter{l, o.maxWait}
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

// A RateOption configures [RateLimit].
type RateOption func(*rateOptions)

type rateOptions struct{ maxWait time.Duration }

const noMaxWait time.Duration = -1

// MaxWait refuses a task at once, taking no token, if it would have to wait longer than d for one. With
// zero no task ever waits, which suits a server that answers 429. MaxWait panics if d is negative.
//
// The wait of a *rate.Limiter is worked out when the task arrives, at the rate that it has then. Any other
// Limiter is given a context that ends after d, and so refuses at once only if it reads that deadline.
func MaxWait(d time.Duration) RateOption {
	if d < 0 {
		panic(fmt.Sprintf("policy: MaxWait of %v", d))
	}
	return func(o *rateOptions) { o.maxWait = d }
}

var errWaitTooLong = errors.New("the wait for a token would be too long")

// An impatientLimiter gives up a wait after maxWait.
type impatientLimiter struct {
	Limiter
	maxWait time.Duration
}

func (l impatientLimiter) Wait(ctx context.Context) error {
	if l.maxWait == 0 {
		return errWaitTooLong
	}
	limited, release := context.WithTimeout(ctx, l.maxWait)
	defer release()
	err := l.Limiter.Wait(limited)
	if cancel.Is(limited, err) && !cancel.Is(ctx, err) {
		return errWaitTooLong // the task has not timed out, so its error must not say so
	}
	return err
}

func awaitToken(ctx context.Context, l Limiter) error {
	err := l.Wait(ctx)
	if err == nil || cancel.Is(ctx, err) {
		return cancel.Echo(ctx, err)
	}
	return fmt.Errorf("%w: %w", ErrRateLimited, err)
}
