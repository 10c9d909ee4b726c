package remote

import (
	"context"
	"slices"
	"time"

	"github.com/cotask/cotask/task/remote/internal/session"
)

// A pool is the places that a worker has for one definition, as many as its Limit. It turns tickets into claims.
// The methods in this file need the worker's lock, except for addTicket.
type pool struct {
	worker     *worker
	definition *definition
	stopping   context.Context // ends when the worker begins to drain
	changed    chan struct{}   // tells the goroutine that pulls that a place has changed
	missing    chan struct{}   // tells it that a caller cannot find the queue

	working  int // places whose bodies run
	reserved int // places that are held for a call to arrive, or for a result to be sent

	turns   []*turn // in the order in which they came
	arrived []*run  // whose calls have come, and that wait until fewer bodies run

	// These are for nested.go.
	extra      *place // the latest that was given above the limit
	offerExtra bool   // the next nested call may have such a place
}

// A turn is one caller's tickets that the pool has not claimed yet.
//
// No place is held for a caller until it is known to answer. So the pool goes on pulling while it waits for
// a caller that may be dead, and any number of those hold up nobody. If the pool is full by the time
// a caller answers, the tickets go back to the queue, and the caller is owed the next free place.
type turn struct {
	caller   *callerSession
	isNested bool // the tickets are offers
	tickets  []ticket
	since    time.Time // when the first of them came
	isOwed   bool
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
	return min(max(p.definition.limit-p.working-p.reserved, 0), largestPull)
}

// addTicket takes a ticket from the stream, or an offer.
func (p *pool) addTicket(n notice, d delivery) {
	w := p.worker
	w.endpoint.Lock()
	defer w.endpoint.Unlock()
	_, isNested := d.(offer)
	if !p.takes(isNested) {
		w.endpoint.AfterUnlock(d.putBack)
		return
	}
	c := w.sessionWith(n.From, n.Lease)
	i := slices.IndexFunc(p.turns, func(t *turn) bool { return t.caller == c && t.isNested == isNested })
	if i < 0 {
		i = len(p.turns)
		p.turns = append(p.turns, &turn{caller: c, isNested: isNested})
		c.turns++
	}
	t := p.turns[i]
	if len(t.tickets) == 0 {
		t.since = time.Now()
	}
	t.tickets = append(t.tickets, ticket{n.Ticket, d})
	p.dispatch()
}

func (p *pool) takes(isNested bool) bool {
	return p.worker.phase != stopped && (isNested || p.stopping.Err() == nil)
}

// dispatch begins the bodies and makes the claims that there is room for. Call it after any change.
func (p *pool) dispatch() {
	for len(p.arrived) > 0 && p.working < p.definition.limit {
		r := p.arrived[0]
		p.arrived = p.arrived[1:]
		r.begin()
	}
	p.turns = slices.DeleteFunc(p.turns, func(t *turn) bool {
		p.serveTurn(t)
		if len(t.tickets) > 0 || t.isOwed {
			return false
		}
		t.caller.turns--
		return true
	})
}

func (p *pool) serveTurn(t *turn) {
	switch state := t.caller.session.State(); {
	case !p.takes(t.isNested):
		p.dispose(t, delivery.putBack, false)
	case state >= session.Silent:
		p.dispose(t, delivery.remove, false)
	case state == session.Live:
		p.claim(t)
		if len(t.tickets) > 0 {
			p.dispose(t, delivery.putBack, !t.isNested) // offers come again with the next invitation
		}
	case len(t.tickets) > 0 && time.Since(t.since) >= longestTurn:
		p.dispose(t, delivery.remove, true)
	}
}

// claim makes as many claims for t as there is room for.
func (p *pool) claim(t *turn) {
	for len(t.tickets) > 0 || t.isOwed {
		isExtra := t.isNested && p.offerExtra && p.mayExceedLimit()
		if p.room() == 0 && !isExtra {
			return
		}
		var number uint64
		if len(t.tickets) > 0 {
			number = t.tickets[0].number
			p.worker.endpoint.AfterUnlock(t.tickets[0].delivery.remove) // from here on the caller keeps the only record
			t.tickets = t.tickets[1:]
		}
		t.isOwed = false
		r := t.caller.claim(p, number, t.isNested)
		if isExtra {
			p.extra, p.offerExtra = &r.place, false
		}
	}
}

// dispose gets rid of the tickets of t.
func (p *pool) dispose(t *turn, how func(delivery), isOwed bool) {
	tickets := t.tickets
	t.tickets, t.isOwed = nil, isOwed
	p.worker.endpoint.AfterUnlock(func() {
		for _, each := range slices.Backward(tickets) {
			how(each.delivery)
		}
	})
}
