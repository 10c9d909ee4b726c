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

// A TaskPromise is the state inside a task.Task. It holds the task's body until the body has run,
// and the task's result afterwards. It also holds the task's cancellation token, and the executor
// that the task is bound to.
//
// TaskPromise is low-level. Programs do not need it, and it may change in any version. To wait for
// a callback, use a [Promise].
type TaskPromise[T any] struct {
	core
	value T // with the error in core, this is the result
}

type core = sched.Sealed[sched.Task]

// Init sets the name and the body of a new TaskPromise. It does not run the body.
func (p *TaskPromise[T]) Init(name string, body func(context.Context) (T, error)) {
	sched.SealedContent(&p.core).Init((*running[T])(p), name, valueBody[T](body))
}

// InitVoid is like [TaskPromise.Init], for a body that returns only an error.
func (p *TaskPromise[T]) InitVoid(name string, body func(context.Context) error) {
	sched.SealedContent(&p.core).Init((*running[T])(p), name, voidBody(body))
}

// Await runs the task on the calling goroutine, and returns its result. It implements the Await
// method of task.Task: it becomes the task's owner, calls [AwaitTransform], runs the body and then
// calls [TaskPromise.Take]. Await panics if the task already has an owner.
//
// If ctx is already cancelled, the body does not run, and the result is an error. If ctx is
// cancelled later, the body sees the cancellation through its context, and Await still waits for
// the task to end.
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

// Take returns the result of a task that has ended, and records that the result has been delivered,
// so that the value is not discarded. Only the task's owner may call Take.
func (p *TaskPromise[T]) Take() trycontainer.Try[T] {
	t := sched.SealedContent(&p.core)
	t.Deliver()
	return trycontainer.Of(p.value, t.Err)
}

// Result returns the task's result without waiting. If the task has not ended yet, Result returns
// an empty [trycontainer.Try].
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

// Token returns the cancellation token of the context that the task was run with. The token does
// not include the cancellation that the task's own modifiers add, such as Timeout or CancelOn.
// While the task is running, only its body may call Token. Once the task has ended, any goroutine
// may call Token.
func (p *TaskPromise[T]) Token() cancel.Token {
	if f := sched.TaskOf(p).Frame(); f != nil {
		return cancel.FromContext(f)
	}
	return cancel.Token{}
}

// Executor returns the executor to which the task's On method has bound the task. It returns nil if
// the task is not bound, and so inherits the executor of the code that starts it.
func (p *TaskPromise[T]) Executor() executor.Executor { return sched.TaskOf(p).Home(nil) }
