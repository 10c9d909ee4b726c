package task

import (
	"context"

	"github.com/cotask/cotask/internal/sched"
)

// Detach starts the task on a goroutine of its own, with no owner to wait for it.
// Prefer a Scope, which can be joined at shutdown.
//
// The task keeps the values, hooks and executor of ctx, but not its cancellation
// or deadline, and starts even if ctx is cancelled. Its failure is logged. Its
// panic ends the process, as one under a go statement would.
func (t *Task[T]) Detach(ctx context.Context) *Future[T] {
	site, f := sched.Locate(ctx), &Future[T]{task: t, stopper: new(stopper)}
	t.core().Claim("Detach", &sched.Frame{Kind: sched.Fatal | sched.Shared})
	f.stopper.region.OpenDetached(&site, nil, true)
	f.stopper.site = f.stopper.region.Site()
	job := &sched.Job{Task: t.promise.Runnable(), Site: &f.stopper.site, Owner: nobody{}}
	job.Prepare(sched.CurrentExecutor(), false)
	job.Start()
	return f
}

// nobody is the owner of a detached task.
type nobody struct{}

func (nobody) Settled(job *sched.Job) {
	job.Task.Deliver() // a Future's value is not discarded for going unread
	sched.Dispose(job.Context(), job.Task, true)
}
