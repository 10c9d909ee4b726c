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

// A RetryPolicy tells [Task.Retry] how often and how soon to run a task again. Only MaxAttempts is
// required.
//
// The delay between attempts starts at InitialDelay, and doubles after each attempt until it
// reaches MaxDelay. So that clients do not all retry at the same moment, the time that Retry
// actually waits is chosen at random between half of that delay and all of it.
//
// An error can ask for a longer delay by having this method:
//
//	RetryAfter() time.Duration
//
// Retry then waits at least that long, and adds up to a quarter more at random. If the error asks
// for more than MaxDelay, Retry makes no more attempts.
type RetryPolicy struct {
	// MaxAttempts is the most times that the task runs, including the first attempt. It must be
	// at least 1, or NoLimit.
	MaxAttempts int

	// InitialDelay is the delay after the first attempt. Zero means 100 ms.
	InitialDelay time.Duration

	// MaxDelay is the delay at which the doubling stops. Zero means 30 s.
	MaxDelay time.Duration

	// RetryIf reports whether an error is worth another attempt. If RetryIf is nil, every error
	// is, apart from the cases that [Task.Retry] lists.
	RetryIf func(error) bool

	// Budget, if not nil, has to allow each retry. Share one budget between all the tasks that
	// call the same backend.
	Budget RetryBudget

	// OnRetry, if not nil, is called after an attempt has failed and before the delay, when there
	// is going to be another attempt. It gets the number of the failed attempt, counted from 1, and
	// that attempt's error.
	//
	// OnRetry may block, for example to renew an access token. The time that it takes counts
	// towards the delay. If OnRetry returns an error, there are no more attempts, and the task's
	// error contains both errors.
	OnRetry func(ctx context.Context, attempt int, err error) error
}

// A RetryBudget limits the retries of many tasks together, so that retries cannot multiply the load
// on a backend that is failing. [github.com/cotask/cotask/task/policy.Budget] is an
// implementation.
type RetryBudget interface {
	// Earn is called each time a task that uses the budget succeeds.
	Earn()

	// Spend is called before each retry. If Spend returns an error, there are no more attempts, and
	// the task's error contains both that error and the error of the last attempt.
	Spend() error
}

const (
	defaultInitialDelay = 100 * time.Millisecond
	defaultMaxDelay     = 30 * time.Second
)

// Retry runs the task again after a failure, as p directs. Each attempt includes the body, its
// cleanups, and the modifiers to the left of Retry. So t.Timeout(d).Retry(p) gives each attempt its
// own timeout, and t.Retry(p).Timeout(d) has one timeout for all the attempts. The task's result is
// the result of the last attempt.
//
// Retry makes no further attempt in these cases:
//
//   - The body succeeded, even if one of its cleanups then failed.
//   - The body panicked.
//   - The error is marked with [Permanent].
//   - The task was cancelled by its owner, or by a modifier to the right of Retry.
//
// Retry panics if p.MaxAttempts is neither positive nor [NoLimit], or if a delay in p is negative.
//
// Cancellation: if a cancellation ends the retries, the task's error contains both the cancellation
// and the most recent failure. If the context's deadline would pass before the next attempt could
// begin, Retry returns at once and does not wait for the deadline. The error then matches both the
// last failure and [context.DeadlineExceeded].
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

// Permanent marks err as a failure that must not be retried, such as a request that the server has
// rejected as invalid. The returned error has the same message as err, and [errors.Is] and
// [errors.As] find err in it. Permanent(nil) returns nil.
//
// The mark stops every [Task.Retry] that the error passes through, even if the error has been
// wrapped. The mark says nothing about other tasks, so [Any], [Quorum] and [Hedge] go on with the
// tasks that they have left.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return errtree.Permanent(err)
}

// IsPermanent reports whether err, or any error that it wraps, was marked with [Permanent].
func IsPermanent(err error) bool { return errtree.IsPermanent(err) }
