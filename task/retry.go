package task

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/cancelerr"
	"github.com/cotask/cotask/internal/errlist"
	"github.com/cotask/cotask/internal/errtree"
	"github.com/cotask/cotask/internal/sched"
)

// A RetryPolicy says how often and how soon a task is tried again.
//
// The delay doubles after each attempt, from InitialDelay up to MaxDelay, and is
// then drawn at random from between half and all of that.
//
// An error with a method RetryAfter() time.Duration asks for a longer delay: at least
// that, and up to a quarter more. If it asks for more than MaxDelay, the retries end.
type RetryPolicy struct {
	MaxAttempts  int              // counts the first, and must be at least 1, or NoLimit
	InitialDelay time.Duration    // zero means 100 ms
	MaxDelay     time.Duration    // zero means 30 s
	RetryIf      func(error) bool // nil means every error
	Budget       RetryBudget      // nil means that retries are free

	// OnRetry, if set, is called when that attempt, counted from 1, has failed with err and
	// there is going to be another. It may wait, as to renew a token, and the time counts
	// towards the delay. An error ends the retries, and joins err.
	OnRetry func(ctx context.Context, attempt int, err error) error
}

// A RetryBudget bounds the retries of many tasks together. Package policy has one.
type RetryBudget interface {
	// Earn is called when a task succeeds.
	Earn()

	// Spend is called before each retry. An error ends the retries, and joins the failure.
	Spend() error
}

const (
	defaultInitialDelay = 100 * time.Millisecond
	defaultMaxDelay     = 30 * time.Second
)

// Retry runs the body again after a failure, with its clean-ups and the modifiers
// to its left. So Timeout(d).Retry(p) limits each attempt, and Retry(p).Timeout(d)
// limits them all.
//
// A body that succeeded is not run again, even if a clean-up fails. Nor is one that
// ends in a panic, a Permanent error or a cancellation from outside.
//
// The result is the last attempt's. If a cancellation cuts the retries short, the error
// holds the latest real failure as well. If the deadline would come before the next
// attempt, Retry does not wait for it: the error matches context.DeadlineExceeded too.
func (t *Task[T]) Retry(p RetryPolicy) *Task[T] {
	t.mustBeModifiable("Retry", false, "")
	if p.MaxAttempts < 1 && p.MaxAttempts != NoLimit {
		panic(fmt.Sprintf("task: Retry on task %q with MaxAttempts %d; it counts the first attempt, or is task.NoLimit", t.name(), p.MaxAttempts))
	}
	if p.InitialDelay < 0 || p.MaxDelay < 0 {
		panic(fmt.Sprintf("task: Retry on task %q with a negative delay", t.name()))
	}
	m := &retry{policy: p}
	t.core().Wrap(&m.Modifier, m)
	return t
}

type retry struct {
	sched.Modifier
	policy RetryPolicy
}

func (m *retry) Run(ctx context.Context, inner sched.Inner) sched.Outcome {
	frame := inner.Task.Core().Frame()
	frame.MakeRetried()
	var previous error // of the latest attempt that was not refused, or else the first
	for attempt := 1; ; attempt++ {
		o := inner.Run(ctx)
		if o.Err() == nil && m.policy.Budget != nil {
			earn(ctx, m.policy.Budget, inner.Task)
		}
		if !returnedError(o) || frame.Spoiled() {
			return o
		}
		if final := m.policy.backOff(ctx, inner, attempt, previous, o.Err()); final != nil {
			return sched.Failed(final)
		}
		if previous == nil || !errtree.Is(o.Err(), ErrRefused) {
			previous = o.Err()
		}
		frame.Undiscard()
	}
}

// earn discards the value of t if the budget panics.
func earn(ctx context.Context, budget RetryBudget, t sched.Runnable) {
	returned := false
	defer func() {
		if !returned {
			sched.LogDisplaced(ctx, t.Drop(ctx, sched.Failed(nil)))
		}
	}()
	budget.Earn()
	returned = true
}

