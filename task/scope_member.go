package task

import (
	"context"
	"fmt"
	"sync"

	"github.com/cotask/cotask/internal/always"
	"github.com/cotask/cotask/internal/list"
	"github.com/cotask/cotask/internal/report"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task/tracing"
)

// A member is the promise.Job of a task in a scope.
type member struct {
	promise.Binding
	scope   *Scope
	task    promise.Runnable
	site    promise.Site
	stopper *stopper // nil unless the member has a Future
	place   *place   // nil unless the scope has a limit

	// late is set if the member still counts as unsettled after Settled.
	late bool
}

// A voidMember is a member with its task, in one allocation.
type voidMember struct {
	member
	promise promise.Promise[struct{}]
}

func newVoidMember(call, name string, body func(context.Context) error) *member {
	if body == nil {
		panicNil(call, name, "body")
	}
	m := new(voidMember)
	m.promise.InitVoid(name, body)
	m.task = &m.promise
	return &m.member
}

// adopt is Go and Start.
func (s *Scope) adopt(call string, m *member, stop *stopper) {
	m.site = s.site
	m.site.TraceWith(tracing.Global())
	on := promise.CurrentExecutor()
	s.mustBeUsable(call, m)

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.finished {
		panic(fmt.Sprintf("task: %s of %q on a finished scope", call, m.Frame().Name()))
	}
	claim(call, m.task)
	if m.stopper = stop; stop != nil {
		stop.open(&m.site)
	}
	m.scope = s
	m.Init(m, on)
	s.accept(m)
}

func (s *Scope) mustBeUsable(call string, m *member) {
	if s.region.Signal().Parent() == nil {
		panic("task: " + call + " on a Scope not made by Scoped or NewScope")
	}
	if s.limit == 0 {
		panic(fmt.Sprintf("task: %s of %q on a scope with limit 0; for none, use task.NoLimit", call, m.Frame().Name()))
	}
}

// accept counts m in, and starts or queues it. s.mu is held.
func (s *Scope) accept(m *member) {
	s.unsettled++
	s.members++
	if s.limit < 0 {
		m.start()
	} else {
		s.seat(m)
	}
}

func (m *member) start() {
	if m.stopper != nil {
		m.Start(&m.stopper.lobby)
	} else {
		m.Start(&m.scope.lobby)
	}
}

func (m *member) Context() context.Context { return m.site.Context() }
func (m *member) Frame() *promise.Frame    { return m.task.Frame() }
func (m *member) Run()                     { m.task.Run(&m.site) }
func (m *member) Skip(why error)           { m.task.Skip(&m.site, why) }

func (m *member) Settled() {
	s := m.scope
	m.task.Deliver() // a Future's value is not discarded for going unread
	if o := m.task.Outcome(); o.Err() != nil {
		m.late = s.judge(m, o)
	}
	if m.stopper != nil {
		m.stopper.close()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if m.place != nil {
		s.vacate(m)
	}
	if !m.late {
		s.unsettled--
		s.releaseJoiners()
	}
}

// Released calls onError, now that the member holds no turn or place that
// onError might want.
func (m *member) Released() {
	s := m.scope
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if m.late {
			s.unsettled--
		}
		s.members--
		s.releaseJoiners()
	}()
	if m.late {
		s.reporter.drain()
	}
}

// judge deals with a member, or the body, that did not succeed. It returns true
// if there is now something for the reporter to drain.
func (s *Scope) judge(m *member, o promise.Outcome) (reported bool) {
	name, err := m.Frame().Name(), o.Err()
	if !o.Unwound() {
		// From the top, as a cancellation may still be on its way down.
		err = promise.Real(s.region.Context(), promise.Real(s.region.Signal().Parent(), err))
		if m.stopper != nil {
			err = promise.Real(m.Context(), err)
		}
	}
	switch {
	case err == nil:
		if err = o.Err(); !s.countEcho(m) || s.reporter == nil {
			return false
		}
	case s.reporter == nil:
		if !o.Unwound() {
			o = errorOutcome(err)
		}
		s.failures.Add(context.Background(), o)
		s.region.Signal().Cancel(siblingFailed(name, o))
		return false
	}
	s.reporter.add(name, err)
	return true
}

// countEcho notes a member that a cancellation stopped, and reports whether
// onError should hear of it.
func (s *Scope) countEcho(m *member) bool {
	if m.stopper != nil && m.stopper.stopped.Load() {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.orderly {
		return m != s.body && !m.Frame().Began()
	}
	s.cutOff++
	return true
}

// memberAt returns the member of s, or its body, that the code at site is part of.
func (s *Scope) memberAt(site *promise.Site) *member {
	for f := site.Frame(); f != nil; {
		m, isMember := f.Job().(*member)
		switch {
		case isMember && m.scope == s:
			return m
		case isMember && f.Parent() == nil && m.scope.body != nil && m != m.scope.body:
			// Ancestry stops at Submit, but whoever called that Scoped waits for it.
			f = m.scope.body.Frame()
		default:
			f = f.Parent()
		}
	}
	return nil
}

// A reporter calls onError one failure at a time. Whoever finds it idle makes the
// calls, for the others too. A mutex would stop synctest's clock if onError slept.
type reporter struct {
	scope   *Scope
	onError func(name string, err error)

	mu       sync.Mutex
	pending  list.List[failure]
	draining bool
}

type failure struct {
	node list.Node[failure]
	name string
	err  error
}

func (r *reporter) add(name string, err error) {
	f := &failure{name: name, err: err}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending.Push(&f.node, f)
}

func (r *reporter) drain() {
	r.mu.Lock()
	busy := r.draining
	r.draining = true
	r.mu.Unlock()
	if busy {
		return
	}
	always.While(func() bool {
		r.mu.Lock()
		f := r.pending.Pop()
		r.draining = f != nil
		r.mu.Unlock()
		if f != nil {
			r.call(f)
		}
		return f != nil
	})
}

// call makes a panic in onError the scope's own, for Wait to raise.
func (r *reporter) call(f *failure) {
	ctx := r.scope.region.Context()
	if r.onError == nil {
		report.Failure(ctx, f.name, f.err)
		return
	}
	returned := false
	defer func() {
		if !returned {
			r.scope.failures.Add(ctx, r.scope.site.Recovered(recover()))
			report.Failure(ctx, f.name, f.err)
		}
	}()
	r.onError(f.name, f.err)
	returned = true
}
