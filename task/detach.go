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
	at := sched.Locate(ctx)
	f := t.newFuture(at.HandOff(context.Background()), "Detach", sched.TaskRole)
	f.job.Task.Options.Span.NewTrace = true
	f.job.Owner = nobody{}
	f.job.Start(at.Executor(), nil)
	return f
}

// nobody is the owner of a detached task.
type nobody struct{}

func (nobody) Settled(job *sched.Job) {
	job.Task.Deliver() // a Future's value is not discarded for going unread
	job.Task.Dispose(job.Context, true)
}
