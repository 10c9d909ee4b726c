package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A jetStream is the broker on NATS: one work-queue stream, with a consumer for each name.
type jetStream struct {
	conn      *nats.Conn
	js        jetstream.JetStream
	namespace string
	pushing   chan struct{} // bounds the publishes that await an answer, lest a burst time them all out

	stream atomic.Pointer[jetstream.Stream]
	taps   atomic.Int32 // that are open
}

const (
	requestTime = 2 * time.Second

	// A message is acknowledged as soon as a worker has it, and a second delivery does no harm.
	ackWait = 2 * time.Second

	// What nobody has touched for this long is cleared away. A live caller sends its call again.
	forgetAfter = 24 * time.Hour
)

func newJetStream(conn *nats.Conn, namespace string) (*jetStream, error) {
	if conn == nil {
		return nil, nats.ErrInvalidConnection
	}
	if conn.Opts.NoEcho {
		return nil, errors.New("the connection has NoEcho, so it could not serve its own calls")
	}
	js, err := jetstream.New(conn)
	return &jetStream{conn: conn, js: js, namespace: namespace, pushing: make(chan struct{}, 256)}, err
}

func (b *jetStream) subject(address string) string { return b.namespace + "." + address }

func (b *jetStream) queue(name string) string { return b.subject("call." + escape(name)) }

func (b *jetStream) largestFrame() int { return int(b.conn.MaxPayload()) }

func (b *jetStream) listen(address, group string, handle func([]byte) []byte) (stop func(), err error) {
	sub, err := b.conn.QueueSubscribe(b.subject(address), group, func(m *nats.Msg) {
		if answer := handle(m.Data); answer != nil && m.Reply != "" {
			_ = m.Respond(answer) // the asker tries again
		}
	})
	return func() { _ = sub.Unsubscribe() }, b.classify(err)
}

func (b *jetStream) tell(address string, frame []byte) { _ = b.conn.Publish(b.subject(address), frame) }

func (b *jetStream) ask(address string, frame []byte, patience time.Duration) ([]byte, error) {
	m, err := b.conn.Request(b.subject(address), frame, patience)
	if errors.Is(err, nats.ErrNoResponders) {
		return nil, errNobody
	} else if err != nil {
		return nil, b.classify(err)
	}
	return m.Data, nil
}

// classify marks the errors that will not pass, and keeps a request's own timeout from passing for a task's.
func (b *jetStream) classify(err error) error {
	switch {
	case err == nil:
		return nil
	case b.conn.IsClosed() || b.conn.IsDraining():
		return fmt.Errorf("%w: %w", errUnusable, nats.ErrConnectionClosed)
	case errors.Is(err, jetstream.ErrJetStreamNotEnabled), errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount), errors.Is(err, nats.ErrMaxPayload):
		return fmt.Errorf("%w: %w", errUnusable, err)
	case errors.Is(err, nats.ErrNoResponders) && b.conn.ConnectedClusterName() == "":
		if enabled, _ := b.conn.ConnectedServerJetStream(); !enabled && b.conn.IsConnected() {
			return fmt.Errorf("%w: %w", errUnusable, jetstream.ErrJetStreamNotEnabled)
		}
	case errors.Is(err, context.DeadlineExceeded):
		return nats.ErrTimeout
	}
	return err
}

// request gives the calls of JetStream that fn makes a time limit.
func (b *jetStream) request(ctx context.Context, fn func(context.Context) error) error {
	ctx, stop := context.WithTimeout(ctx, requestTime)
	defer stop()
	return b.classify(fn(ctx))
}

// declare leaves a stream that exists as it is, so that an operator can choose its storage and replicas.
func (b *jetStream) declare(ctx context.Context, name string) error {
	return b.request(ctx, func(ctx context.Context) error {
		stream, err := b.js.Stream(ctx, b.namespace)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			config := jetstream.StreamConfig{Name: b.namespace, Subjects: []string{b.subject("call.*")}, Retention: jetstream.WorkQueuePolicy, MaxAge: forgetAfter}
			if b.conn.ConnectedClusterName() != "" {
				config.Replicas = 3
			}
			stream, err = b.js.CreateStream(ctx, config)
		}
		if err != nil {
			return err
		}
		if stream.CachedInfo().Config.Retention != jetstream.WorkQueuePolicy {
			return fmt.Errorf("%w: its stream %q is not a work queue; choose another remote.Namespace", errUnusable, b.namespace)
		}
		_, err = stream.Consumer(ctx, escape(name))
		if errors.Is(err, jetstream.ErrConsumerNotFound) {
			_, err = stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
				Durable: escape(name), FilterSubject: b.queue(name), AckWait: ackWait, MaxAckPending: -1, MaxWaiting: 100_000, InactiveThreshold: forgetAfter,
			})
		}
		return err
	})
}

func (b *jetStream) exists(ctx context.Context, name string) (bool, error) {
	return found(b.request(ctx, func(ctx context.Context) error {
		_, err := b.js.Consumer(ctx, b.namespace, escape(name))
		return err
	}))
}

func found(err error) (bool, error) {
	if errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, jetstream.ErrMsgNotFound) {
		return false, nil
	}
	return err == nil, err
}

func (b *jetStream) push(ctx context.Context, name string, frame []byte) (position uint64, err error) {
	select {
	case b.pushing <- struct{}{}:
		defer func() { <-b.pushing }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	err = b.request(ctx, func(ctx context.Context) error {
		ack, err := b.js.Publish(ctx, b.queue(name), frame)
		if err == nil {
			position = ack.Sequence
		}
		return err
	})
	return position, err
}

func (b *jetStream) withStream(ctx context.Context, fn func(context.Context, jetstream.Stream) error) error {
	return b.request(ctx, func(ctx context.Context) error {
		if b.stream.Load() == nil {
			stream, err := b.js.Stream(ctx, b.namespace)
			if err != nil {
				return err
			}
			b.stream.Store(&stream)
		}
		return fn(ctx, *b.stream.Load())
	})
}

func (b *jetStream) holds(ctx context.Context, position uint64, frame []byte) (bool, error) {
	return found(b.withStream(ctx, func(ctx context.Context, stream jetstream.Stream) error {
		m, err := stream.GetMsg(ctx, position)
		if err == nil && !bytes.Equal(m.Data, frame) { // the stream has been made again
			return jetstream.ErrMsgNotFound
		}
		return err
	}))
}

func (b *jetStream) remove(ctx context.Context, position uint64) error {
	return b.withStream(ctx, func(ctx context.Context, stream jetstream.Stream) error {
		if err := stream.DeleteMsg(ctx, position); !errors.Is(err, jetstream.ErrMsgDeleteUnsuccessful) || ctx.Err() != nil {
			return err
		}
		return nil // it has gone already
	})
}
