package task

import (
	"context"
	"sync/atomic"

	"github.com/cotask/cotask/internal/lazyctx"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/trycontainer"
)

// A Future is a task that has been started. Any number of goroutines may wait
// for it, and dropping it does not cancel the task. If nobody has read its value by the
// time that a Scoped fails, the value is discarded.
type Future[T any] struct {
	task    *Task[T]
	member  *member // nil if detached
	stopper *stopper
}

// A stopper is the cancellation of one started task. The task's context points into it,
// so it holds no result.
type stopper struct {
	region  sched.Region
	site    sched.Site  // inside region
	stopped atomic.Bool // by Future.Cancel
}

// Start makes the task a member of s, as Scope.Go does, and returns its Future.
//
// So that it can be cancelled alone, the task has a context of its own, which ends
// when it does. A result that still needs that context must call Keep.
func (t *Task[T]) Start(s *Scope) *Future[T] {
	f := t.futureIn("Start", s)
	s.adopt("Start", f.member)
	return f
}

// futureIn returns the Future that t will have as a member of s.
func (t *Task[T]) futureIn(call string, s *Scope) *Future[T] {
	if s == nil {
		panicNil(call, t.name(), "scope")
	}
	m := &member{stopper: new(stopper)}
	m.Task = t.promise.Runnable()
	return &Future[T]{task: t, member: m, stopper: m.stopper}
}

// Await waits for the task and returns its result. A panic is raised again as a
// *trycontainer.PanicError, in every waiter.
//
// Cancellation: it ends this wait, and the task goes on. A task that has already
// ended is read even if ctx is cancelled.
func (f *Future[T]) Await(ctx context.Context) (T, error) { return f.AwaitTry(ctx).Raise() }

// AwaitTry is Await with the result, a panic or the cancellation in a Try.
func (f *Future[T]) AwaitTry(ctx context.Context) trycontainer.Try[T] {
	if frame := f.task.core().Frame(); !frame.Settled() {
		if err := f.wait(ctx, frame); err != nil && !frame.Settled() {
			return trycontainer.Of(*new(T), err)
		}
	}
	if t := f.task.promise.Engine(); t.Outcome().Err() != nil || t.Deliver() {
		return t.Ended()
	}
	return f.Result() // the scope has discarded it
}

func (f *Future[T]) wait(ctx context.Context, frame *sched.Frame) error {
	at, err := promise.AwaitTransform(ctx, promise.OpFuture)
	if err != nil {
		return err
	}
	w := sched.Wait[struct{}]{Site: at.Site, Op: promise.OpFuture, Blocker: frame}
	if f.member == nil {
		return frame.Ended().Wait(w)
	}
	switch s, holder := f.member.scope, at.Holder(); {
	case holder == nil:
	case s.group.IsPartOf(holder):
		w.Idle = holder
	default:
		defer s.stallOn(f.member, holder).end(at.Site)
	}
	return frame.Ended().Wait(w)
}

// Result returns the result without waiting. It is empty until the task has ended.
func (f *Future[T]) Result() trycontainer.Try[T] { return f.task.Result() }

// Done returns a channel that is closed once the task has ended. Receiving from
// it keeps the executor's turn and a member's place; Await gives them up.
func (f *Future[T]) Done() <-chan struct{} { return f.task.core().Frame().Ended().Done() }

// Cancel cancels the task, and does not wait for it. It is an orderly stop: if
// the task returns the cancellation, it does not fail its scope and is not
// logged. A nil cause means context.Canceled.
func (f *Future[T]) Cancel(cause error) {
	f.stopper.stopped.Store(true)
	f.stopper.region.Cancel(lazyctx.Because(cause))
	if f.member != nil && f.member.place != nil {
		f.member.place.withdraw()
	}
}
