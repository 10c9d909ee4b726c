package task

import (
	"context"
	"sync/atomic"

	"github.com/cotask/cotask/internal/container"
	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/internal/sched/merge"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/trycontainer"
)

// A Future is a task that has been started. Any number of goroutines may wait
// for it, and dropping it does not cancel the task. If nobody has read its value by the
// time that a Scoped fails, the value is discarded.
type Future[T any] struct {
	task *Task[T]
	started
}

// started is the part of a Future that does not depend on the type of its value.
type started struct {
	job     sched.Job
	ended   sched.Event
	region  *sched.Region // the task's own cancellation; its context points there, and not here
	stopped atomic.Bool   // by Future.Cancel

	scope  *Scope                  // nil if the task is detached
	unread container.Node[started] // in scope.unread
}

// newFuture claims t for call, and gives it a cancellation of its own under ctx.
func (t *Task[T]) newFuture(ctx context.Context, call string, role sched.Role) *Future[T] {
	core, f := t.core(), &Future[T]{task: t}
	core.Claim(call, &sched.Frame{Role: role})
	core.NeedOptions().OnRead = f.read
	f.region = new(sched.Region)
	f.region.Open(sched.Locate(ctx))
	f.job = sched.Job{Task: core, Context: f.region.Context(), Ended: &f.ended, Insist: core.Insists}
	return f
}

// Start makes the task a member of s, as Scope.Go does, and returns its Future.
//
// So that it can be cancelled alone, the task has a context of its own, which ends
// when it does. A result that still needs that context must call Keep.
func (t *Task[T]) Start(s *Scope) *Future[T] {
	if s != nil && s.ctx != nil && s.group.Finished() { // the task can still go to another owner
		panicFinished("Start", t.core())
	}
	f := t.futureIn("Start", s)
	s.add("Start", &f.job)
	return f
}

// futureIn claims t for call, and returns the Future that t will have as a member of s.
func (t *Task[T]) futureIn(call string, s *Scope) *Future[T] {
	t.core().MustBeMade(call)
	if s == nil {
		panicNil(call, t.core().Name, "scope")
	}
	s.mustTake(call, t.core().Name)
	f := t.newFuture(s.ctx, call, sched.MemberRole)
	f.scope, f.job.Owner = s, (*futureOwner)(&f.started)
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
	f.mustBeMade("Await")
	if !f.ended.Happened() {
		if err := f.wait(ctx); err != nil && !f.ended.Happened() {
			return trycontainer.Of(*new(T), err)
		}
	}
	if t := f.job.Task; t.Deliver() {
		return sched.ResultOf[T](t)
	}
	return f.Result() // the scope has discarded it
}

func (f *Future[T]) wait(ctx context.Context) error {
	at, err := promise.AwaitTransform(ctx, promise.OpFuture)
	site, op := sched.Site(at), string(promise.OpFuture)
	if err != nil {
		return err
	}
	if watcher, ok := ctx.Value(sched.FutureWatcherKey{}).(sched.FutureWatcher); ok {
		defer watcher.AwaitsFuture(ctx, f.job.Task.Frame())()
	}
	if f.scope != nil {
		return f.job.AwaitMember(site, op)
	}
	return f.ended.Wait(sched.Wait[struct{}]{Site: site, Op: op, Blocker: f.job.Task})
}

// Result returns the result without waiting. It is empty until the task has ended.
func (f *Future[T]) Result() trycontainer.Try[T] {
	f.mustBeMade("Result")
	return f.task.Result()
}

// Done returns a channel that is closed once the task has ended. Receiving from
// it keeps the executor's turn and a member's place; Await gives them up.
func (f *Future[T]) Done() <-chan struct{} {
	f.mustBeMade("Done")
	return f.ended.Done()
}

// Cancel cancels the task, and does not wait for it. It is an orderly stop: if
// the task returns the cancellation, it does not fail its scope and is not
// logged. A nil cause means context.Canceled.
func (f *Future[T]) Cancel(cause error) {
	f.mustBeMade("Cancel")
	f.stopped.Store(true)
	f.region.Cancel(cancelerr.Cause(cause))
	merge.NoteCancel()
}

func (f *Future[T]) mustBeMade(call string) {
	if f == nil || f.task == nil {
		panic("task: Future." + call + " on a Future that no Start, Submit or Detach has returned")
	}
}
