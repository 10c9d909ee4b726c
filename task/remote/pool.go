package remote

import (
	"context"
	"slices"
	"time"

	"github.com/cotask/cotask/task/remote/internal/session"
)

// A pool is the slots that a worker has for one definition, as many as its Limit. It turns tickets into claims.
// The methods in this file need the worker's lock, except for addTicket.
type pool struct {
	worker     *worker
	definition *definition
	stopping   context.Context // ends when the worker begins to drain
	changed    chan struct{}   // tells the goroutine that pulls that a slot has changed
	missing    chan struct{}   // tells it that a caller cannot find the queue

	held int // slots that count against the limit

	turns []*turn // in the order in which they came

	// These are for nested.go.
	fullSince time.Time // zero while it has room
	extra     *slot     // the latest that was given above the limit
}

// A turn is one caller's tickets that the pool has not claimed yet.
//
// No slot is held for a caller until it is known to answer. So the pool goes on pulling while it waits for
// a caller that may be dead, and any number of those hold up nobody. If the pool is full by the time
// a caller answers, the tickets go back to the queue, and the caller is owed the next free slot.
type turn struct {
	caller   *callerSession
	isNested bool // the turn is for the calls that this worker's bodies wait for; it has no tickets
	tickets  []ticket
	since    time.Time // when the first of them came
	owed     int       // claims that need no ticket
}

type ticket struct {
	number   uint64
	delivery delivery
}

const (
	largestPull = 256

	// longestTurn is how long tickets wait for their caller to answer. They are then removed from the
	// stream, before NATS would deliver them again. The caller replaces them if it is alive.
	longestTurn = ackWait / 2
)

func (p *pool) room() int {
	if p.definition.limit < 0 {
		return largestPull
	}
	return min(max(p.definition.limit-p.held, 0), largestPull)
}

func (p *pool) addTicket(n notice, d delivery) {
	w := p.worker
	w.endpoint.Lock()
	defer w.endpoint.Unlock()
	if !p.takes(false) {
		w.endpoint.AfterUnlock(d.putBack)
		return
	}
	t := p.turnOf(w.sessionWith(n.From, n.Lease), false)
	if len(t.tickets) == 0 {
		t.since = time.Now()
	}
	t.tickets = append(t.tickets, ticket{n.Ticket, d})
	p.dispatch()
}

// turnOf returns the turn of c, which may be a new one.
func (p *pool) turnOf(c *callerSession, isNested bool) *turn {
	if i := slices.IndexFunc(p.turns, func(t *turn) bool { return t.caller == c && t.isNested == isNested }); i >= 0 {
		return p.turns[i]
	}
	t := &turn{caller: c, isNested: isNested}
	p.turns = append(p.turns, t)
	c.turns++
	return t
}

// forgetDebts is for a caller that has refused a claim, and so has no call left to be owed a slot for.
func (p *pool) forgetDebts(c *callerSession) {
	for _, t := range p.turns {
		if t.caller == c {
			t.owed = 0
		}
	}
}

func (p *pool) takes(isNested bool) bool {
	return p.worker.phase != stopped && (isNested || p.stopping.Err() == nil)
}

// dispatch makes the claims that there is room for. Call it after any change.
func (p *pool) dispatch() {
	p.turns = slices.DeleteFunc(p.turns, func(t *turn) bool {
		p.serveTurn(t)
		if len(t.tickets) > 0 || t.owed > 0 {
			return false
		}
		t.caller.turns--
		return true
	})
}

func (p *pool) serveTurn(t *turn) {
	switch state := t.caller.session.State(); {
	case !p.takes(t.isNested):
		p.dispose(t, delivery.putBack, 0)
	case state >= session.Silent:
		p.dispose(t, delivery.remove, 0)
	case state == session.Live:
		p.claim(t)
		if len(t.tickets) > 0 {
			p.dispose(t, delivery.putBack, 1)
		}
	case len(t.tickets) > 0 && time.Since(t.since) >= longestTurn:
		p.dispose(t, delivery.remove, 1)
	}
}

// claim makes as many claims for t as there is room for.
func (p *pool) claim(t *turn) {
	for len(t.tickets) > 0 || t.owed > 0 {
		isExtra := t.isNested && p.mayExceedLimit()
		if p.room() == 0 && !isExtra {
			return
		}
		var number uint64
		if len(t.tickets) > 0 {
			number = t.tickets[0].number
			p.worker.endpoint.AfterUnlock(t.tickets[0].delivery.remove) // from here on the caller keeps the only record
			t.tickets = t.tickets[1:]
		}
		t.owed = max(t.owed-1, 0)
		r := t.caller.claim(p, number, t.isNested)
		if isExtra {
			p.extra, p.fullSince = &r.slot, time.Now()
		}
	}
}

// dispose gets rid of the tickets of t, and sets how many claims its caller is owed.
func (p *pool) dispose(t *turn, how func(delivery), owed int) {
	tickets := t.tickets
	t.tickets, t.owed = nil, owed
	p.worker.endpoint.AfterUnlock(func() {
		for _, each := range slices.Backward(tickets) {
			how(each.delivery)
		}
	})
}
