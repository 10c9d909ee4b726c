package remote

import (
	"maps"
	"slices"
	"time"
)

// A nested call is one that a body has made. The worker of that body may be the only one that serves the call's
// name, and yet pull no tickets: it drains, or all its places are held by bodies that wait for the same call.
// Such a worker sends every caller an invitation. A caller that has calls which the worker's bodies wait
// for answers with offers, which the worker treats as tickets.

// stallTime is how long a worker waits for a change before it invites calls again, or invites one above its limit.
const stallTime = time.Second

// invite tells the callers how much room the pools have. If the worker has stalled, each pool that is full
// offers one extra place.
func (w *worker) invite(hasStalled bool, pools ...*pool) {
	room := map[string]int{}
	w.endpoint.Lock()
	for _, p := range pools {
		p.offerExtra = hasStalled && p.mayExceedLimit()
		room[p.definition.name] = p.room()
		if p.offerExtra {
			room[p.definition.name] = 1
		}
	}
	w.endpoint.Unlock()
	w.tell(everyCaller, notice{From: w.id, Room: room}.encode())
}

// mayExceedLimit reports whether p is full, and may need an extra place to get on. A body that has such a
// place keeps the next one out, unless it has made a call itself. It needs the worker's lock.
func (p *pool) mayExceedLimit() bool {
	return p.worker.nestedCalls > 0 && p.room() == 0 && (p.extra == nil || p.extra.use == unused || p.extra.calls > 0)
}

// answerInvitation needs the caller's lock.
func (c *caller) answerInvitation(invitation notice) {
	for _, name := range slices.Sorted(maps.Keys(invitation.Room)) {
		q := c.queues[name]
		if q == nil || q.nested[invitation.From] == nil {
			continue
		}
		offers := min(invitation.Room[name], q.nested[invitation.From].Len())
		c.endpoint.AfterUnlock(func() {
			for range offers {
				c.broker.tell(noticesFor(invitation.From), notice{From: c.id, Lease: c.lease, Name: name}.encode())
			}
		})
	}
}

func (w *worker) handleOffer(data []byte) {
	n, err := decodeNotice(data)
	i := slices.IndexFunc(w.pools, func(p *pool) bool { return p.definition.name == n.Name })
	if err == nil && i >= 0 && n.Lease >= shortestLease {
		w.pools[i].addTicket(n, offer{})
	}
}

// An offer is a delivery that is not in the stream.
type offer struct{}

func (offer) data() []byte { return nil }
func (offer) remove()      {}
func (offer) putBack()     {}
