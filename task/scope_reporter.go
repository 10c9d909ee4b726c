package task

import (
	"context"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/always"
	"github.com/cotask/cotask/internal/errlist"
	"github.com/cotask/cotask/internal/gls"
	"github.com/cotask/cotask/internal/list"
	"github.com/cotask/cotask/internal/report"
	"github.com/cotask/cotask/internal/sched"
)

// A reporter calls onError one failure at a time. It does so in a job of its own, on the
// default executor, for as long as there are any.
type reporter struct {
	scope   *Scope
	onError func(name string, err error)

	// Scope.roster guards these, which are zero between calls of onError.
	current   string // the member that it is being called for
	goroutine uintptr

	// Scope.mu guards these.
	pending  list.List[failure]
	draining bool
	panics   int // added since nothing was pending
}

type failure struct {
	node    list.Node[failure]
	name    string
	err     error
	place   *place // nil unless the scope has a limit
	overdue report.Overdue
}

// add is for a member that has yet to be counted out.
func (r *reporter) add(m *member, o sched.Outcome) {
	s, f := r.scope, &failure{name: m.Frame().Name(), err: o.Err(), place: m.place}
	s.mu.Lock()
	r.pending.Push(&f.node, f)
	if o.Panicked() { // an earlier call may be stuck
		r.panics++
		if r.panics <= errlist.Shown {
			f.overdue.Add(s.group.Context(), f.err)
		}
	}
	if f.place != nil {
		f.place.awaitReport()
	}
	idle := !r.draining
	r.draining = true
	if idle {
		s.group.Add()
	}
	s.mu.Unlock()
	if idle {
		r.start()
	}
}

func (r *reporter) start() {
	s, t := r.scope, NewVoid("onError", r.drain)
	t.core().ClaimOwn(&sched.Frame{Kind: sched.Anonymous})
	site := s.site.HandOff(&s.group.Region, false) // the task that made the scope may have ended
	job := &sched.Job{Task: t.runnable(), Site: &site, Owner: r, Group: &s.group, Insist: true}
	if s.places.limited() {
		job.Hold(&sched.Holder{Place: reporterPlace{&s.places}}, nil)
	}
	job.Prepare(executor.Default(), false)
	job.Start()
}

// Settled implements sched.Owner.
func (*reporter) Settled(*sched.Job) {}

func (r *reporter) drain(context.Context) error {
	always.While(func() bool {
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
	r.draining = f != nil
	if !r.draining {
		r.panics = 0
	} else if f.place != nil {
		f.place.vacate()
	}
	return f
}

// call makes a panic in onError the scope's own, for Wait to raise.
func (r *reporter) call(f *failure) {
	f.overdue.Stop()
	s, ctx := r.scope, r.scope.group.Context()
	if r.onError == nil {
		report.Failure(ctx, f.name, f.err)
		return
	}
	returned := false
	defer func() {
		if !returned {
			s.group.Failures().Add(ctx, s.site.Frame().Recovered(recover()))
			report.Failure(ctx, f.name, f.err)
		}
	}()
	r.calling(f.name, gls.ID())
	defer r.calling("", 0)
	r.onError(f.name, f.err)
	returned = true
}

func (r *reporter) calling(name string, goroutine uintptr) {
	r.scope.roster.Lock()
	defer r.scope.roster.Unlock()
	r.current, r.goroutine = name, goroutine
}

// A reporterPlace stands for the places of the members whose failures are pending. They are
// lent while onError waits for a member, which may need one. Their bodies have ended, so
// there is nothing to regain.
type reporterPlace struct{ places *places }

func (p reporterPlace) Limit() sched.Limit     { return &p.places.scope.mu }
func (p reporterPlace) Lend()                  { p.places.change(func() { p.places.reporterWaits = true }) }
func (p reporterPlace) Reclaim()               { p.places.change(func() { p.places.reporterWaits = false }) }
func (p reporterPlace) Spare()                 { p.Lend() }
func (reporterPlace) Seize()                   {}
func (reporterPlace) Doubt(bool)               {}
func (reporterPlace) Await(sched.Site)         {}
func (reporterPlace) Standing() sched.Standing { return sched.Elsewhere }
