package promise

import (
	"cmp"
	"context"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/failure/errlist"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/failure/unwind"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/trycontainer"
)

// A TaskPromise is what a task.Task wraps. It has the task's body until that has run, and then its
// result. It also carries the task's cancellation token and its executor binding. It is low-level.
type TaskPromise[T any] struct {
	core
	value T // with the error in core, this is the result
}

type core = sched.Sealed[sched.Task]

// Init gives a new promise a name and a body.
func (p *TaskPromise[T]) Init(name string, body func(context.Context) (T, error)) {
	sched.SealedContent(&p.core).Init((*running[T])(p), name, valueBody[T](body))
}

// InitVoid is Init for a body that has no value.
func (p *TaskPromise[T]) InitVoid(name string, body func(context.Context) error) {
	sched.SealedContent(&p.core).Init((*running[T])(p), name, voidBody(body))
}

// Await is the whole of awaiting a task. It claims p, passes the await transform, runs p on this
// goroutine, and delivers the result.
func (p *TaskPromise[T]) Await(ctx context.Context) trycontainer.Try[T] {
	t, returned := sched.SealedContent(&p.core), false
	t.Claim("Await", new(sched.Frame))
	defer func() {
		if !returned {
			interrupted(ctx, t)
		}
	}()
	at, err := AwaitTransform(ctx, OpAwait)
	site := sched.Site(at)
	switch {
	case err != nil:
		t.Skip(at.Context(), err)
	case t.IsBound():
		t.Hop(site)
	default:
		(*running[T])(p).Run(site, nil) // which ends in the FinalAwaiter
	}
	returned = true
	if t.Err != nil {
		site.RegainTurn() // if the executor has panicked during the task, this goroutine has no turn
	}
	return p.Take()
}

// interrupted tidies up after an Await that does not return, because of runtime.Goexit or a panic
// at the safe point.
func interrupted(ctx context.Context, t *sched.Task) {
	ctx = cmp.Or(ctx, context.Background()) // a nil context may be what has panicked
	if !t.Ended() {
		t.Skip(ctx, sched.ErrInterrupted)
	}
	if !errtree.Is(t.Err, sched.ErrInterrupted) {
		sched.LogDisplaced(ctx, cmp.Or(t.Err, t.Discard()))
	}
}

// Take delivers the result of a task that has ended. It is for the task's owner.
func (p *TaskPromise[T]) Take() trycontainer.Try[T] {
	t := sched.SealedContent(&p.core)
	t.Deliver()
	return trycontainer.Of(p.value, t.Err)
}

// Result returns the result without waiting. It is empty until the task has ended.
func (p *TaskPromise[T]) Result() trycontainer.Try[T] {
	t := sched.SealedContent(&p.core)
	if !t.Ended() {
		return trycontainer.Try[T]{}
	}
	if t.Options != nil && t.Options.OnRead != nil {
		t.Deliver()
	}
	if t.WasDiscarded() && !unwind.Is(t.Err) {
		return errorTry[T](errlist.Combine(t.Err, sched.ErrDiscarded))
	}
	return trycontainer.Of(p.value, t.Err)
}

// Token returns the task's cancellation token, without what its own modifiers add. The body may
// call it, and so may anybody once the task has ended.
func (p *TaskPromise[T]) Token() cancel.Token {
	if f := sched.TaskOf(p).Frame(); f != nil {
		return cancel.FromContext(f)
	}
	return cancel.Token{}
}

// Executor returns the executor that On has bound the task to, or nil if the task inherits one.
func (p *TaskPromise[T]) Executor() executor.Executor { return sched.TaskOf(p).Home(nil) }
