package task

import (
	"context"

	"github.com/cotask/cotask/internal/sched"
)

// Detach starts the task on a new goroutine and returns its [Future]. As with a go statement,
// nothing waits for the task. Prefer to submit background work to a scope made with [NewScope],
// which you can wait for at shutdown.
//
// The task gets the values of ctx, including any [promise.Hooks], and runs on the caller's
// executor. It does not get the cancellation or the deadline of ctx, and it starts even if ctx is
// already cancelled.
//
// If the task fails, its error is logged with [log/slog]. If the task panics, the process ends, as
// it would after a go statement.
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
