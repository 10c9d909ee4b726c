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

// ErrRateLimited matches the error of a task that a [RateLimit] policy has refused, for example
// because the task would have had to wait past its deadline or for longer than [MaxWait].
var ErrRateLimited = errors.New("refused by a rate limit")

// A Limiter is a rate limiter. It hands out tokens over time, and each token permits one call.
// *Limiter in golang.org/x/time/rate implements it.
type Limiter interface {
	// Allow takes a token if one is available now, and reports whether it did.
	Allow() bool

	// Wait waits until a token is available, and takes it. If Wait returns an error, it must not
	// have taken a token.
	Wait(ctx context.Context) error
}

// RateLimit returns a policy that takes a token from the rate limiter l before it runs a task. If
// no token is available, the task waits, and does not count against its executor's limit meanwhile.
// RateLimit panics if l or an option is nil.
//
// With a *rate.Limiter from golang.org/x/time/rate, tasks wait in order of arrival. A task whose
// token would come after the task's deadline is refused at once with [ErrRateLimited]. With any
// other Limiter, the policy calls l.Wait once for each task that has to wait.
//
// If a task's context is already cancelled, or is cancelled while the task waits, the task fails
// without having started and takes no token from l.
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

// MaxWait returns an option that limits how long a task may wait for the rate limiter. A task that
// would have to wait longer than d is refused at once with [ErrRateLimited], and takes no token
// from the limiter. If d is zero, no task ever waits, which suits a server that answers 429 Too
// Many Requests. MaxWait panics if d is negative.
//
// For a *rate.Limiter, the waiting time is calculated when the task arrives, from the limiter's
// rate at that moment. The Wait method of any other [Limiter] gets a context with a timeout of d.
// Such a limiter refuses the task at once only if it looks at the context's deadline; otherwise the
// task is refused after d.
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
