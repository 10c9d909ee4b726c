package task

import (
	"context"
	"fmt"

	"github.com/cotask/cotask/internal/cancelerr"
	"github.com/cotask/cotask/internal/gls"
	"github.com/cotask/cotask/internal/list"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// A member is the job of a task in a scope, and its own sched.Owner.
type member struct {
	sched.Job
	scope   *Scope
	stopper *stopper // nil unless the member has a Future
	place   *place   // nil unless the scope has a limit

	goroutine uintptr // zero unless it is in Scope.running
	node      list.Node[member]
}

// A voidMember is a member with its task, in one allocation. Its context is part of that,
// which is safe since it has no value.
type voidMember struct {
	member
	frame   sched.Frame
	promise promise.TaskPromise[struct{}]
}

func newVoidMember(call, name string, body func(context.Context) error) *member {
	if body == nil {
		panicNil(call, name, "body")
	}
	m := new(voidMember)
	m.promise.InitVoid(name, body)
	m.Task, m.frame.Kind = m.promise.Runnable(), sched.Shared
	m.Task.Core().ClaimOwn(&m.frame)
	return &m.member
}

// adopt is Go and Start.
func (s *Scope) adopt(call string, m *member) {
	s.mustBeUsable(call, m)
	if !s.group.Add() {
		panic(fmt.Sprintf("task: %s of %q on a finished scope", call, m.Task.Core().Name()))
	}
	site := &s.site
	if m.stopper != nil {
		site = s.claimCounted(call, m)
	}
	s.prepare(m, site)
	if s.places.limited() {
		s.mu.Lock()
		defer s.mu.Unlock()
	}
	s.accept(m)
}

// claimCounted is claimStarted for a member that is counted in. It returns the site in the region.
func (s *Scope) claimCounted(call string, m *member) (site *sched.Site) {
	defer func() {
		if site == nil { // the task has another owner
			s.group.Unhold()
		}
	}()
	m.stopper.site = s.claimStarted(call, m).Site()
	return &m.stopper.site
}

// claimStarted claims the user's task of a member that has a Future, and gives it a region.
func (s *Scope) claimStarted(call string, m *member) *sched.Region {
	m.Task.Core().Claim(call, &sched.Frame{Kind: sched.Shared})
	m.stopper.region.OpenFor(&s.group, &s.site)
	return &m.stopper.region
}

func (s *Scope) mustBeUsable(call string, m *member) {
	if s.group.Above() == nil {
		panic("task: " + call + " on a Scope not made by Scoped or NewScope")
	}
	if s.places.first == 0 && s.places.stillZero() {
		panic(fmt.Sprintf("task: %s of %q on a scope with limit 0; for none, use task.NoLimit", call, m.Task.Core().Name()))
	}
}

// prepare readies m to begin at site.
func (s *Scope) prepare(m *member, site *sched.Site) {
	m.scope, m.Site, m.Owner, m.Group = s, site, m, &s.group
	if s.places.limited() {
		m.place = &place{places: &s.places, member: m}
		m.place.holder.Place, m.place.site = m.place, site.Inside(&m.place.holder)
		m.Site = &m.place.site
		m.Hold(&m.place.holder, &m.place.follower)
	}
	m.Prepare(sched.CurrentExecutor(), m.place != nil)
}

// accept starts or queues a member that has been counted in.
// If there is a limit, s.mu is held.
func (s *Scope) accept(m *member) {
	if m.place == nil {
		m.Start()
	} else {
		s.places.seat(m.place)
	}
}

// Arrived implements sched.Host. By the goroutine, Wait can tell a member that has passed it a captured context.
func (m *member) Arrived() {
	s := m.scope
	m.goroutine = gls.ID()
	s.roster.Lock()
	defer s.roster.Unlock()
	s.running.Push(&m.node, m)
}

// Settled implements sched.Owner.
func (m *member) Settled(*sched.Job) {
	s, reported := m.scope, false
	if m.goroutine != 0 {
		s.roster.Lock()
		s.running.Remove(&m.node)
		s.roster.Unlock()
	}
	if m.place != nil {
		m.place.endStalls()
	}
	switch o := m.Task.Outcome(); {
	case o.Err() != nil:
		reported = s.judge(m, o)
	case m.stopper == nil:
		m.Task.Deliver() // it has no Future and so no value to read, and its Undos are dropped
	case m.Task.Discardable():
		s.holdUnread(m.Task)
	}
	if m.stopper != nil {
		m.stopper.region.Close()
	}
	if m.place != nil && !reported {
		s.mu.Lock()
		defer s.mu.Unlock()
		m.place.vacate()
	}
}

// judge deals with a member, or with nil the body, that did not succeed. It returns true
// if it has left the member's place to the reporter.
func (s *Scope) judge(m *member, o sched.Outcome) bool {
	own, frame := s.group.Context(), s.site.Frame()
	if m != nil {
		own, frame = m.Context(), m.Frame()
	}
	failure := sched.Real(o, s.group.Above(), s.group.Context(), own)
	isEcho := failure.Err() == nil
	if isEcho && !s.countEcho(m) {
		return false
	}
	switch {
	case s.reporter != nil && isEcho:
		s.reporter.add(m, sched.Failed(cancelerr.Explain(own, o.Err())))
	case s.reporter != nil:
		s.reporter.add(m, failure)
	case isEcho:
		s.group.Failures().NoteEcho(o.Err())
	default:
		s.group.Failures().Record(frame.Task().Name(), 0, failure, own)
		if !s.keepGoing || failure.Unwound() {
			s.group.Cancel(sched.SiblingFailed(frame.Name(), failure))
		}
	}
	return s.reporter != nil
}

// countEcho notes a member that a cancellation stopped, and reports whether
// onError should hear of it.
func (s *Scope) countEcho(m *member) bool {
	if m != nil && m.stopper != nil && m.stopper.stopped.Load() {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.orderly {
		return m != nil && !m.Frame().Began()
	}
	s.cutOff++
	return true
}

// An unreadValue is that of a member of a Scoped, which has something to release.
type unreadValue struct {
	node list.Node[unreadValue]
	task sched.Runnable
}

// holdUnread remembers t until somebody reads its value. A NewScope never fails, and so
// has no need to.
func (s *Scope) holdUnread(t sched.Runnable) {
	if s.reporter != nil {
		t.Deliver()
		return
	}
	v := &unreadValue{task: t}
	s.mu.Lock()
	s.unread.Push(&v.node, v)
	s.mu.Unlock()
	t.Core().Frame().OnDispose(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.unread.Remove(&v.node)
		v.task = nil
	})
}

// discardUnreadOnFailure is for the body's task in ctx, once the members have ended.
func (s *Scope) discardUnreadOnFailure(ctx context.Context) {
	var tasks []sched.Runnable
	s.mu.Lock()
	for v := s.unread.Pop(); v != nil; v = s.unread.Pop() {
		tasks, v.task = append(tasks, v.task), nil
	}
	s.mu.Unlock()
	discardOnFailure(ctx, len(tasks), func(failures *sched.Failures, i int) {
		failures.Record(tasks[i].Core().Name(), 0, tasks[i].Discard(), context.Background())
	})
}
