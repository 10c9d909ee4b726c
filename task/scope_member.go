package task

import (
	"context"
	"fmt"

	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/failure/unwind"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// A voidMember is a member that has no Future, with its task, in one allocation. The task's context
// is part of that, which is safe since the task has no value.
type voidMember struct {
	job     sched.Job
	frame   sched.Frame
	promise promise.TaskPromise[struct{}]
}

// newMember returns the job for a function that Go, Submit or TrySubmit was given.
func (s *Scope) newMember(call, name string, body func(context.Context) error) *sched.Job {
	if body == nil {
		panicNil("Scope."+call, name, "body")
	}
	s.mustTake(call, name)
	m := new(voidMember)
	m.promise.InitVoid(name, body)
	m.frame.Role = sched.MemberRole
	m.job = sched.Job{Task: sched.TaskOf(&m.promise), Context: s.ctx, Owner: (*voidOwner)(s)}
	m.job.Task.Claim(call, &m.frame)
	return &m.job
}

// mustTake panics unless s can have members.
func (s *Scope) mustTake(call, name string) {
	s.mustBeMade(call)
	if s.hasNoSlots.Load() {
		panic(fmt.Sprintf("task: %s of %q on a scope with limit 0; for none, use task.NoLimit", call, name))
	}
}

// add is Go and Start.
func (s *Scope) add(call string, job *sched.Job) {
	if !s.group.Go(job, sched.CurrentExecutor()) {
		job.Task.Skip(job.Context, ErrScopeClosed)
		panicFinished(call, job.Task)
	}
}

func panicFinished(call string, t *sched.Task) {
	t.MustBeMade(call)
	panic(fmt.Sprintf("task: %s of %q on a finished scope", call, t.Name))
}

// A voidOwner is a Scope as the sched.Owner of its members that have no Future.
type voidOwner Scope

func (o *voidOwner) Settled(job *sched.Job) {
	if t := job.Task; t.Err != nil {
		(*Scope)(o).memberFailed(job)
	} else {
		t.Deliver() // there is no value to read, so its Undos are dropped
	}
}

// A futureOwner is the sched.Owner of a member that has a Future.
type futureOwner started

func (o *futureOwner) Settled(job *sched.Job) {
	f := (*started)(o)
	defer f.region.Close()
	s, t := f.scope, job.Task
	switch {
	case t.Err == nil && s.reporter != nil && t.NeedsDiscard():
		t.Deliver() // a NewScope never fails, so it discards nothing
	case t.Err == nil:
		f.holdUnread()
	case !f.stopped.Load() || s.withoutEchoes(job.Context, t.Err) != nil:
		f.ended.Announce() // first, so that its waiters get its error, and not the cancellation that it causes
		s.memberFailed(job)
	}
}

// holdUnread lists a value that a failure of its Scoped would have to release.
func (f *started) holdUnread() {
	s, t := f.scope, f.job.Task
	t.Frame().HoldBack(&s.group.Frame)
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.NeedsDiscard() {
		s.unread.Push(&f.unread, f)
	}
}

// read is called when somebody has taken delivery of the value.
func (f *started) read() {
	if s := f.scope; s != nil {
		f.job.Task.Frame().HandOver()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.unread.Remove(&f.unread)
	}
}

// discardUnreadOnFailure is for the body of Scoped, once the members have ended.
func (s *Scope) discardUnreadOnFailure() {
	var tasks []*sched.Task
	s.mu.Lock()
	for f := s.unread.Pop(); f != nil; f = s.unread.Pop() {
		tasks = append(tasks, f.job.Task)
	}
	s.mu.Unlock()
	if tasks == nil {
		return
	}
	Undo(s.ctx, 0, func(ctx context.Context) error { // the scope may yet fail in a cleanup
		var failures sched.Failures
		defer failures.Log(ctx) // any are left only after a Goexit
		discardAll(tasks, &failures)
		return failures.Take(ctx)
	})
}

func (s *Scope) withoutEchoes(ctx context.Context, err error) error {
	return cancelerr.WithoutEchoes(err, s.group.Outer, s.group.Context(), ctx)
}

func (s *Scope) memberFailed(job *sched.Job) {
	f := job.Task.Frame()
	job.KeepsSlot = s.failed(job.Context, f, job.Task.Err) && f.Began()
}

// failed deals with a member, or the body, that ran under ctx and has not succeeded. It reports
// whether onError is going to hear of that.
func (s *Scope) failed(ctx context.Context, f *sched.Frame, err error) (reported bool) {
	failure := s.withoutEchoes(ctx, err)
	isEcho := failure == nil
	switch {
	case sched.IsDrainIn(s.group.Context(), failure):
		return false
	case isEcho && !s.countCutOff() && f.Began(): // it has stopped in an orderly way
		return false
	case isEcho && s.reporter != nil:
		s.reporter.add(f, cancelerr.Explain(ctx, err))
	case isEcho:
		s.group.Failures().NoteEcho(err)
	case s.reporter != nil:
		s.reporter.add(f, failure)
	default:
		s.group.Failures().Record(f.Task().Name(), 0, failure, ctx)
		if !s.keepGoing || unwind.Is(failure) {
			s.group.Cancel(sched.SiblingFailed(f.Name(), failure))
		}
	}
	return s.reporter != nil
}

// countCutOff counts a member that a cancellation has stopped. It reports false, and does not
// count it, if the cancellation was an orderly stop.
func (s *Scope) countCutOff() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.orderly {
		s.cutOff++
	}
	return !s.orderly
}
