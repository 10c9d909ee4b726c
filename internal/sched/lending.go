package sched

import "context"

// A member may have many goroutines, by way of combinators and inner scopes. Its Slot
// counts those that are working, and lists the waits for other members of the same scope. The
// member lends its slot while there are only such waits, and no work.

// addWorking implements member.
func (p *Slot) addWorking(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.working
	p.working += n
	if before > 0 && p.working > 0 {
		return
	}
	p.ready.Store(false)
	p.limit.change(func() {
		p.count(-1)
		p.atWork = p.working > 0
		p.count(1)
		switch {
		case p.state == lent && p.atWork && p.exempt > 0:
			p.become(held)
		case p.state == lent && p.atWork:
			p.become(regaining)
		case p.state != gone && !p.atWork && p.waits.Len() > 0:
			p.become(lent)
		}
	})
}

// awaitSlots implements member. It waits for p, and then for the slots of the members that p's
// scope is inside. Each is then ready, which it stays until its last goroutine stops working.
func (p *Slot) awaitSlots(ctx context.Context) {
	if p.ready.Load() {
		return
	}
	l := p.limit
	l.mu.Lock()
	for insist := false; p.state <= regaining; insist = true {
		if insist && p.state == regaining { // the first wait was cancelled, so p moves to the line that is served first
			p.become(cancelled)
			l.admit()
			continue
		}
		_, _ = p.waiters.Wait(&l.mu, Wait[struct{}]{Site: Locate(ctx), Op: opSlot, Insist: insist})
		l.mu.Lock()
	}
	outer := partOf{member: l.enclosing}
	l.mu.Unlock()
	outer.awaitSlots(ctx)
	p.ready.Store(true)
}
