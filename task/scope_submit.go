package task

import (
	"context"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// Submit adds a task that calls body to the scope. If the scope is at its [Limit] and its [Backlog]
// is full, Submit first waits for room. It does not wait for the task to finish. Any code may call
// Submit.
//
// The task gets its context values and its trace from ctx, but only the scope can cancel it. So the
// task can outlive the request that submitted it.
//
// Submit returns an error that matches [ErrScopeClosed] if the scope has been cancelled. It also
// does so if the scope has begun to wait for its tasks, unless ctx comes from a task in the scope
// or from the body of [Scoped]. The shared call of a tasksync.Flight or tasksync.Memo may submit as
// long as one of its callers may.
//
// Cancellation: if ctx is cancelled before the scope has accepted the task, Submit returns the
// cancellation error. Whenever Submit returns an error, body never runs.
func (s *Scope) Submit(ctx context.Context, name string, body func(context.Context) error) error {
	job := s.newMember("Submit", name, body)
	return s.submit(ctx, job, true)
}

// TrySubmit is like [Scope.Submit], but never waits. If the scope has no room, TrySubmit returns
// [ErrScopeFull].
//
// TrySubmit ignores the cancellation of ctx, so a request handler can call it after its client has
// gone.
func (s *Scope) TrySubmit(ctx context.Context, name string, body func(context.Context) error) error {
	job := s.newMember("TrySubmit", name, body)
	return s.submit(ctx, job, false)
}

// Submit adds the task, with its modifiers, to the scope s, and returns the task's [Future]. It
// waits for room and fails in the same way as [Scope.Submit]. As with [Task.Start], the task gets a
// context of its own, which is cancelled when the task finishes.
//
// If Submit returns an error, the Future is nil and the body never runs. The task then counts as
// finished, so it cannot be submitted again.
func (t *Task[T]) Submit(ctx context.Context, s *Scope) (*Future[T], error) {
	return t.submit(ctx, "Submit", s, true)
}

// TrySubmit is like [Task.Submit], but never waits. If the scope has no room, TrySubmit returns
// [ErrScopeFull]. Like [Scope.TrySubmit], it ignores the cancellation of ctx.
func (t *Task[T]) TrySubmit(ctx context.Context, s *Scope) (*Future[T], error) {
	return t.submit(ctx, "TrySubmit", s, false)
}

func (t *Task[T]) submit(ctx context.Context, call string, s *Scope, mayWait bool) (*Future[T], error) {
	f := t.futureIn(call, s)
	accepted := false
	defer func() {
		if !accepted {
			f.region.Close()
		}
	}()
	if err := s.submit(ctx, &f.job, mayWait); err != nil {
		return nil, err
	}
	accepted = true
	return f, nil
}

// submit offers s a job, which keeps the cancellation of its context and takes its values from ctx.
// If the job is refused, or the safe point panics, submit gives the task its result.
func (s *Scope) submit(ctx context.Context, job *sched.Job, mayWait bool) error {
	from := sched.Locate(ctx)
	inside := s.group.Contains(from)
	job.Context = from.HandOff(job.Context)
	if !inside && from.Tracer() != nil {
		job.Task.NeedOptions().Span.NewTrace = true
	}
	refusal := sched.ErrInterrupted
	defer func() {
		if refusal != nil {
			job.Task.Skip(job.Context, refusal)
			_ = sched.Raise(job.Task.Err) // in case a Finally function has panicked
		}
	}()
	if !mayWait {
		refusal = s.group.Submit(from, job, false)
		return s.explainRefusal(context.Background(), inside, refusal) // TrySubmit ignores the cancellation of ctx
	}
	at, err := promise.AwaitTransform(ctx, promise.OpSubmit)
	if err == nil {
		err = s.group.Submit(sched.Site(at), job, true)
	}
	refusal = err
	return s.explainRefusal(at.Context(), inside, err)
}

// explainRefusal makes the error of a cancelled scope match ErrScopeClosed. For a
// caller that shares the cancellation it is also an echo, which can be returned
// without burying the failure behind it.
func (s *Scope) explainRefusal(ctx context.Context, inside bool, err error) error {
	if err == nil || !s.group.Cancelled() {
		return err
	}
	switch {
	case cancel.Is(ctx, err):
	case err == ErrScopeClosed && ctx.Err() != nil:
		err = cancel.Err(ctx)
	case err == ErrScopeClosed && inside:
		err = cancel.Err(s.group.Context())
	default:
		return err
	}
	return errtree.Tag(ErrScopeClosed, err)
}
