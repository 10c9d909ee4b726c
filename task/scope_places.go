package task

import (
	"cmp"
	"sync"

	"github.com/cotask/cotask/internal/list"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// places enforces a scope's limit. A free place goes to a member that lent its
// own, then to the queue, then to a waiting Submit.
//
// Scope.mu guards everything in this file. The exported methods and change take it, and the
// callers of the rest hold it unless they say otherwise.
type places struct {
	scope          *Scope
	first          int // the limit that the scope was made with; it needs no lock
	limit, backlog int
	former         int // what is still in use of a limit that has been lowered

	taken         int
	doubted       int  // of those, by members that may be waiting: see sched.Place.Doubt
	unreported    int  // of those, by members that have failed and wait for onError
	reporterWaits bool // onError waits for a member

	cancelled  list.List[place] // regaining, after a wait that was cancelled
	regaining  list.List[place]
	queue      list.List[place]
	spare      list.List[place]           // held, by members that do not need them for now
	insiders   sched.WaitList[submission] // those that hold up a member, or may
	submitters sched.WaitList[submission] // the others
	stopWatch  func() bool                // not nil while watching for the scope's cancellation
}

// A place is a member's standing under the limit. The member's context points into it.
type place struct {
	places   *places
	member   *member // nil once it has ended
	site     sched.Site
	holder   sched.Holder
	follower sched.Follower

	state     placeState
	node      list.Node[place] // in line
	line      *list.List[place]
	doubted   bool
	awaited   bool                     // by a holder
	strands   sched.WaitList[struct{}] // that wait for it to be regained
	awaitedBy list.List[stall]
}

type placeState uint8

const (
	unplaced   placeState = iota // queued, or it has ended
	held                         // counts in places.taken
	lent                         // the member is stalled
	regaining                    // the member is no longer stalled, and waits
	unreported                   // counts in places.taken
)

func (ps *places) limited() bool { return ps.first >= 0 }

// stillZero takes the lock itself.
func (ps *places) stillZero() bool {
	ps.scope.mu.Lock()
	defer ps.scope.mu.Unlock()
	return ps.limit == 0
}

// change calls fn, and then hands out whatever room there is.
func (ps *places) change(fn func()) {
	ps.scope.mu.Lock()
	defer ps.scope.mu.Unlock()
	fn()
	ps.admit()
}

// inUse returns how many places are taken, less those that are lent to onError.
func (ps *places) inUse() int {
	if ps.reporterWaits {
		return ps.taken - ps.unreported
	}
	return ps.taken
}

func (ps *places) hasFree() bool { return ps.inUse() < ps.limit }

// mayBeStuck reports whether every place is with a member that may be waiting for another.
// What it waits for then goes ahead regardless: a Limit that is exceeded is better than a hang.
func (ps *places) mayBeStuck() bool { return ps.inUse() == ps.doubted }

func (ps *places) hasRoom() bool { return !ps.limited() || ps.hasFree() || ps.queue.Len() < ps.backlog }

func (p *place) become(state placeState) {
	p.count(-1)
	if p.line != nil {
		p.line.Remove(&p.node)
	}
	p.state, p.line = state, nil
	p.count(1)
	if state != regaining {
		p.strands.WakeAll()
	}
}

func (p *place) count(delta int) {
	switch ps := p.places; {
	case p.state == unreported:
		ps.taken, ps.unreported = ps.taken+delta, ps.unreported+delta
	case p.state == held && p.doubted:
		ps.taken, ps.doubted = ps.taken+delta, ps.doubted+delta
	case p.state == held:
		ps.taken += delta
	}
}

func (p *place) join(line *list.List[place], state placeState) {
	p.become(state)
	p.line = line
	line.Push(&p.node, p)
}

// seat starts a new member, or queues it.
func (ps *places) seat(p *place) {
	switch {
	case ps.hasFree() && ps.queue.Len() == 0:
		p.become(held)
		p.member.Start()
	case !p.dismiss():
		p.join(&ps.queue, unplaced)
		ps.watch()
	}
}

// dismiss withdraws a member that has to queue, if it is cancelled, and reports whether it has.
func (p *place) dismiss() bool {
	why := cmp.Or(p.site.Err(), p.places.scope.group.Inner.Err()) // the member's own region hears of it later
	if p.member.Insist || why == nil {
		return false
	}
	p.become(unplaced)
	p.member.Dismiss(why)
	return true
}

// admit hands out whatever room there is.
func (ps *places) admit() {
	ps.former = min(ps.former, ps.inUse())
	for {
		switch {
		case ps.cancelled.Len()+ps.regaining.Len() > 0 && !ps.hasFree() && ps.spare.Len() > 0:
			ps.spare.Front().become(lent)
		case ps.cancelled.Len() > 0 && (ps.inUse() <= max(ps.limit, ps.former) || ps.mayBeStuck()):
			ps.cancelled.Front().become(held)
		case ps.regaining.Len() > 0 && (ps.hasFree() || ps.mayBeStuck()):
			ps.regaining.Front().become(held)
		case ps.queue.Len() > 0 && (ps.hasFree() || ps.mayBeStuck() && ps.queue.Front().awaited):
			if p := ps.queue.Front(); !p.dismiss() {
				p.become(held)
				p.member.Start()
			}
		case (ps.hasRoom() || ps.mayBeStuck()) && ps.admitFrom(&ps.insiders):
		case !ps.hasRoom() || !ps.admitFrom(&ps.submitters):
			return
		}
	}
}

func (ps *places) admitFrom(line *sched.WaitList[submission]) bool {
	w := line.Front()
	if w == nil {
		return false
	}
	w.err = ps.scope.offer(*w)
	line.WakeFront()
	return true
}

// vacate frees the place of a member that has ended.
func (p *place) vacate() { p.end(unplaced) }

// awaitReport is vacate for a member that keeps its place until the reporter vacates it.
func (p *place) awaitReport() {
	if p.state == held {
		p.end(unreported)
	} else {
		p.vacate()
	}
}

func (p *place) end(state placeState) {
	p.become(state)
	p.member = nil
	p.places.admit()
}

// endStalls is for a member that has settled. It puts those who await it in line for their own
// places, or the queue would overtake them while they wake. It takes the lock itself.
func (p *place) endStalls() {
	for {
		p.places.scope.mu.Lock()
		w := p.awaitedBy.Pop()
		p.places.scope.mu.Unlock()
		if w == nil {
			return
		}
		w.stop()
	}
}

func (p *place) Seize() {
	p.places.change(func() {
		if p.state == regaining {
			p.become(held)
		}
	})
}

func (p *place) Limit() sched.Limit { return &p.places.scope.mu }

func (p *place) Standing() sched.Standing {
	p.places.scope.mu.Lock()
	defer p.places.scope.mu.Unlock()
	switch {
	case p.line == &p.places.queue:
		return sched.InQueue
	case p.state == held:
		return sched.InPlace
	}
	return sched.Elsewhere
}

func (p *place) Reclaim() {
	p.places.change(func() {
		if p.state == lent {
			p.join(&p.places.regaining, regaining)
		} else if p.line == &p.places.spare {
			p.become(held)
		}
	})
}

func (p *place) Spare() {
	p.places.change(func() {
		switch p.state {
		case held:
			p.join(&p.places.spare, held)
		case regaining:
			p.become(lent)
		default:
		}
	})
}

func (p *place) Lend() {
	p.places.change(func() {
		if p.state == held || p.state == regaining {
			p.become(lent)
		}
	})
}

func (p *place) Doubt(doubted bool) {
	p.places.change(func() {
		p.count(-1)
		p.doubted = doubted
		p.count(1)
	})
}

// Await goes to the front if s is cancelled, and may then take one place above the limit. The
// member may be about to cancel the very one that has borrowed its place.
func (p *place) Await(s sched.Site) {
	ps := p.places
	for insist := false; ; insist = true {
		ps.scope.mu.Lock()
		if insist && p.state == regaining && p.line != &ps.cancelled {
			p.join(&ps.cancelled, regaining)
			ps.admit()
		}
		if p.state != regaining {
			ps.scope.mu.Unlock()
			return
		}
		if _, err := p.strands.Wait(&ps.scope.mu, sched.Wait[struct{}]{Site: s, Op: promise.OpPlace, Insist: insist}); err == nil {
			return
		}
	}
}

// turnAway refuses the chosen submitters.
func (ps *places) turnAway(chosen func(submission) bool) {
	ps.insiders.WakeIf(chosen)
	ps.submitters.WakeIf(chosen)
}

// watch arranges for withdrawAll once the scope is cancelled.
func (ps *places) watch() {
	if ps.stopWatch == nil {
		ps.stopWatch = sched.AfterFunc(ps.scope.group.Context(), func() { ps.change(ps.withdrawAll) })
	}
}

// stopWatching takes the lock itself.
func (ps *places) stopWatching() {
	ps.change(func() {
		if ps.stopWatch != nil {
			ps.stopWatch()
		}
	})
}

func (ps *places) withdrawAll() {
	ps.turnAway(func(submission) bool { return true })
	for p := range ps.queue.All {
		p.dismiss()
	}
}

// withdraw takes a cancelled member out of the queue, if it is there. It takes the lock itself.
func (p *place) withdraw() {
	p.places.change(func() {
		if p.line == &p.places.queue {
			p.dismiss()
		}
	})
}

// A stall is a holder's wait for a member.
type stall struct {
	holder  *sched.Holder
	awaited *place           // nil if its scope has no limit
	node    list.Node[stall] // in awaited.awaitedBy

	mu sync.Mutex // guards the rest
	sched.Stall
	ended bool
}

// stallOn begins a wait for m. If that is queued it goes to the front, to be the one that
// borrows the holder's place. It takes the lock itself.
func (s *Scope) stallOn(m *member, holder *sched.Holder) *stall {
	w, p := &stall{holder: holder, awaited: m.place}, m.place
	if p == nil {
		w.Stall = holder.Stall(&s.group, nil)
		return w
	}
	w.mu.Lock() // m may end as soon as it has borrowed the place
	defer w.mu.Unlock()
	s.places.change(func() {
		p.awaitedBy.Push(&w.node, w)
		if queue := &s.places.queue; p.line == queue {
			queue.Remove(&p.node)
			queue.PushFront(&p.node, p)
			p.awaited = true
		}
	})
	w.Stall = holder.Stall(&s.group, p.Limit())
	return w
}

// stop ends the stall, unless that has been done.
func (w *stall) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.ended {
		w.ended = true
		w.End()
	}
}

// end returns once the holder has its places back. It takes the lock itself.
func (w *stall) end(site sched.Site) {
	if p := w.awaited; p != nil {
		p.places.change(func() { p.awaitedBy.Remove(&w.node) })
	}
	w.stop()
	w.holder.AwaitPlaces(site)
}
