package remote

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// A jetStreamTap makes pull requests itself. The client's Consume would take hundreds of calls that idle
// workers could be running. Its Fetch stops listening at the status that ends a request, which in a cluster
// overtakes the messages, and those are then stranded until ackWait.
type jetStreamTap struct {
	broker         *jetStream
	request, inbox string // subjects
	accept         func(delivery)
	subscription   *nats.Subscription

	mu       sync.Mutex
	pulls    int
	replyTo  string // of the latest
	expected int    // messages
	ended    chan error
}

const (
	pullTime = time.Second

	// The bytes that all taps may ask for at once. A server drops a client that is 64 MiB behind.
	mostInFlight = 16 << 20
)

func (b *jetStream) open(name string, accept func(delivery)) (_ tap, err error) {
	t := &jetStreamTap{broker: b, request: fmt.Sprintf("$JS.API.CONSUMER.MSG.NEXT.%s.%s", b.namespace, escape(name)), inbox: b.conn.NewInbox() + ".", accept: accept}
	t.subscription, err = b.conn.Subscribe(t.inbox+"*", t.receive)
	if err != nil {
		return nil, b.classify(err)
	}
	b.taps.Add(1)
	return t, nil
}

func (t *jetStreamTap) close() {
	t.broker.taps.Add(-1)
	_ = t.subscription.Unsubscribe()
}

// pull lets its request run out even if ctx ends, so that nothing is left on its way.
func (t *jetStreamTap) pull(_ context.Context, n int) error {
	b, ended := t.broker, make(chan error, 1)
	t.mu.Lock()
	t.pulls++
	replyTo := t.inbox + strconv.Itoa(t.pulls)
	t.replyTo, t.expected, t.ended = replyTo, n, ended
	t.mu.Unlock()

	share := max(mostInFlight/int(b.taps.Load()), b.largestFrame()+4096) // with room for the subjects
	request := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"expires":%d}`, n, share, pullTime)
	if err := b.conn.PublishRequest(t.request, replyTo, request); err != nil {
		return b.classify(err)
	}
	select {
	case err := <-ended:
		return b.classify(err)
	case <-time.After(pullTime * 3 / 2):
		return b.classify(nats.ErrTimeout)
	}
}

func (t *jetStreamTap) receive(m *nats.Msg) {
	isStatus := m.Reply == "" // a message has a subject for its acknowledgement
	if !isStatus {
		t.accept(delivery{m.Data, func() { _ = m.Respond([]byte("+ACK")) }, func() { _ = m.Respond([]byte("-NAK")) }})
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	var err error
	switch {
	case !isStatus:
		t.expected--
	case m.Subject != t.replyTo:
	default:
		unfilled, notGiven := strconv.Atoi(m.Header.Get("Nats-Pending-Messages"))
		t.expected -= unfilled
		if notGiven != nil {
			err = fmt.Errorf("a pull has ended with status %s %s", m.Header.Get("Status"), m.Header.Get("Description"))
		}
	}
	if (t.expected <= 0 || err != nil) && t.ended != nil {
		t.ended <- err
		t.ended = nil
	}
}
