package sched

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/container"
	"github.com/cotask/cotask/internal/sched/gls"
)

// This file has what only a scope needs of a Group: submissions, and members that wait for each other.

// BoundMembers is Bound for a scope. Its members queue for their slots, and lend them while they
// wait for each other. Up to backlog submitted members may be queued.
func (g *Group) BoundMembers(s Site, limit, backlog int) {
	g.Bound(limit)
	g.backlog, g.scope, g.opener, g.enclosing = backlog, &g.Frame, s.SharedWork(), g.partOf.member
}

// StartAside starts a job that the goroutine at s is going to wait for, but may leave behind. Until
// disown is called, the job counts as work of the same member or shared work as that goroutine.
func (j *Job) StartAside(s Site) (disown func()) {
	if s.goroutine.member == nil {
		j.Start(s.Executor(), s.goroutine.shared)
		return func() {}
	}
	// The job becomes the only member of an inner scope, so that disown can take all its goroutines
	// out of the count at once.
	g := new(Group)
	g.Open(s, RaceRole)
	g.BoundMembers(s, math.MaxInt, 0)
	g.Go(j, s.Executor())
	return func() {
		g.change(func() {
			g.countInOuter(0)
			g.enclosing = nil
		})
	}
}

// Submit is Go for a caller that is refused, or waits if mayWait is set, when g has no room. It
// returns nil once the job has been accepted.
func (g *Group) Submit(s Site, j *Job, mayWait bool) error {
	p := g.prepare(j, s.Executor())
	g.mu.Lock()
	isInsider := false
	if g.sealed || !g.hasRoom() {
		g.mu.Unlock() // finding out takes the locks of shared work
		isInsider = g.isCalledFrom(s, map[SharedWork]bool{})
		g.mu.Lock()
	}
	var err error
	switch {
	case g.running == 0 || g.sealed && !isInsider || g.Cancelled():
		err = ErrScopeClosed
	case g.hasRoom():
		g.accept(j, p)
	case !mayWait:
		err = ErrScopeFull
	default:
		p.submitter, p.isInsider = s.ctx, isInsider
		return g.awaitAcceptance(s, j, p)
	}
	g.mu.Unlock()
	return err
}

// awaitAcceptance unlocks the mutex, and waits in the line of submissions.
func (g *Group) awaitAcceptance(s Site, j *Job, p *Slot) error {
	g.jobs.Push(&j.node, j)
	p.queueAs(submitting)
	g.mu.Unlock()

	// A member that submits to another scope keeps its slot, which gives a pipeline its back-pressure.
	defer p.beginWaits(s, s.SharedWork() != nil)()
	defer s.goroutine.awaitSlots(s.ctx)
	s.goroutine.addWorking(-1)
	defer s.goroutine.addWorking(1)

	g.mu.Lock()
	if p.state == submitting {
		_, _ = p.waiters.WaitOr(&g.mu, Wait[struct{}]{Site: s, Op: opSubmit}, func() { p.withdraw() })
		g.mu.Lock()
	}
	defer g.mu.Unlock()
	if p.submitter == nil {
		return nil
	}
	g.jobs.Remove(&j.node)
	return cmp.Or(s.Err(), ErrScopeClosed)
}

// AwaitMember waits for a job of a scope, which has an Ended event, or returns the cancellation of s.
func (j *Job) AwaitMember(s Site, op string) error {
	if p, ok := j.state.member.(*Slot); ok {
		defer p.beginWaits(s, true)()
	}
	return j.Ended.Wait(Wait[struct{}]{Site: s, Op: op, Blocker: j.Task, Idle: true})
}

// beginWaits sees to it that the member p can go on, now that the goroutine at s is about to wait for
// it. The caller must call end afterwards.
//
// p can go on only while the members around it have slots too. With outwards, this is also a wait for each
// of those, up to the first scope in which the waiter is part of a member.
func (p *Slot) beginWaits(s Site, outwards bool) (end func()) {
	lender := p.limit.lenderAt(s)
	if lender == p {
		return func() {}
	}
	endOwn := p.beginWait(s, lender)
	if !outwards || lender != nil {
		return endOwn
	}
	if outer := p.limit.outerSlot(); outer != nil {
		endOuter := outer.beginWaits(s, true)
		return func() { endOwn(); endOuter() }
	}
	return endOwn
}

