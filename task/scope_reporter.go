package task

import (
	"context"

	"github.com/cotask/cotask/internal/container"
	"github.com/cotask/cotask/internal/failure/errlist"
	"github.com/cotask/cotask/internal/failure/report"
	"github.com/cotask/cotask/internal/failure/unwind"
	"github.com/cotask/cotask/internal/sched"
)

// A reporter calls the onError of a NewScope, one failure at a time. It does so in a job of its
// own, on the default executor, for as long as there are any failures.
type reporter struct {
	scope   *Scope
	onError func(name string, err error)

	// Scope.mu guards the rest.
	pending  container.List[failure]
	draining bool
	panics   int // how many have been added since nothing was pending
}

type failure struct {
	node    container.Node[failure]
	name    string
	err     error
	slots   int // 1 if the member has left its slot to the reporter
	overdue report.Overdue
}

// add queues the failure of a member for onError. The member must keep its slot taken, if it has begun.
func (r *reporter) add(member *sched.Frame, err error) {
	s, f := r.scope, &failure{name: member.Name(), err: unwind.Unmark(err)}
	if member.Began() {
		f.slots = 1
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	r.pending.Push(&f.node, f)
	if unwind.IsPanic(err) && r.panics < errlist.Shown { // an earlier call of onError may be stuck
		r.panics++
		f.overdue.Add(s.ctx, f.err)
	}
	if !r.draining {
		r.draining = true
		t := NewVoid("onError", r.drain).core()
		t.Claim("onError", &sched.Frame{Role: sched.ItemRole})
		ctx := sched.Locate(s.ctx).HandOff(s.ctx) // the task that made the scope may have ended
		s.group.GoReport(&sched.Job{Task: t, Context: ctx, Owner: r})
	}
}

// Settled implements sched.Owner.
func (*reporter) Settled(*sched.Job) {}

func (r *reporter) drain(context.Context) error {
	unwind.AlwaysWhile(func() bool {
		f := r.next()
		if f != nil {
			r.call(f)
		}
		return f != nil
	})
	return nil
}

func (r *reporter) next() *failure {
	r.scope.mu.Lock()
	defer r.scope.mu.Unlock()
	f := r.pending.Pop()
	if f == nil {
		r.draining, r.panics = false, 0
	}
	return f
}

// call makes a panic in onError the scope's own, for Wait to raise.
func (r *reporter) call(f *failure) {
	s := r.scope
	f.overdue.Stop()
	s.group.Take(-f.slots)
	if r.onError == nil {
		report.Failure(s.ctx, f.name, f.err)
		return
	}
	s.group.Catch(func() error { r.onError(f.name, f.err); return nil }, func(err error) {
		s.group.Failures().Add(s.ctx, err)
		report.Failure(s.ctx, f.name, f.err)
	})
}
