package task

import (
	"context"
	"sync/atomic"

	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/trycontainer"
)

// A Future is a task that has been started. Any number of goroutines may wait
// for it, and dropping it neither cancels the task nor discards its value.
type Future[T any] struct {
	task    *Task[T]
	member  *member // nil if detached
	stopper stopper
}

// An origin is where a task begins, when that is not simply its scope.
type origin struct {
	site   promise.Site
	tracer *promise.Tracer
}

// A stopper is the cancellation of one started task.
type stopper struct {
	origin  // inside region
	region  promise.Region
	lobby   promise.Lobby
	stopped atomic.Bool // by Future.Cancel
}

// Start makes the task a member of s, as Scope.Go does, and returns its Future.
//
// So that it can be cancelled alone, the task has a context of its own, which ends
// when it does. A result that still needs that context must call Keep.
func (t *Task[T]) Start(s *Scope) *Future[T] {
	if s == nil {
		panicNil("Start", t.name(), "scope")
	}
	f := &Future[T]{task: t, member: &member{task: &t.promise}}
	s.adopt("Start", f.member, &f.stopper)
	return f
}

// Await waits for the task and returns its result. A panic is raised again as a
// *trycontainer.PanicError, in every waiter.
//
// Cancellation: it ends this wait, and the task goes on. A task that has already
// ended is read even if ctx is cancelled.
func (f *Future[T]) Await(ctx context.Context) (T, error) { return f.AwaitTry(ctx).Raise() }

// AwaitTry is Await with the result, a panic or the cancellation in a Try.
func (f *Future[T]) AwaitTry(ctx context.Context) trycontainer.Try[T] {
	if frame := f.task.promise.Frame(); !frame.Settled() {
		if err := f.wait(ctx); err != nil && !frame.Settled() {
			var zero T
			return trycontainer.Of(zero, err)
		}
	}
	return f.task.promise.Ended()
}

func (f *Future[T]) wait(ctx context.Context) error {
	site, err := promise.AwaitTransform(ctx, promise.OpFuture)
	if err != nil {
		return err
	}
	if f.member != nil {
		if waited, err := f.member.scope.awaitMember(&site, f.member); waited {
			return err
		}
	}
	return f.task.promise.Frame().Wait(&site, promise.OpFuture)
}

// Result returns the result without waiting. It is empty until the task has ended.
func (f *Future[T]) Result() trycontainer.Try[T] { return f.task.Result() }

// Done returns a channel that is closed once the task has ended. Receiving from
// it keeps the executor's turn and a member's place; Await gives them up.
func (f *Future[T]) Done() <-chan struct{} { return f.task.promise.Done() }

// Cancel cancels the task, and does not wait for it. It is an orderly stop: if
// the task returns the cancellation, it does not fail its scope and is not
// logged. A nil cause means context.Canceled.
func (f *Future[T]) Cancel(cause error) {
	f.stopper.stopped.Store(true)
	f.stopper.region.Signal().Cancel(cause)
	if f.member != nil {
		f.member.scope.withdraw(f.member)
	}
}
