package explore

import (
	"cmp"
	"slices"
)

// readMail numbers new goroutines and queues those that have stopped. It does both in an order that does
// not depend on which got there first.
func (r *Run) readMail(closes bool) {
	r.setCurrent(nil)
	for l := r.mail.take(closes); l != nil; l = l.next {
		if l.fn != nil {
			l.fn()
		} else {
			r.arrived = append(r.arrived, l.stopped)
		}
	}
	if len(r.newborn) > 0 {
		slices.SortFunc(r.newborn, func(a, b *Goroutine) int { return cmp.Compare(a.order, b.order) })
		for _, g := range r.newborn {
			r.number(&g.own)
			r.count(g)
		}
		r.newborn = r.newborn[:0]
	}
	if len(r.arrived) > 1 {
		slices.SortStableFunc(r.arrived, func(a, b *Goroutine) int { return a.stop.thread.number - b.stop.thread.number })
	}
	for _, g := range r.arrived {
		r.arrive(g)
	}
	r.arrived = r.arrived[:0]
}

func (r *Run) born(g *Goroutine) {
	g.index, r.goroutines, r.newborn = len(r.goroutines), append(r.goroutines, g), append(r.newborn, g)
}

func (r *Run) exited(g *Goroutine) {
	last := r.goroutines[len(r.goroutines)-1]
	last.index, r.goroutines[g.index] = g.index, last
	r.goroutines = r.goroutines[:len(r.goroutines)-1]
}

func (r *Run) number(th *Thread) {
	r.numbered++
	th.number = r.numbered
}

// adopt gives a new thread its number, and an id that comes from its parent's.
func (r *Run) adopt(parent, child *Thread) {
	parent.children++
	child.id = mix(^parent.id, parent.children)
	r.number(child)
}

func (r *Run) count(g *Goroutine) {
	r.counted++
	g.ordinal = r.counted
	if g.state == nil {
		g.own.id = mix(0, uint32(r.counted)) //nolint:gosec // a hash
	}
}

func (r *Run) arrive(g *Goroutine) {
	g.paused = true
	at := &g.stop
	if at.kind == passing {
		r.passing = append(r.passing, g)
		return
	}
	th := at.thread
	if th.on != nil && th.on != g && th.on.paused && th.on.stop.thread == th { // two firings of one timer
		at.thread = new(Thread)
		r.adopt(th, at.thread)
		th = at.thread
	}
	th.on, th.spare, th.overtaken = g, at.op == opSpare, false
	switch {
	case at.task != "":
		th.task = at.task
	case len(g.tasks) > 0:
		th.task = g.tasks[len(g.tasks)-1].Name
	case th == &g.own:
		th.task = ""
	}
	th.yields = at.op == opYield && !at.wakes || th == r.last && r.streak >= fairShare
	switch at.kind {
	case choosing:
		r.choosing = g
	case settling:
		r.settling = append(r.settling, g)
	default:
		r.enqueue(th)
	}
}
