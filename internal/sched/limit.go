package sched

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/container"
	"github.com/cotask/cotask/internal/failure/cancelerr"
)

// A Limit bounds how many of a group's tasks are in flight. Each of those holds one slot.
type Limit struct {
	mu      sync.Mutex // guards the Limit, its Slots and the Group around it, once they are in use
	size    int        // math.MaxInt if there is no limit
	taken   int
	running int // the work that the group's owner has to wait for, whether or not it has a slot

	*lines // nil until Bound is called
}

// lines are those who wait for a slot. Members are served in the order of their states.
type lines struct {
	byState [held]container.List[Slot]
	callers WaitList[int] // of Await, with the number of slots that each takes
	backlog int           // how many submitted members may be queued
	scope   *Frame        // nil unless the tasks are members, which have Slots
	opener  SharedWork    // the shared work that has opened the scope, or nil

	// reporters are the waits that the onError functions of other scopes have for members of this one.
	reporters container.List[memberWait]

	overdraft *Slot // the cancelled lender that has gone on above the limit, or nil

	// The members that are at work count as one goroutine of the member that their scope is in.
	active    int    // how many members hold a slot and are at work
	counted   int    // what they add to the count of enclosing: 0 or 1
	enclosing member // nil if there is no such member
}

// A Slot is the standing of one member under a Limit. The Limit's mutex guards it.
type Slot struct {
	limit   *Limit
	job     *Job // nil once the member has begun or been withdrawn
	state   slotState
	node    container.Node[Slot] // in the line for its state
	waiters WaitList[struct{}]   // the goroutines that wait for the state to change
	unwatch func() bool          // nil unless a cancellation would withdraw the member

	submitter context.Context // the caller of Submit, until the member is accepted
	isInsider bool            // that caller may submit to a scope that is closing
	exempt    int             // how many waits let it go on without a free slot; see memberWait.exempt

	atWork bool                       // some goroutine of the member is working
	waits  container.List[memberWait] // its goroutines' waits for other members under the same limit
	ready  atomic.Bool                // awaitSlots may return at once, because this member and those around it hold their slots

	mu      sync.Mutex // guards working; it is taken before the Limit's mutex
	working int
}

type slotState uint8

// The order of the states matters. Those before held wait in a line, and the first two have lent their slot.
const (
	cancelled  slotState = iota // it wants its slot back after a wait that was cancelled, and is served first
	regaining                   // it has lent its slot, and is ready to go on
	queued                      // it has been accepted, and has yet to begin
	submitting                  // Submit is waiting for room
	held
	lent
	gone // it has ended, or has been refused; also the state of a Slot that is new
)

// A memberWait is one goroutine's wait for a member.
type memberWait struct {
	node    container.Node[memberWait]
	target  *Slot
	exempts bool // it is counted in target.exempt
}

// Bound sets the size of a Limit that is not in use yet, and lets callers wait for it.
func (l *Limit) Bound(size int) { l.size, l.lines = size, new(lines) }

// SetLimit changes the size of l. It interrupts nobody.
func (l *Limit) SetLimit(size int) { l.change(func() { l.size = size }) }

// Await waits until l has a free slot, and then takes wait.Value slots. A stream passes 0,
// since the call that it adds next takes the slot. Package errgroup passes 1.
func (l *Limit) Await(wait Wait[int]) error {
	l.mu.Lock()
	if l.hasFree() {
		l.taken += wait.Value
		l.mu.Unlock()
		return nil
	}
	_, err := l.callers.Wait(&l.mu, wait)
	return err
}

// TryTake takes a slot if one is free, and reports whether it did.
func (l *Limit) TryTake() (took bool) {
	l.change(func() {
		took = l.hasFree()
		if took {
			l.taken++
		}
	})
	return took
}

// Take takes n slots whether or not they are free, or gives them back if n is negative.
func (l *Limit) Take(n int) { l.change(func() { l.taken += n }) }

// Stats returns how many slots are in use, and how many members are queued for one.
func (l *Limit) Stats() executor.Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	stats := executor.Stats{Running: l.taken}
	if l.lines != nil {
		stats.Queued = l.byState[queued].Len()
	}
	return stats
}

func (l *Limit) hasSlots() bool { return l.lines != nil && l.scope != nil }

func (l *Limit) hasFree() bool { return l.taken < l.size }

// hasRoom reports whether a submitted member can be accepted now.
func (l *Limit) hasRoom() bool {
	return l.hasFree() || l.lines != nil && l.byState[queued].Len() < l.backlog
}

// change calls fn under the mutex, and then hands out whatever room there is.
func (l *Limit) change(fn func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fn()
	l.admit()
}