// backOff waits until it is time for another attempt, or returns the task's error.
// The tokens inside would cancel that attempt, so they end the wait as ctx does.
func (p RetryPolicy) backOff(ctx context.Context, inner sched.Inner, attempt int, previous, err error) error {
	for w := range inner.Wrappers {
		if m, ok := w.(*cancelOn); ok {
			var release context.CancelFunc
			ctx, release = cancel.Merge(ctx, m.token)
			defer release()
		}
	}
	name := inner.Task.Core().Name()
	both := func(failure, stopped error) error {
		return errlist.Of(errlist.Member{Err: failure, Task: name}, errlist.Member{Err: stopped, Task: name})
	}
	latest := err
	if errtree.Is(err, ErrRefused) && !errtree.Is(previous, ErrRefused) { // which must not hide the failure
		latest = both(previous, err)
	}
	if cancel.Is(ctx, err) {
		return both(previous, cancel.Echo(ctx, err))
	}
	if attempt == p.MaxAttempts || IsPermanent(err) || !p.allows(ctx, err) {
		return latest
	}
	if stopped := cancelerr.Ended(ctx); stopped != nil {
		return both(latest, stopped)
	}
	site, hint := sched.Locate(ctx), retryAfter(err)
	delay, failedAt := p.delay(attempt, hint, !site.Scheduled()), time.Now()
	if deadline, ok := ctx.Deadline(); ok && delay >= deadline.Sub(failedAt) {
		return both(latest, cancelerr.Reason(context.DeadlineExceeded, fmt.Errorf("task %q has no time to wait %v for attempt %d", name, delay, attempt+1)))
	}
	if hint > p.maxDelay() {
		return latest
	}
	if refusal := p.prepare(ctx, attempt, err); refusal != nil {
		return both(latest, refusal)
	}
	site.Retrying(attempt, err, delay)
	if stopped := Sleep(ctx, max(delay-time.Since(failedAt), 1)); stopped != nil {
		return both(latest, stopped)
	}
	return nil
}

// prepare pays for another attempt and calls OnRetry. Either may refuse.
func (p RetryPolicy) prepare(ctx context.Context, attempt int, err error) (refusal error) {
	handling(ctx, err, func() {
		if p.Budget != nil {
			refusal = p.Budget.Spend()
		}
		if refusal == nil && p.OnRetry != nil {
			refusal = cancelerr.Explain(ctx, p.OnRetry(ctx, attempt, err))
		}
	})
	return refusal
}

func (p RetryPolicy) allows(ctx context.Context, err error) (allowed bool) {
	if p.RetryIf == nil {
		return true
	}
	handling(ctx, err, func() { allowed = p.RetryIf(err) })
	return allowed
}

// handling calls a function of the user's that is given err, and logs err if that panics.
func handling(ctx context.Context, err error, fn func()) {
	returned := false
	defer func() {
		if !returned {
			sched.LogDisplaced(ctx, sched.Failed(err))
		}
	}()
	fn()
	returned = true
}

func (p RetryPolicy) maxDelay() time.Duration { return cmp.Or(p.MaxDelay, defaultMaxDelay) }

// retryAfter returns the longest wait that any part of err asks for.
func retryAfter(err error) (longest time.Duration) {
	errtree.Any(err, func(err error) bool {
		if hint, ok := err.(interface{ RetryAfter() time.Duration }); ok {
			longest = max(longest, errtree.Ask(hint.RetryAfter))
		}
		return false
	})
	return longest
}

// delay returns how long to wait after the given attempt.
func (p RetryPolicy) delay(attempt int, hint time.Duration, jitter bool) time.Duration {
	initial, backoff := cmp.Or(p.InitialDelay, defaultInitialDelay), p.maxDelay()
	if doublings := attempt - 1; initial <= backoff>>doublings { // cannot overflow, as initial<<doublings could
		backoff = initial << doublings
	}
	if jitter {
		// Drawing after the cap keeps clients spread out once they all reach it.
		backoff -= rand.N(backoff/2 + 1)
		hint += rand.N(min(hint/4, math.MaxInt64-hint) + 1)
	}
	return max(backoff, hint)
}

// Permanent marks err as the failure of a call that must not be repeated. It ends every
// Retry around it, however it is wrapped. It says nothing of other calls, so Any, Quorum
// and Hedge go on. The result has the message of err and matches it. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return errtree.Permanent(err)
}

// IsPermanent reports whether err is, or holds, an error that Permanent has marked.
func IsPermanent(err error) bool { return errtree.IsPermanent(err) }

// OrElse calls fn if the task, with the modifiers to its left, fails, and makes
// what fn returns the result. A panic or a cancellation from outside passes it by.
//
// Unless fn passes the failure on, that is recorded as an event on the task's span, and is
// counted by package taskmetrics.
func (t *Task[T]) OrElse(fn func(error) (T, error)) *Task[T] {
	t.mustBeModifiable("OrElse", fn == nil, "function")
	m := &orElse[T]{fallback: fn}
	t.core().Wrap(&m.Modifier, m)
	return t
}

type orElse[T any] struct {
	sched.Modifier
	fallback func(error) (T, error)
}

func (m *orElse[T]) Run(ctx context.Context, inner sched.Inner) sched.Outcome {
	o := inner.Run(ctx)
	// A failure that Retry has joined to a cancellation holds an echo, and passes by too.
	if !returnedError(o) || !errtree.Same(sched.Real(o, ctx).Err(), o.Err()) {
		return o
	}
	failure := o.Err()
	handling(ctx, failure, func() {
		v, err := m.fallback(failure)
		inner.Task.(sched.Typed[T]).SetValue(v)
		o = sched.Failed(err)
	})
	if !errtree.Is(o.Err(), failure) {
		sched.Locate(ctx).FellBack(failure)
	}
	return o
}
