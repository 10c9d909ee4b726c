package task

import (
	"context"
	"time"

	"github.com/cotask/cotask/internal/cancelerr"
	"github.com/cotask/cotask/internal/sched"
)

// A guard is a Timeout with a Retry around it, or just one of the two. Most calls to other
// services have both, so they are one modifier, which one loop runs.
type guard struct {
	sched.Modifier
	timeout time.Duration // zero if there is no Timeout
	policy  RetryPolicy   // zero if there is no Retry
}

// alreadyOver stands for a Timeout of zero.
const alreadyOver time.Duration = -1

func (g *guard) Attempt(ctx context.Context, t *sched.Task) sched.Outcome {
	var previous error // of the latest attempt that was not refused, or else of the first
	for attempt := 1; ; attempt++ {
		o := g.attemptOnce(ctx, t)
		if o.Err() == nil && g.policy.Budget != nil {
			earn(ctx, g.policy.Budget, t)
		}
		if !returnedError(o) || g.policy.MaxAttempts == 0 || t.Fate() == sched.Spoiled {
			return o
		}
		var final error
		handling(ctx, o.Err(), func() { final = g.backOff(ctx, t.Name, attempt, previous, o.Err()) })
		if final != nil {
			return sched.Returned(final)
		}
		if previous == nil || !refused.Holds(o.Err()) {
			previous = o.Err()
		}
	}
}

func (g *guard) attemptOnce(ctx context.Context, t *sched.Task) sched.Outcome {
	if g.timeout == 0 {
		return g.Inner.Attempt(ctx, t)
	}
	site := sched.Locate(ctx)
	d := max(g.timeout, 0)
	r := sched.OpenTimeout(site, t.Name, d)
	defer r.Close()
	defer site.Timer(d)()
	o := g.Inner.Attempt(r.Context(), t)
	if !returnedError(o) {
		return o
	}
	if cause := r.Fired(); cause != nil {
		return sched.Returned(cancelerr.TimedOut(cause, o.Err()))
	}
	return sched.Returned(cancelerr.Explain(r.Context(), o.Err()))
}
