package task

import (
	"context"
	"time"

	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/failure/unwind"
	"github.com/cotask/cotask/internal/sched"
)

// A guard is a Timeout with a Retry around it, or just one of the two. Most calls to other
// services have both, so they are one modifier, which one loop runs.
type guard struct {
	sched.Modifier
	timeout time.Duration // zero if there is no Timeout, and negative for one that is over at once
	policy  RetryPolicy   // zero if there is no Retry
}

func (g *guard) Attempt(ctx context.Context, t *sched.Task) error {
	var previous error // of the latest attempt that was not refused, or else of the first
	for attempt := 1; ; attempt++ {
		err := g.attemptOnce(ctx, t)
		if err == nil && g.policy.Budget != nil {
			g.policy.Budget.Earn()
		}
		if !isReturned(err) || g.policy.MaxAttempts == 0 || t.Value == sched.Spoiled {
			return err
		}
		final := handling(ctx, err, func() error { return g.backOff(ctx, t.Name, attempt, previous, err) })
		if final != nil {
			return final
		}
		if previous == nil || !refused.Holds(err) {
			previous = err
		}
	}
}

func (g *guard) attemptOnce(ctx context.Context, t *sched.Task) error {
	if g.timeout == 0 {
		return g.Inner.Attempt(ctx, t)
	}
	site, cause := sched.Locate(ctx), &cancelerr.TaskTimeout{Task: t.Name, After: max(g.timeout, 0)}
	r := sched.OpenTimeout(site, cause.After, cause)
	defer r.Close()
	defer site.Timer(cause.After)()
	err := g.Inner.Attempt(r.Context(), t)
	if isReturned(err) && r.Fired(cause) {
		return cancelerr.TimedOut(cause, err)
	}
	return cancelerr.Explain(r.Context(), err)
}

// isReturned reports whether err is an error, and not a success, a panic or a Goexit.
func isReturned(err error) bool { return err != nil && !unwind.Is(err) }
