package task

import (
	"context"
	"fmt"

	"github.com/cotask/cotask/internal/gls"
	"github.com/cotask/cotask/promise"
)

// A member is the promise.Job of a task in a scope.
type member struct {
	promise.Binding
	scope   *Scope
	task    promise.Runnable
	origin  *origin  // nil if it begins at the scope's own site
	stopper *stopper // nil unless the member has a Future
	place   *place   // nil unless the scope has a limit

	reported bool // onError has to hear of it, and it is unsettled until then
	counted  bool // as settled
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
	s.mustBeUsable(call, m)
	f := m.Frame()
	if !s.census.add() {
		panic(fmt.Sprintf("task: %s of %q on a finished scope", call, f.Name()))
	}
	if !f.Claim() {
		s.countDown(unsettledMember + presentMember)
		f.PanicOwned(call)
	}
	m.scope = s
	if stop != nil {
		stop.origin = origin{stop.region.Open(&s.site), tracerAt(s.site)}
		stop.lobby.Init(stop.region.Context())
		m.stopper, m.origin = stop, &stop.origin
	}
	m.bind()
	if s.limit >= 0 {
		s.mu.Lock()
		defer s.mu.Unlock()
	}
	s.accept(m)
}

func (m *member) bind() {
	if m.Init(m, promise.CurrentExecutor()); m.scope.limit >= 0 && !m.HasTurn() {
		m.Announce()
	}
}

func (s *Scope) mustBeUsable(call string, m *member) {
	if s.region.Signal().Parent() == nil {
		panic("task: " + call + " on a Scope not made by Scoped or NewScope")
	}
	if s.limit == 0 {
		panic(fmt.Sprintf("task: %s of %q on a scope with limit 0; for none, use task.NoLimit", call, m.Frame().Name()))
	}
}

// accept starts or queues a member that has been counted in.
// If there is a limit, s.mu is held.
func (s *Scope) accept(m *member) {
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

func (m *member) site() *promise.Site {
	if m.origin == nil {
		return &m.scope.site
	}
	return &m.origin.site
}

func (m *member) Context() context.Context { return m.site().Context() }
func (m *member) Frame() *promise.Frame    { return m.task.Frame() }
func (m *member) Skip(why error)           { m.task.Skip(m.site(), why) }

// running is the member that each goroutine runs, or reports for. A member may
// use a captured outer context, as errgroup's functions must.
var running gls.Table[member]

func (m *member) Run() {
	if gls.Fast || m.place != nil { // else only a misuse goes unnoticed
		running.Set(m)
		defer running.Clear()
	}
	if m.origin == nil {
		m.task.Run(&m.scope.site, tracerAt(m.scope.site))
	} else {
		m.task.Run(&m.origin.site, m.origin.tracer)
	}
}

func (m *member) Settled() {
	s := m.scope
	m.task.Deliver() // a Future's value is not discarded for going unread
	if o := m.task.Outcome(); o.Err() != nil {
		m.reported = s.judge(m, o)
	}
	if m.stopper != nil {
		m.stopper.lobby.Close()
		m.stopper.region.Close()
	}
	if m.place != nil {
		s.mu.Lock()
		s.vacate(m)
		s.mu.Unlock()
	}
	// Counting down early only matters to an executor, which must have the owner
	// queued before this turn ends. Otherwise once is cheaper.
	if m.counted = !m.reported && m.HasTurn(); m.counted {
		s.countDown(unsettledMember)
	}
}

// Released calls onError, now that the member holds no turn or place that
// onError might want.
func (m *member) Released() {
	if m.counted {
		m.scope.countDown(presentMember)
		return
	}
	defer m.scope.countDown(unsettledMember + presentMember)
	if m.reported {
		running.Set(m)
		defer running.Clear()
		m.scope.reporter.drain()
	}
}

// judge deals with a member, or the body, that did not succeed. It returns true
// if it has given the reporter something to drain.
func (s *Scope) judge(m *member, o promise.Outcome) bool {
	own := s.region.Context()
	if m.stopper != nil {
		own = m.Context()
	}
	name, failure := m.Frame().Name(), promise.Real(o, s.region.Signal().Parent(), s.region.Context(), own)
	isEcho := failure.Err() == nil
	if isEcho && !s.countEcho(m) {
		return false
	}
	switch {
	case s.reporter != nil && isEcho:
		s.reporter.add(name, errorOutcome(promise.Explain(own, o.Err())))
	case s.reporter != nil:
		s.reporter.add(name, failure)
	case isEcho:
		s.failures.NoteEcho(o.Err())
	default:
		s.failures.Record(m.Frame().Task().Name(), 0, failure, own)
		s.region.Signal().Cancel(siblingFailed(name, failure))
	}
	return s.reporter != nil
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

// memberAt returns the member of s, or its body, that f is part of. f may be nil.
func (s *Scope) memberAt(f *promise.Frame) *member {
	for f = f.Launched(); f != nil; f = f.Launched() {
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

// caller returns the member of s that a wait at site would hold up, or nil.
func (s *Scope) caller(site *promise.Site) *member {
	if onThisGoroutine := running.Get(); onThisGoroutine != nil {
		if m := s.memberAt(onThisGoroutine.Frame()); m != nil && m != s.body {
			return m
		}
	}
	if m := s.memberAt(site.Frame()); m != s.body {
		return m
	}
	return nil
}
