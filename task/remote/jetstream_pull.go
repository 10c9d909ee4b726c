package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A jetStreamPuller makes pull requests itself. The client's Consume would take hundreds of tickets that idle
// workers could be using. Its Fetch stops listening at the status that ends a request, which in a cluster
// overtakes the messages, and those are then stranded until ackWait.
type jetStreamPuller struct {
	broker         *jetStream
	name           string
	request, inbox string   // subjects
	needs          []string // the subjects that the worker has to publish to
	accept         func(delivery)
	unsubscribe    func()
	limits         jetstream.ConsumerConfig // as declare has found them
	wasRefused     bool                     // NATS has refused the previous pull

	mu       sync.Mutex
	pulls    int
	replyTo  string // of the latest
	asked    int    // how many tickets it has asked for
	expected int    // how many more it may bring
	ended    chan error
}

const pullTime = time.Second

func (b *jetStream) open(name string, accept func(delivery)) (_ puller, err error) {
	consumer := b.consumer(name)
	p := &jetStreamPuller{broker: b, name: name, request: b.api + "CONSUMER.MSG.NEXT." + consumer, inbox: b.conn.NewInbox() + ".", accept: accept}
	p.needs = []string{
		"CONSUMER.MSG.NEXT." + consumer, "CONSUMER.INFO." + consumer, "CONSUMER.CREATE." + consumer + ".", "STREAM.INFO." + b.namespace, "STREAM.CREATE." + b.namespace,
		"$JS.ACK.", b.subject("session."), b.subject("peer."), b.subject("inbox."), b.subject(everyCaller),
	}
	p.unsubscribe, err = b.subscribe(p.inbox+"*", "", p.receive)
	return p, err
}

func (p *jetStreamPuller) close() { p.unsubscribe() }

// declare leaves a stream or consumer that exists as it is, so that an operator can choose storage, replicas and limits.
func (p *jetStreamPuller) declare(ctx context.Context) error {
	b := p.broker
	err := b.request(ctx, func(ctx context.Context) error {
		stream, err := b.js.Stream(ctx, b.namespace)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			stream, err = b.createStream(ctx)
		}
		if err != nil {
			return err
		}
		if stream.CachedInfo().Config.Retention != jetstream.WorkQueuePolicy {
			return fmt.Errorf("%w: its stream %q is not a work queue; choose another remote.Namespace", errUnusable, b.namespace)
		}
		consumer, err := stream.Consumer(ctx, escape(p.name))
		if errors.Is(err, jetstream.ErrConsumerNotFound) {
			consumer, err = stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
				Durable: escape(p.name), FilterSubject: b.queue(p.name), AckWait: ackWait, MaxAckPending: -1, MaxWaiting: 100_000, InactiveThreshold: forgetAfter,
			})
		}
		if err != nil {
			return err
		}
		p.limits = consumer.CachedInfo().Config
		if p.limits.MaxDeliver > 0 { // a ticket that had been put back too often would stay in the stream, and never come again
			return fmt.Errorf("%w: its consumer %q has a MaxDeliver, and must have none", errUnusable, escape(p.name))
		}
		return nil
	})
	return cmp.Or(b.refusals.find(p.needs...), err)
}

// errNotClustered is the server's "replicas > 1 not supported in non-clustered mode".
var errNotClustered = &jetstream.APIError{ErrorCode: 10074}

// createStream lets JetStream say whether it is clustered. The server that this process is connected to cannot:
// a leaf node has a cluster name though it is alone, and its hub may be a cluster though the leaf is not.
func (b *jetStream) createStream(ctx context.Context) (jetstream.Stream, error) {
	config := jetstream.StreamConfig{
		Name: b.namespace, Subjects: []string{b.subject("call.*")}, Retention: jetstream.WorkQueuePolicy, MaxAge: forgetAfter, Replicas: 3,
	}
	stream, err := b.js.CreateStream(ctx, config)
	if errors.Is(err, errNotClustered) {
		config.Replicas = 1
		return b.js.CreateStream(ctx, config)
	}
	return stream, err
}

// within returns wanted, or the limit if there is one and it is lower.
func within[T int | time.Duration](wanted, limit T) T {
	if limit > 0 {
		return min(wanted, limit)
	}
	return wanted
}

// pull cannot take a request back, so it lets that run out when the worker stops.
func (p *jetStreamPuller) pull(ctx, _ context.Context, n int) error {
	b, ended := p.broker, make(chan error, 1)
	n = within(n, p.limits.MaxRequestBatch)
	p.mu.Lock()
	p.pulls++
	replyTo := p.inbox + strconv.Itoa(p.pulls)
	p.replyTo, p.asked, p.expected, p.ended = replyTo, n, n, ended
	p.mu.Unlock()

	// Tickets are small, but those of version 1 have the argument in them, and a server drops a client that falls far behind.
	const roomForSubjects = 4096
	mostBytes, expires := within(b.maxPayload()+roomForSubjects, p.limits.MaxRequestMaxBytes), within(pullTime, p.limits.MaxRequestExpires)
	err := b.conn.PublishRequest(p.request, replyTo, fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"expires":%d}`, n, mostBytes, expires))
	if err == nil {
		select {
		case err = <-ended:
		case <-ctx.Done():
		case <-time.After(expires + pullTime/2):
			err = nats.ErrTimeout
		}
	}
	// An operator may have changed a limit, and declare then reads the new one. So only a second refusal in a row is final.
	isRefused := errors.Is(err, errPullRefused)
	if isRefused && p.wasRefused {
		err = fmt.Errorf("%w: %w", errUnusable, err)
	}
	p.wasRefused = isRefused
	return cmp.Or(b.refusals.find(p.needs...), b.classify(err))
}

func (p *jetStreamPuller) receive(m *nats.Msg) {
	isStatus := m.Reply == "" // a ticket has a subject for its acknowledgement
	if !isStatus {
		p.accept(jetStreamDelivery{m})
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	var err error
	switch {
	case !isStatus:
		p.expected--
	case m.Subject == p.replyTo:
		var unfilled int
		unfilled, err = p.readStatus(m.Header)
		p.expected -= unfilled
	}
	if (p.expected <= 0 || err != nil) && p.ended != nil {
		p.ended <- err
		p.ended = nil
	}
}

var errPullRefused = errors.New("a pull was refused")

// readStatus returns how many of the tickets that the latest request has asked for will not come.
func (p *jetStreamPuller) readStatus(h nats.Header) (unfilled int, err error) {
	status, description := h.Get("Status"), h.Get("Description")
	unfilled, noCount := strconv.Atoi(h.Get("Nats-Pending-Messages"))
	switch {
	case status == "400", strings.HasPrefix(description, "Exceeded"), description == "Consumer is push based",
		description == "Message Size Exceeds MaxBytes" && unfilled == p.asked: // after other messages it only means that the request is full
		return 0, fmt.Errorf("%w at %s: %s", errPullRefused, p.request, description)
	case noCount != nil:
		return 0, fmt.Errorf("a pull has ended with status %s %s", status, description)
	}
	return unfilled, nil
}

type jetStreamDelivery struct{ message *nats.Msg }

func (d jetStreamDelivery) data() []byte { return d.message.Data }
func (d jetStreamDelivery) remove()      { _ = d.message.Respond(nil) } // an empty answer acknowledges
func (d jetStreamDelivery) putBack()     { _ = d.message.Respond([]byte("-NAK")) }
