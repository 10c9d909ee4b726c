package task

import (
	"context"
	"sync/atomic"

	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// Abandon lets the task's owner stop waiting for a body that ignores its context. The body, with
// the modifiers to the left of Abandon, runs on another goroutine. If the task is cancelled, the
// owner gets the cancellation error at once. To abandon the body after a timeout, put Abandon to
// the left of [Task.Timeout]:
//
//	t.Abandon().Timeout(time.Second)
//
// An abandoned body keeps running, as if it had been started with [Task.Detach]. If it later
// returns a value, the value is passed to the [Task.OnDiscard] function. If it fails, the error is
// logged. If it panics, the process ends. Because the body can outlive its owner, it must not touch
// anything that the owner will reuse, such as a buffer.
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
