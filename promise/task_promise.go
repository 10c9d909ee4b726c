package promise

import (
	"cmp"
	"context"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/errlist"
	"github.com/cotask/cotask/internal/errtree"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/internal/sealed"
	"github.com/cotask/cotask/trycontainer"
)

// A TaskPromise is what a task.Task wraps. It has the task's body until that has run, and then its
// result. It also carries the task's cancellation token and its executor binding. It is low-level.
type TaskPromise[T any] struct {
	core

	// One of these two is set, until the task has ended.
	body     func(context.Context) (T, error)
	voidBody func(context.Context) error

	value     T             // with the outcome in core, this is the result
	callbacks *callbacks[T] // nil if there are none
}

type core = sealed.Box[sched.Task]

type callbacks[T any] struct {
	finally   []func(trycontainer.Try[T])
	onDiscard []func(T)
	discards  bool // onDiscard has been set; unlike onDiscard, anybody may read it
}

func (p *TaskPromise[T]) task() *sched.Task { return sealed.Content(&p.core) }

// Init gives a new promise a name and a body.
func (p *TaskPromise[T]) Init(name string, body func(context.Context) (T, error)) {
	t := p.task()
	t.Name, p.body = name, body
	t.Promise, t.Outermost = (*running[T])(p), (*running[T])(p)
}

// InitVoid is Init for a body that has no value.
func (p *TaskPromise[T]) InitVoid(name string, body func(context.Context) error) {
	p.Init(name, nil)
	p.voidBody = body
}

// Await is the whole of awaiting a task. It claims p, passes the await transform, runs p on this
// goroutine, and delivers the result.
func (p *TaskPromise[T]) Await(ctx context.Context) trycontainer.Try[T] {
	t := p.task()
	t.Claim("Await", new(sched.Frame))
	returned := false
	defer func() {
		if !returned {
			p.interrupted(ctx)
		}
	}()
	at, err := AwaitTransform(ctx, OpAwait)
	site := sched.SiteOf(at)
	switch {
	case err != nil:
		t.Skip(at.Context(), err)
	case t.IsBound():
		t.Hop(site)
	default:
		(*running[T])(p).Run(site, nil) // which ends in the FinalAwaiter
	}
	returned = true
	if t.Outcome.Unwound() {
		site.RegainTurn() // in case the panic is that of the executor which the two tasks share
	}
	return p.Take()
}

// interrupted tidies up after an Await that does not return, because of runtime.Goexit or a panic
// at the safe point.
func (p *TaskPromise[T]) interrupted(ctx context.Context) {
	t := p.task()
	ctx = cmp.Or(ctx, context.Background()) // a nil context may be what has panicked
	if !t.Frame().Ended() {
		t.Skip(ctx, sched.ErrInterrupted)
	}
	if !errtree.Is(t.Outcome.Err(), sched.ErrInterrupted) {
		sched.LogDisplaced(ctx, t.Outcome)
	}
	sched.LogDisplaced(context.Background(), t.Promise.Discard())
}

// Take delivers the result of a task that has ended. It is for the task's owner.
func (p *TaskPromise[T]) Take() trycontainer.Try[T] {
	(*running[T])(p).Deliver()
	return trycontainer.WithValue(p.task().Outcome, p.value)
}

// Result returns the result without waiting. It is empty until the task has ended.
func (p *TaskPromise[T]) Result() trycontainer.Try[T] {
	t := p.task()
	if t.Frame() == nil || !t.Frame().Ended() {
		return trycontainer.Try[T]{}
	}
	if t.Options != nil && t.Options.OnRead != nil {
		t.Promise.Deliver()
	}
	if t.Fate() >= sched.Discarded && !t.Outcome.Unwound() {
		return errorTry[T](errlist.Combine(t.Outcome.Err(), sched.ErrDiscarded))
	}
	return trycontainer.WithValue(t.Outcome, p.value)
}

// Token returns the task's cancellation token, without what its own modifiers add. The body may
// call it, and so may anybody once the task has ended.
func (p *TaskPromise[T]) Token() cancel.Token {
	if f := p.task().Frame(); f != nil {
		return cancel.FromContext(f)
	}
	return cancel.Token{}
}

// Executor returns the executor that On has bound the task to, or nil if the task inherits one.
func (p *TaskPromise[T]) Executor() executor.Executor { return p.task().Home(nil) }
