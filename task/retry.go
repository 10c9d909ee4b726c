package task

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/failure/errlist"
	"github.com/cotask/cotask/internal/failure/errtree"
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

// Retry runs the body again after a failure, with its cleanups and the modifiers
// to its left. So Timeout(d).Retry(p) limits each attempt, and Retry(p).Timeout(d)
// limits them all.
//
// A body that succeeded is not run again, even if a cleanup fails. Nor is one that
// ends in a panic, a Permanent error or a cancellation from outside.
//
// The result is the last attempt's. If a cancellation cuts the retries short, the error
// holds the latest real failure as well. If the deadline would come before the next
// attempt, Retry does not wait for it: the error matches context.DeadlineExceeded too.
func (t *Task[T]) Retry(p RetryPolicy) *Task[T] {
	core := t.modifiable("Retry")
	if p.MaxAttempts < 1 && p.MaxAttempts != NoLimit {
		panic(fmt.Sprintf("task: Retry on task %q with MaxAttempts %d; it counts the first attempt, or is task.NoLimit", core.Name, p.MaxAttempts))
	}
	if p.InitialDelay < 0 || p.MaxDelay < 0 {
		panic(fmt.Sprintf("task: Retry on task %q with a negative delay", core.Name))
	}
	g, ok := core.Outermost.(*guard)
	if !ok || g.policy.MaxAttempts != 0 {
		g = new(guard)
		core.Wrap(g)
	}
	g.policy, core.Retries = p, true
	return t
}

// backOff waits until it is time for another attempt, or returns the task's error.
// The token of a CancelOn to the left would cancel that attempt, so it ends the wait as ctx does.
func (g *guard) backOff(ctx context.Context, name string, attempt int, previous, err error) error {
	for inner := g.Inner; inner != nil; inner = sched.InnerOf(inner) {
		if inner, ok := inner.(*cancelOn); ok {
			var release context.CancelFunc
			ctx, release = cancel.Merge(ctx, inner.token)
			defer release()
		}
	}
	p := &g.policy
	both := func(failure, stopped error) error {
		return errlist.Of(errlist.Member{Err: failure, Task: name}, errlist.Member{Err: stopped, Task: name})
	}
	latest := err
	if refused.Holds(err) && !refused.Holds(previous) { // a refusal must not hide the failure before it
		latest = both(previous, err)
	}
	if cancel.Is(ctx, err) {
		return both(previous, cancel.Echo(ctx, err))
	}
	if attempt == p.MaxAttempts || IsPermanent(err) || p.RetryIf != nil && !p.RetryIf(err) {
		return latest
	}
	if stopped := cancelerr.Ended(ctx); stopped != nil {
		return both(latest, stopped)
	}
	site, hint := sched.Locate(ctx), time.Duration(retryAfter.Max(err))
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
	site.Span().Attempt(attempt, err, delay)
	if hooks := site.Hooks(); hooks != nil {
		hooks.Retry(ctx, attempt, err)
	}
	if stopped := Sleep(ctx, max(delay-time.Since(failedAt), 1)); stopped != nil {
		return both(latest, stopped)
	}
	return nil
}

// prepare pays for another attempt and calls OnRetry. Either may refuse.
func (p *RetryPolicy) prepare(ctx context.Context, attempt int, err error) (refusal error) {
	if p.Budget != nil {
		refusal = p.Budget.Spend()
	}
	if refusal == nil && p.OnRetry != nil {
		refusal = cancelerr.Explain(ctx, p.OnRetry(ctx, attempt, err))
	}
	return refusal
}

// handling calls fn, which gives err to the user's code, and logs err if that panics.
func handling(ctx context.Context, err error, fn func() error) error {
	returned := false
	defer func() {
		if !returned {
			sched.LogDisplaced(ctx, err)
		}
	}()
	result := fn()
	returned = true
	return result
}

func (p *RetryPolicy) maxDelay() time.Duration { return cmp.Or(p.MaxDelay, defaultMaxDelay) }

// retryAfter finds the longest wait that any part of an error asks for.
var retryAfter = &errtree.Query{Score: func(err error) int64 {
	if hint, ok := err.(interface{ RetryAfter() time.Duration }); ok {
		return int64(errtree.Ask(hint.RetryAfter))
	}
	return 0
}}

var refused = errtree.NewTest(func(err error) bool { return errtree.Matches(err, ErrRefused) })

// delay returns how long to wait after the given attempt.
func (p *RetryPolicy) delay(attempt int, hint time.Duration, jitter bool) time.Duration {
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
