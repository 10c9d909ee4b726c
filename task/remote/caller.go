package remote

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/remote/internal/session"
)

// A caller keeps the record of a Cluster's calls. The lock of its endpoint guards the fields below that,
// and the queues, the worker sessions and the attempts.
type caller struct {
	broker  broker
	metrics *metrics
	id      string
	lease   time.Duration

	endpoint *session.Endpoint
	queues   map[string]*queue // by name
	workers  map[*workerSession]struct{}

	// These are for tickets.go.
	lastTicket uint64
	pushers    []*queue // those that have tickets to push, which take turns
	pushes     int      // that await their answers
	isPushing  bool     // a goroutine runs pushTickets
}

func newCaller(b broker, lease time.Duration, m *metrics) (*caller, error) {
	c := &caller{broker: b, metrics: m, id: rand.Text(), lease: lease, queues: map[string]*queue{}, workers: map[*workerSession]struct{}{}}
	c.endpoint = session.NewEndpoint(session.Config{
		ID: c.id, Publish: func(peer string, frame []byte) { b.sendFrame(c.id, peer, frame) }, LargestFrame: b.maxPayload,
		Accept: c.accept, Lease: lease, Reliable: b.isReliable(),
	})
	_, err := b.listenForFrames(c.id, c.endpoint.Receive, func(string) {})
	for _, address := range []string{noticesFor(c.id), everyCaller} {
		if err == nil {
			_, err = b.listen(address, "", c.handleNotice)
		}
	}
	return c, err
}

func (c *caller) queueOf(d *definition) *queue {
	c.endpoint.Lock()
	defer c.endpoint.Unlock()
	q := c.queues[d.name]
	if q == nil {
		q = newQueue(c, d)
		c.queues[d.name] = q
	}
	return q
}

func (c *caller) handleNotice(data []byte) {
	n, err := decodeNotice(data)
	c.endpoint.Lock()
	defer c.endpoint.Unlock()
	switch {
	case errors.Is(err, ErrVersion):
		for _, q := range c.queues {
			q.rejectTicket(n.Ticket, task.Permanent(fmt.Errorf("the worker has %w", err)))
		}
	case err == nil:
		c.answerInvitation(n)
	}
}

// hangUp is called just before the connection closes. It fails the calls that are waiting, and tells the
// workers that their results have arrived. A call that is running waits out its lease, because only then is
// its body known to have been cancelled.
func (c *caller) hangUp() {
	c.endpoint.Lock()
	for _, q := range c.queues {
		q.fail(context.Cause(c.broker.lifetime()))
	}
	for _, w := range slices.Collect(maps.Keys(c.workers)) {
		if len(w.attempts) == 0 {
			w.session.Close()
		} else {
			w.session.Ping()
		}
	}
	c.endpoint.Unlock()
	c.endpoint.Flush()
}

// distrust tells a caller whose broker is reliable that a worker may be lost after all.
func (c *caller) distrust(workerID string) {
	c.endpoint.Lock()
	defer c.endpoint.Unlock()
	for w := range c.workers {
		if w.session.Peer() == workerID {
			w.session.Distrust()
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.queues)) { // the worker may have taken tickets with it
		clear(c.queues[name].tickets)
		c.queues[name].advance()
	}
}
