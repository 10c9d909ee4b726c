package remote

import (
	"slices"
	"time"
)

// A nested call is one that a body has made. The worker of that body may be the only one that serves the call's
// name, and yet pull no tickets, because it drains or because all its slots are held by bodies that wait. Such a
// worker sends every caller an invitation. A caller answers with an offer, which says how many of its
// calls the worker's bodies wait for, and the worker then claims those without tickets.

const (
	// stallTime is how long a pool stays full before it takes a nested call above its limit, if some body
	// is known to wait for a call. It is also how often invitations are repeated.
	stallTime = time.Second

	// longStallTime replaces stallTime if no body is known to wait for a call. A body may still be waiting
	// in a way that the worker cannot see, such as on a channel.
	longStallTime = time.Minute
)

// mayBeStalled reports whether any body may be waiting for a remote call. It needs the worker's lock.
func (w *worker) mayBeStalled() bool { return w.nestedCalls > 0 || w.futureWaits > 0 }

// mayExceedLimit reports whether p has been full for so long that it takes a nested call in an extra slot.
// It needs the worker's lock.
func (p *pool) mayExceedLimit() bool {
	if p.worker.nestedCalls == 0 || p.fullSince.IsZero() {
		return false
	}
	stall := time.Since(p.fullSince)
	if p.extra != nil && p.extra.isCounted() { // one at a time, unless that body may be waiting too
		return (p.extra.calls > 0 || p.worker.lenders > 0) && stall >= longStallTime
	}
	return p.worker.lenders > 0 && stall >= stallTime || stall >= longStallTime
}

func (w *worker) invite(pools ...*pool) {
	var names []string
	for _, p := range pools {
		names = append(names, p.definition.name)
	}
	w.tell(everyCaller, notice{From: w.id, Names: names}.encode())
}

// answerInvitation needs the caller's lock.
func (c *caller) answerInvitation(invitation notice) {
	for _, name := range invitation.Names {
		if q := c.queues[name]; q != nil && q.nested[invitation.From] != nil {
			offer := notice{From: c.id, Lease: c.lease, Name: name, Calls: q.nested[invitation.From].Len()}
			c.endpoint.AfterUnlock(func() { c.broker.tell(noticesFor(invitation.From), offer.encode()) })
		}
	}
}

func (w *worker) handleOffer(data []byte) {
	offer, err := decodeNotice(data)
	i := slices.IndexFunc(w.pools, func(p *pool) bool { return p.definition.name == offer.Name })
	if err != nil || i < 0 || offer.Lease < shortestLease {
		return
	}
	w.endpoint.Lock()
	defer w.endpoint.Unlock()
	if p := w.pools[i]; p.takes(true) {
		p.turnOf(w.sessionWith(offer.From, offer.Lease), true).owed = offer.Calls
		p.dispatch()
	}
}
