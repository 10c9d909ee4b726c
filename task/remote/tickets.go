package remote

import "slices"

// This file keeps a ticket in the stream for each call that waits. Its methods need the caller's lock, except for pushTickets and ticket.

const (
	// mostTickets bounds what one queue leaves in the stream if its caller dies, and how far a burst gets ahead of other callers.
	mostTickets = 256

	// mostPushes bounds the tickets that a caller has on their way to the stream, since pings wait behind them.
	mostPushes = 128
)

// advance makes the tickets that are missing, and sees to it that they are checked.
func (q *queue) advance() {
	if q.exists {
		// A new call does not count on the ticket of one that was withdrawn, which may be stuck with a worker that has died.
		q.shortage = max(q.shortage, q.waiting.Len()-len(q.tickets))
		q.makeTickets(min(q.shortage, q.waiting.Len(), mostTickets-len(q.tickets)))
		q.shortage = min(q.shortage, 0)
	}
	q.planCheck()
}

func (q *queue) makeTickets(n int) {
	c := q.caller
	for range n {
		c.lastTicket++
		q.tickets[c.lastTicket] = 0
		q.unpushed = append(q.unpushed, c.lastTicket)
	}
	if n > 0 && !slices.Contains(c.pushers, q) {
		c.pushers = append(c.pushers, q)
	}
	c.startPushing()
}

// noteClaim is called when a worker has made a claim, with the ticket of that number or with zero for none.
func (q *queue) noteClaim(number uint64, gotACall bool) {
	if gotACall && number == 0 {
		q.shortage--
	}
	delete(q.tickets, number)
	q.advance()
}

// rejectTicket fails the oldest call, if the ticket is one of this queue's.
func (q *queue) rejectTicket(number uint64, why error) {
	if _, ok := q.tickets[number]; !ok {
		return
	}
	if a := q.next("", false); a != nil {
		a.end(ending{whyNotStarted: why})
	}
	q.noteClaim(number, false)
}

func (c *caller) mayPush() bool { return len(c.pushers) > 0 && c.pushes < mostPushes }

func (c *caller) startPushing() {
	if !c.isPushing && c.mayPush() {
		c.isPushing = true
		go c.pushTickets()
	}
}

// pushTickets has a goroutine of its own, so that no task waits for the network past its deadline.
func (c *caller) pushTickets() {
	c.endpoint.Lock()
	defer c.endpoint.Unlock()
	for c.mayPush() {
		q := c.pushers[0]
		c.pushers = c.pushers[1:]
		if len(q.unpushed) == 0 { // the queue has failed since it joined pushers
			continue
		}
		number := q.unpushed[0]
		q.unpushed = q.unpushed[1:]
		if len(q.unpushed) > 0 {
			c.pushers = append(c.pushers, q)
		}
		c.pushes++
		c.endpoint.Unlock()
		c.broker.push(q.name, q.ticket(number), func(position uint64, err error) {
			c.endpoint.Lock()
			defer c.endpoint.Unlock()
			c.pushes--
			q.noteStored(number, position, err)
			c.startPushing()
		})
		c.endpoint.Lock()
	}
	c.isPushing = false
}

func (q *queue) ticket(number uint64) []byte {
	return notice{From: q.caller.id, Ticket: number, Lease: q.caller.lease}.encode()
}

func (q *queue) noteStored(number, position uint64, err error) {
	_, isUnclaimed := q.tickets[number]
	switch {
	case err == nil:
		if isUnclaimed {
			q.tickets[number] = position
		}
		q.pause = 0
		q.succeed()
	case isUnclaimed:
		delete(q.tickets, number)
		if q.exists { // otherwise an earlier push has failed too, and a check is on its way
			q.fail(err)
		}
	}
}
