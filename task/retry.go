package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/errlist"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/trycontainer"
)

// A RetryPolicy says how often and how soon a task is tried again.
//
// The delay doubles after each attempt, from InitialDelay up to MaxDelay, and is
// then drawn at random from between half and all of that. If the error has a
// method RetryAfter() time.Duration, that is the delay instead.
type RetryPolicy struct {
	MaxAttempts  int              // counts the first, and must be at least 1
	InitialDelay time.Duration    // zero means 100 ms
	MaxDelay     time.Duration    // zero means 30 s
	RetryIf      func(error) bool // nil means every error
}

const (
	defaultInitialDelay = 100 * time.Millisecond
	defaultMaxDelay     = 30 * time.Second
)

// Retry runs the body again after a failure, with its clean-ups and the modifiers
// to its left. So Timeout(d).Retry(p) limits each attempt, and Retry(p).Timeout(d)
// limits them all.
//
// A panic, a Permanent error and a cancellation from outside are not retried.
// The result is the last attempt's. If a cancellation cuts the retries short,
// the error holds the latest real failure as well.
func (t *Task[T]) Retry(p RetryPolicy) *Task[T] {
	t.mustBeModifiable("Retry", false, "")
	if p.MaxAttempts < 1 {
		panic(fmt.Sprintf("task: Retry on task %q with MaxAttempts %d; it counts the first attempt", t.name(), p.MaxAttempts))
	}
	if p.InitialDelay < 0 || p.MaxDelay < 0 {
		panic(fmt.Sprintf("task: Retry on task %q with a negative delay", t.name()))
	}
	t.promise.Wrap(func(ctx context.Context, inner promise.Inner[T]) trycontainer.Try[T] {
		var previous error
		for attempt := 1; ; attempt++ {
			result := inner.Run(ctx)
			v, err := result.Get()
			switch {
			case err == nil || result.Unwound():
				return result
			case cancel.Is(ctx, err):
				return trycontainer.Of(v, errlist.Combine(previous, promise.Explain(ctx, err)))
			case attempt == p.MaxAttempts || !p.retries(err):
				return result
			}
			site := promise.Locate(ctx)
			delay := p.delay(attempt, err, !site.Scheduled())
			if span := site.Span(); span != nil {
				span.Attempt(attempt, err, delay)
			}
			if stopped := Sleep(ctx, delay); stopped != nil {
				return trycontainer.Of(v, errlist.Combine(err, stopped))
			}
			previous = err
		}
	})
	return t
}

func (p RetryPolicy) retries(err error) bool {
	return !isPermanent(err) && (p.RetryIf == nil || p.RetryIf(err))
}

type retryAfterError interface {
	error
	RetryAfter() time.Duration
}

// delay returns how long to wait after the given attempt failed with err.
func (p RetryPolicy) delay(attempt int, err error, jitter bool) time.Duration {
	if hint, ok := errors.AsType[retryAfterError](err); ok {
		return hint.RetryAfter()
	}
	initial, limit := cmp.Or(p.InitialDelay, defaultInitialDelay), cmp.Or(p.MaxDelay, defaultMaxDelay)
	full := limit
	if doublings := attempt - 1; initial <= limit>>doublings { // cannot overflow, as initial<<doublings could
		full = initial << doublings
	}
	if !jitter {
		return full
	}
	// Drawing after the cap keeps clients spread out once they all reach it.
	return full - rand.N(full/2+1)
}

// Permanent marks err as one that trying again or elsewhere cannot cure. It ends
// Retry, Any, Quorum and Hedge at once, even when wrapped. The result has the
// message of err and matches it. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

func isPermanent(err error) bool {
	_, ok := errors.AsType[permanentError](err)
	return ok
}

// OrElse calls fn if the task, with the modifiers to its left, fails, and makes
// what fn returns the result. A panic or a cancellation from outside passes it by.
func (t *Task[T]) OrElse(fn func(error) (T, error)) *Task[T] {
	t.mustBeModifiable("OrElse", fn == nil, "function")
	t.promise.Wrap(func(ctx context.Context, inner promise.Inner[T]) trycontainer.Try[T] {
		result := inner.Run(ctx)
		// A failure that Retry has joined to a cancellation passes by too.
		if err := result.Err(); err != nil && !result.Unwound() && !holdsEcho(ctx, err) {
			return trycontainer.Of(fn(err))
		}
		return result
	})
	return t
}

func holdsEcho(ctx context.Context, err error) bool {
	return slices.ContainsFunc(errlist.Flatten(err), func(member error) bool { return cancel.Is(ctx, member) })
}
