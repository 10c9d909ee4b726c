package task

import (
	"context"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/list"
	"github.com/cotask/cotask/promise"
)

// places enforces a scope's limit. A free place goes to a member that lent its
// own, then to the queue, then to a waiting Submit.
//
// Scope.mu guards everything in this file, and is held by the callers of its
// functions unless they say otherwise.
type places struct {
	placed     int // can exceed the limit: a cancelled lender does not wait
	regaining  list.List[scopeWait]
	queue      list.List[member]
	submitters list.List[scopeWait]
	leaving    list.List[scopeWait] // submitters that are cancelled, and have yet to notice
	stopWatch  func() bool          // not nil while watching for cancellation
}

// A place is a member's standing under the limit.
type place struct {
	node      list.Node[member] // in the queue
	held      bool
	vacated   bool                 // for good
	loans     int                  // the member's waits that lend its place
	awaitedBy list.List[scopeWait] // other members
}

// A scopeWait is a goroutine in Submit or Wait, or a member awaiting another.
type scopeWait struct {
	promise.Waiter
	node list.Node[scopeWait]
	line *list.List[scopeWait] // the list that node is in

	from      *member // the member that waits, if it is one
	inside    bool    // the context is a member's or the body's
	lends     bool
	ctx       context.Context // of a submitter
	submitted *member         // until it is accepted
}

func (w *scopeWait) enter(line *list.List[scopeWait]) {
	w.line = line
	line.Push(&w.node, w)
}

func (s *Scope) hasFreePlace() bool { return s.placed < s.limit }

func (s *Scope) hasRoom() bool { return s.limit < 0 || s.hasFreePlace() || s.queue.Len() < s.backlog }

// seat starts a new member, or queues it.
func (s *Scope) seat(m *member) {
	m.place = new(place)
	if s.hasFreePlace() && s.queue.Len() == 0 {
		s.occupy(m)
		m.start()
		return
	}
	s.queue.Push(&m.place.node, m)
	s.watch()
}

func (s *Scope) occupy(m *member) {
	m.place.held = true
	s.placed++
}

func (s *Scope) free(m *member) {
	if m.place.held {
		m.place.held = false
		s.placed--
	}
}

// vacate frees the place of a member that has settled. Those that await it get in
// line first, or the queue would overtake them while they wake.
func (s *Scope) vacate(m *member) {
	m.place.vacated = true
	s.free(m)
	for w := m.place.awaitedBy.Pop(); w != nil; w = m.place.awaitedBy.Pop() {
		s.answer(w)
	}
	s.admit()
}

// admit hands out whatever room there is.
func (s *Scope) admit() {
	for s.hasFreePlace() && s.regaining.Len() > 0 {
		w := s.regaining.Pop()
		s.repay(w)
		w.Wake()
	}
	if s.region.Signal().Err() != nil {
		return // withdrawAll is on its way
	}
	for s.hasFreePlace() && s.queue.Len() > 0 {
		m := s.queue.Pop()
		s.occupy(m)
		m.start()
	}
	for s.submitters.Len() > 0 && s.submitters.Front().ctx.Err() != nil {
		s.submitters.Pop().enter(&s.leaving)
	}
	if s.hasRoom() && s.submitters.Len() > 0 {
		w := s.submitters.Pop()
		s.census.add() // cannot fail: a submitter waits only for members that are unsettled
		s.accept(w.submitted)
		w.submitted = nil
		s.answer(w)
		s.admit()
	}
}

// lend frees the place of the member that is about to wait, if it has one, for
// awaited first. A member that waits in several goroutines at once regains it
// only with the last of them, since any of the others may need it.
func (s *Scope) lend(w *scopeWait, awaited *member) {
	if w.from == nil || w.from.place == nil {
		return
	}
	w.lends = true
	w.from.place.loans++
	s.free(w.from)
	if awaited != nil && s.hasFreePlace() && s.region.Signal().Err() == nil && s.queue.Remove(&awaited.place.node) {
		s.occupy(awaited)
		awaited.start()
	}
	s.admit()
}

// repay ends a loan, whether or not there is a free place.
func (s *Scope) repay(w *scopeWait) {
	if !w.lends {
		return
	}
	w.lends = false
	p := w.from.place
	if p.loans--; p.loans == 0 && !p.vacated {
		s.occupy(w.from)
	}
}

// answer ends a wait that is in no line, once it has its place back.
// The caller must go on to admit.
func (s *Scope) answer(w *scopeWait) {
	if w.lends && w.from.place.loans == 1 && !w.from.place.vacated {
		w.enter(&s.regaining)
		return
	}
	s.repay(w)
	w.Wake()
}

// park waits for w, which is in a line. It takes the lock itself.
func (s *Scope) park(w *scopeWait, site *promise.Site, op promise.Op) error {
	return w.Wait(site, op, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !w.line.Remove(&w.node) {
			return false
		}
		s.repay(w)
		return true
	})
}

// turnAway refuses the chosen submitters.
func (s *Scope) turnAway(chosen func(*scopeWait) bool) {
	if s.submitters.Len() == 0 {
		return
	}
	for range s.submitters.Len() {
		if w := s.submitters.Pop(); chosen(w) {
			s.answer(w)
		} else {
			w.enter(&s.submitters)
		}
	}
	s.admit()
}

// watch arranges for withdrawAll once the scope is cancelled.
func (s *Scope) watch() {
	if s.stopWatch == nil {
		s.stopWatch = promise.AfterFunc(s.region.Context(), s.withdrawAll)
	}
}

func (s *Scope) stopWatching() {
	if s.stopWatch != nil {
		s.stopWatch()
		s.stopWatch = nil
	}
}

// withdrawAll empties the queue of a cancelled scope. It takes the lock itself.
func (s *Scope) withdrawAll() {
	why := cancel.Err(s.region.Context())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopWatch = nil // a latecomer starts a new watch, which fires at once
	s.turnAway(func(*scopeWait) bool { return true })
	for m := s.queue.Pop(); m != nil; m = s.queue.Pop() {
		m.Dismiss(why)
	}
}

// withdraw takes a cancelled member out of the queue, if it is there.
// It takes the lock itself.
func (s *Scope) withdraw(m *member) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m.place != nil && s.queue.Remove(&m.place.node) {
		m.Dismiss(cancel.Err(m.Context()))
		s.admit()
	}
}

// awaitMember waits for m to settle, lending the place of the member at site.
// It returns false if there is no such member. It takes the lock itself.
func (s *Scope) awaitMember(site *promise.Site, m *member) (waited bool, err error) {
	if m.place == nil {
		return false, nil
	}
	w := &scopeWait{from: s.caller(site)}
	if w.from == nil {
		return false, nil
	}
	s.mu.Lock()
	if m.place.vacated {
		s.mu.Unlock()
		return true, nil
	}
	w.Blocker = m.Frame()
	w.enter(&m.place.awaitedBy)
	s.lend(w, m)
	s.mu.Unlock()
	return true, s.park(w, site, promise.OpFuture)
}
