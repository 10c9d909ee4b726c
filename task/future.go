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

// A Future is a handle to a task that has been started, with [Task.Start], [Task.Submit],
// [Task.TrySubmit] or [Task.Detach]. Use the Future to wait for the task's result, or to cancel the
// task.
//
// Any number of goroutines may wait for the same Future. You do not have to wait for it at all, and
// dropping a Future does not cancel its task. If the task belongs to a call of [Scoped] that fails,
// and nobody has read the task's value by then, the value is discarded.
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

// Start adds the task to the scope s and returns the task's [Future]. Like [Scope.Go], Start never
// blocks, queues the task if the scope is at its limit, and panics if the scope has finished.
// Unlike a function passed to Go, a task that is cancelled while it is queued never runs.
//
// The task gets a context of its own, so that [Future.Cancel] can cancel this task alone. That
// context is cancelled when the task finishes. If the task's result still needs the context, the
// body must call [Keep].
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

// Await waits for the task to finish, and returns its value and error. If the task panicked, every
// call of Await panics with a [*trycontainer.PanicError].
//
// Cancellation: if ctx is cancelled first, Await returns the cancellation error, and the task keeps
// running. If the task has already finished, Await returns its result even if ctx is cancelled.
func (f *Future[T]) Await(ctx context.Context) (T, error) { return f.AwaitTry(ctx).Raise() }

// AwaitTry is like [Future.Await], but returns a [trycontainer.Try] and does not panic if the task
// did. The Try holds the task's result, the task's panic, or the cancellation error of ctx.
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

// Result returns the task's result without waiting. The result is empty until the task has
// finished.
func (f *Future[T]) Result() trycontainer.Try[T] {
	f.mustBeMade("Result")
	return f.task.Result()
}

// Done returns a channel that is closed when the task has finished, for use in a select statement.
//
// Where you can, wait with [Future.Await] instead. A task that blocks on the channel keeps its turn
// on the executor and its slot under the scope's [Limit], so it may hold up the task that it is
// waiting for. Await gives up the turn, and gives up the slot if both tasks are in the same scope.
func (f *Future[T]) Done() <-chan struct{} {
	f.mustBeMade("Done")
	return f.ended.Done()
}

// Cancel cancels the task's context with the given cause, and returns without waiting for the task.
// A nil cause means [context.Canceled].
//
// If the task then returns the cancellation error, the task does not count as failed: it does not
// fail its scope, and its error is not logged or passed to the scope's onError function.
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
