package task

import (
	"context"
	"sync/atomic"

	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// Abandon is for a body that ignores its context. It runs the task, with the
// modifiers to its left, on another goroutine, and when that is cancelled the
// owner gets the cancellation at once. Put it to the left of the Timeout.
//
// The body then goes on as detached work: a late value goes to OnDiscard, a late
// failure is logged, and a late panic ends the process. It must not touch
// anything that the owner will reuse.
func (t *Task[T]) Abandon() *Task[T] {
	t.modifiable("Abandon").Wrap(new(abandon[T]))
	return t
}

type abandon[T any] struct{ sched.Modifier }

func (m *abandon[T]) Attempt(ctx context.Context, t *sched.Task) error {
	p := new(promise.TaskPromise[T])
	p.Init(t.Name, nil)
	fork := sched.TaskOf(p)
	fork.Code, fork.Outermost = t.Code, m.Inner
	if t.Options != nil {
		fork.NeedOptions().OnDiscard = t.Options.OnDiscard
	}
	if err := new(abandonable).await(sched.Locate(ctx), fork); err != nil {
		t.Promise.ClearValue()
		return err
	}
	*sched.ValueOf[T](t) = *sched.ValueOf[T](fork)
	t.Adopt(fork)
	return fork.Err
}

// An abandonable is the job of a body whose owner may not wait for it.
type abandonable struct {
	job   sched.Job
	ended sched.Event
	// decided is set by the first of two events: the body ends, or the owner leaves.
	decided atomic.Bool
}

// await runs t. It returns nil once t has ended, or the cancellation if it leaves t behind.
func (a *abandonable) await(at sched.Site, t *sched.Task) error {
	t.Claim("Abandon", &sched.Frame{Role: sched.ItemRole})
	a.job = sched.Job{Task: t, Context: at.Context(), Owner: a, Ended: &a.ended}
	defer a.job.StartAside(at)()
	wait := sched.Wait[struct{}]{Site: at, Op: string(promise.OpAwait), Idle: true}
	err := a.ended.Wait(wait)
	if err != nil && a.job.IsQueued() {
		wait.Insist = true // the cancellation is withdrawing t, which needs no turn
		return a.ended.Wait(wait)
	}
	if a.decided.Swap(true) {
		return nil
	}
	return err
}

// Settled implements sched.Owner.
func (a *abandonable) Settled(job *sched.Job) {
	if a.decided.Swap(true) {
		job.Task.Dispose(job.Context, true)
	}
}
