package task

import (
	"context"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// Submit adds a member once there is room: a free slot, or one in the backlog.
// Anyone may call it. The member takes its values and trace from ctx, and its
// cancellation from the scope alone, so it may outlive the caller.
//
// The error matches ErrScopeClosed if the scope is cancelled, or if Wait has
// begun and ctx is not a member's or the body's. The run of a Flight or a Memo may submit if one
// of its callers may.
//
// Cancellation: with an error, body never runs.
func (s *Scope) Submit(ctx context.Context, name string, body func(context.Context) error) error {
	job := s.newMember("Submit", name, body)
	return s.submit(ctx, job, true)
}

// TrySubmit is Submit, but returns ErrScopeFull instead of waiting. It ignores the
// cancellation of ctx, so a handler can use it after its client has gone.
func (s *Scope) TrySubmit(ctx context.Context, name string, body func(context.Context) error) error {
	job := s.newMember("TrySubmit", name, body)
	return s.submit(ctx, job, false)
}

// Submit is Scope.Submit for a task, modifiers and all, and returns its Future. The task has a
// context of its own, as under Start. With an error it is settled, and has never begun.
func (t *Task[T]) Submit(ctx context.Context, s *Scope) (*Future[T], error) {
	return t.submit(ctx, "Submit", s, true)
}

// TrySubmit is to Task.Submit what Scope.TrySubmit is to Scope.Submit.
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