func (l *Limit) admit() {
	if l.lines == nil {
		return
	}
	for admitted := true; admitted; {
		admitted = l.admitOne()
	}
	for slots := l.callers.Front(); slots != nil && l.hasFree(); slots = l.callers.Front() {
		l.taken += *slots
		l.callers.WakeFront()
	}
	// If no member is at work, they may all be waiting for another scope, whose onError waits for one
	// of them. That member then starts at once, to avoid a deadlock.
	for w := range l.reporters.All {
		if l.active == 0 {
			w.exempt()
		}
	}
	l.countInOuter(min(l.active, 1))
}

// countInOuter makes the members of l count as that many working goroutines of the enclosing member.
func (l *Limit) countInOuter(working int) {
	if l.enclosing != nil && working != l.counted {
		l.enclosing.addWorking(working - l.counted)
	}
	l.counted = working
}

func (l *Limit) admitOne() bool {
	// A lender whose wait was cancelled may be about to cancel the very member that has its slot.
	// So such lenders share one more slot, above the limit.
	if p := l.byState[cancelled].Front(); p != nil && (l.taken <= l.size || l.overdraft == nil) {
		p.advance()
		l.overdraft = p
		return true
	}
	next := cmp.Or(l.byState[regaining].Front(), l.byState[queued].Front())
	if next == nil || !l.hasFree() {
		next = l.byState[submitting].Front()
		if next == nil || !l.hasRoom() {
			return false
		}
	}
	next.advance()
	return true
}

// advance takes p out of the line that it is waiting in, whether or not there is room.
func (p *Slot) advance() {
	switch p.state {
	case submitting:
		if !p.withdraw() {
			p.submitter = nil
			p.limit.running++
			p.seat()
		}
	case queued:
		if !p.withdraw() {
			p.begin()
		}
	case regaining, cancelled:
		p.become(held)
	default:
	}
}

// exempt lets the target of w go on at once, above the limit, until release is called. It is for a
// waiter that has no slot to lend. The members that the target waits for become exempt too. Since
// the target may be running above the limit, lending its slot may free none for them.
func (w *memberWait) exempt() {
	if w.exempts {
		return
	}
	p, isSubmit := w.target, w.target.state == submitting
	w.exempts = true
	p.exempt++
	if p.exempt == 1 {
		p.advance()
		for next := range p.waits.All {
			next.exempt()
		}
	}
	if isSubmit {
		w.release() // Submit does not wait for the member to end
	}
}

// release takes back what exempt has done, if that was called.
func (w *memberWait) release() {
	if !w.exempts {
		return
	}
	w.exempts = false
	w.target.exempt--
	if w.target.exempt == 0 {
		for next := range w.target.waits.All {
			next.release()
		}
	}
}

// seat begins a member that has been accepted, or queues it.
func (p *Slot) seat() {
	if p.exempt > 0 || p.limit.hasFree() {
		p.begin()
	} else {
		p.queueAs(queued)
	}
}

func (p *Slot) queueAs(state slotState) {
	p.become(state)
	if p.unwatch == nil && !p.job.Insist {
		p.unwatch = AfterFunc(p.job.Context, func() { p.limit.change(func() { p.withdraw() }) })
	}
}

func (p *Slot) begin() {
	job := p.job
	p.become(held)
	job.launch()
}

// withdraw takes a member that has yet to begin out of its line, if it has been cancelled.
// It reports whether it did.
func (p *Slot) withdraw() bool {
	job := p.job
	if job == nil || job.Insist {
		return false
	}
	// The member's own context hears of the scope's cancellation a moment later.
	why := cmp.Or(cancelerr.Err(job.Context), cancelerr.Err(p.limit.scope))
	if p.state == submitting && (why != nil || Locate(p.submitter).Cancelled()) {
		p.become(gone)
	} else if why != nil {
		p.become(gone)
		job.dismiss(why)
		go job.run()
	}
	return p.state == gone
}

// become moves p to another state, and keeps the counts and the lines of its Limit in step.
func (p *Slot) become(state slotState) {
	l := p.limit
	p.count(-1)
	if p.state < held {
		l.byState[p.state].Remove(&p.node)
	}
	p.state = state
	p.count(1)
	if state < held {
		l.byState[state].Push(&p.node, p)
	} else {
		p.job = nil
		if p.unwatch != nil {
			p.unwatch()
			p.unwatch = nil
		}
	}
	if l.overdraft == p {
		l.overdraft = nil
	}
	if state > regaining {
		p.waiters.WakeAll()
	}
}

func (p *Slot) count(n int) {
	if p.state != held {
		return
	}
	p.limit.taken += n
	if p.atWork {
		p.limit.active += n
	}
}

// Standing implements SlotInfo.
func (p *Slot) Standing() (limit sync.Locker, isQueued, hasSlot bool) {
	p.limit.mu.Lock()
	defer p.limit.mu.Unlock()
	return &p.limit.mu, p.state == queued, p.state == held
}