// beginWait is beginWaits under the limit of p alone. lender is the member under that limit which the
// goroutine works for, or nil.
func (p *Slot) beginWait(s Site, lender *Slot) (end func()) {
	l, shared := p.limit, s.SharedWork()
	onError, isOnError := shared.(reporting)
	var waits *container.List[memberWait]
	switch {
	case lender != nil:
		waits = &lender.waits
	case l.scope.MemberAt(s) != nil, onError.of == l, !isOnError && shared != nil && shared != l.opener:
		// Members may be waiting for this goroutine, which has no slot to lend. cotask cannot tell
		// whether they are, and exceeding the limit is better than a hang.
		w := &memberWait{target: p}
		l.change(w.exempt)
		return func() { l.change(w.release) }
	case isOnError && shared != l.opener:
		waits = &l.reporters
	default:
		return func() {}
	}
	w := &memberWait{target: p}
	l.change(func() {
		waits.Push(&w.node, w)
		if lender != nil && lender.exempt > 0 {
			w.exempt()
		} else if p.state == queued {
			line := &l.byState[queued]
			line.Remove(&p.node)
			line.PushFront(&p.node, p) // so that it is the one to borrow the slot
		}
	})
	return func() {
		l.change(func() {
			waits.Remove(&w.node)
			w.release()
		})
	}
}

// lenderAt returns the Slot under l of the member that the goroutine at s works for, or nil.
func (l *Limit) lenderAt(s Site) *Slot {
	p, _ := s.goroutine.member.(*Slot)
	for outer := l.outerSlot(); p != nil && p != outer; p = p.limit.outerSlot() {
		if p.limit == l {
			return p
		}
	}
	return nil
}

// outerSlot returns the Slot of the member that the scope of l is inside, or nil.
func (l *Limit) outerSlot() *Slot {
	l.mu.Lock()
	defer l.mu.Unlock()
	p, _ := l.enclosing.(*Slot)
	return p
}

// MemberAt returns the running member of the scope f that the context at s is inside, or nil.
func (f *Frame) MemberAt(s Site) *Frame {
	for inner := s.frame; inner != nil && inner != f; inner = inner.outer {
		if inner.Role == MemberRole && inner.Group() == f && !inner.Ended() {
			return inner
		}
	}
	return nil
}

// Contains reports whether the context at s is inside g.
func (g *Group) Contains(s Site) bool { return g.contains(s.frame) }

// isCalledFrom reports whether s is inside g, or is part of shared work that has a caller there.
func (g *Group) isCalledFrom(s Site, seen map[SharedWork]bool) bool {
	shared := s.SharedWork()
	if inside := g.Contains(s); inside || shared == nil || seen[shared] {
		return inside
	}
	seen[shared] = true
	return slices.ContainsFunc(shared.Callers(), func(caller context.Context) bool {
		return g.isCalledFrom(Site{caller, frameOf(caller), ordinary}, seen)
	})
}

// CallingJob returns the name of the job of g that runs on this goroutine, if one does.
func (g *Group) CallingJob() (name string, ok bool) {
	self := gls.ID()
	g.mu.Lock()
	defer g.mu.Unlock()
	for j := range g.jobs.All {
		if j.goroutineID.Load() == self {
			return j.Task.Name, true
		}
	}
	return "", false
}

// Finished reports whether g is sealed, and everything in it has ended.
func (g *Group) Finished() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.running == 0
}

// GoReport starts the job that calls onError, which takes no slot. g must not have finished.
func (g *Group) GoReport(j *Job) {
	j.group = g
	g.change(func() {
		g.running++
		g.jobs.Push(&j.node, j)
	})
	j.Start(executor.Default(), reporting{&g.Limit})
}

// reporting is the SharedWork of the onError of a scope, which the members that have failed wait for.
type reporting struct{ of *Limit }

func (reporting) Callers() []context.Context { return nil }
