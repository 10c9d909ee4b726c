package task

import (
	"context"
	"sync/atomic"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/report"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/trycontainer"
)

// Detach starts the task on a goroutine of its own, with no owner to wait for it.
// Prefer a Scope, which can be joined at shutdown.
//
// The task keeps the values, hooks and executor of ctx, but not its cancellation
// or deadline, and starts even if ctx is cancelled. Its failure is logged. Its
// panic ends the process, as one under a go statement would.
func (t *Task[T]) Detach(ctx context.Context) *Future[T] {
	site := promise.Locate(ctx)
	if f := t.promise.Frame(); !f.Claim() {
		f.PanicOwned("Detach")
	}
	t.promise.Frame().MakeFatal()
	f := &Future[T]{task: t}
	d := &detached{task: &t.promise, stopper: &f.stopper}
	d.site, d.tracer = d.region.OpenDetached(&site, tracerAt(site))
	d.lobby.Init(d.region.Context())
	d.Init(d, promise.CurrentExecutor())
	d.Start(&d.lobby)
	return f
}

// A detached is the promise.Job of a task with no owner.
type detached struct {
	promise.Binding
	task promise.Runnable
	*stopper
}

func (d *detached) Context() context.Context { return d.site.Context() }
func (d *detached) Frame() *promise.Frame    { return d.task.Frame() }
func (d *detached) Run()                     { d.task.Run(&d.site, d.tracer) }
func (d *detached) Skip(why error)           { d.task.Skip(&d.site, why) }
func (d *detached) Released()                {}

func (d *detached) Settled() {
	d.lobby.Close()
	d.task.Deliver()
	reportOwnerless(d.Context(), d.Frame().Name(), d.task.Outcome())
}

// reportOwnerless deals with the outcome of work that nobody owns.
func reportOwnerless(ctx context.Context, name string, o promise.Outcome) {
	if o.Unwound() && o.Err() != trycontainer.ErrGoexit {
		report.Crash(o.Err())
	}
	if err := promise.Real(o, ctx).Err(); err != nil {
		report.Failure(ctx, name, err)
	}
}

// Abandon is for a body that ignores its context. It runs the task, with the
// modifiers to its left, on another goroutine, and when that is cancelled the
// owner gets the cancellation at once. Put it to the left of the Timeout.
//
// The body then goes on as detached work: a late value goes to OnDiscard, a late
// failure is logged, and a late panic ends the process. It must not touch
// anything that the owner will reuse.
func (t *Task[T]) Abandon() *Task[T] {
	t.mustBeModifiable("Abandon", false, "")
	t.promise.Wrap(func(ctx context.Context, inner promise.Inner[T]) trycontainer.Try[T] {
		a := &abandonable[T]{site: promise.Locate(ctx)}
		inner.Split(&a.promise)
		on := promise.CurrentExecutor()
		a.queues = on != executor.Default()
		a.lobby.Init(ctx)
		a.Init(a, on)
		a.Start(&a.lobby)

		err := a.owner.Wait(&a.site, promise.OpAwait, a.decide)
		if err == nil {
			return inner.Rejoin(&a.promise)
		}
		if a.queues && !a.begun.Swap(true) {
			err = promise.NotStarted(err)
		}
		var zero T
		return trycontainer.Of(zero, err)
	})
	return t
}

// An abandonable is the promise.Job of a body whose owner may not wait for it.
type abandonable[T any] struct {
	promise.Binding
	promise promise.Promise[T]
	site    promise.Site
	lobby   promise.Lobby
	owner   promise.Waiter
	queues  bool        // for an executor, and so can be withdrawn
	begun   atomic.Bool // or it is too late to begin
	decided atomic.Bool // the body has ended, or the owner has left
	inTime  bool        // it was the former
}

func (a *abandonable[T]) decide() bool { return a.decided.CompareAndSwap(false, true) }

func (a *abandonable[T]) Context() context.Context { return a.site.Context() }
func (a *abandonable[T]) Frame() *promise.Frame    { return a.promise.Frame() }
func (a *abandonable[T]) Skip(why error)           { a.promise.Skip(&a.site, why) }

func (a *abandonable[T]) Run() {
	if a.begun.Swap(true) {
		a.Skip(cancel.Err(a.Context()))
	} else {
		a.promise.Run(&a.site, nil)
	}
}

func (a *abandonable[T]) Settled() {
	a.lobby.Close()
	if a.inTime = a.decide(); a.inTime {
		a.owner.Queue()
		return
	}
	o := a.promise.Outcome()
	if o.Err() == nil {
		o = a.promise.Discard()
	}
	reportOwnerless(a.Context(), a.Frame().Name(), o)
}

func (a *abandonable[T]) Released() {
	if a.inTime {
		a.owner.Wake()
	}
}
