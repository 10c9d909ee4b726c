package remote

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A jetStream is the broker on NATS: one work-queue stream, with a consumer for each name.
type jetStream struct {
	connection
	js        jetstream.JetStream
	namespace string
	api       string // what the subjects of JetStream's API begin with

	pushInbox string // the subject of the answer to a push is this and a number
	pushesMu  sync.Mutex
	pushes    map[uint64]*push // those that await their answers
	lastPush  uint64
}

const (
	requestTime = 2 * time.Second

	// A ticket is acknowledged as soon as a worker claims it, and a second delivery does no harm.
	ackWait = 2 * time.Second

	// What nobody has touched for this long is cleared away. A live caller replaces its tickets.
	forgetAfter = 24 * time.Hour
)

func newJetStream(model *nats.Conn, s settings) (*jetStream, error) {
	if model == nil {
		return nil, nats.ErrInvalidConnection
	}
	if model.IsClosed() || model.IsDraining() {
		return nil, nats.ErrConnectionClosed
	}
	b := &jetStream{namespace: s.namespace, api: jetstream.DefaultAPIPrefix, pushes: map[uint64]*push{}}
	if s.domain != "" {
		b.api = "$JS." + s.domain + ".API."
	}
	err := b.connect(model, s)
	if err != nil {
		return nil, err
	}
	b.pushInbox = b.conn.NewInbox() + "."
	b.js, err = jetstream.NewWithAPIPrefix(b.conn, b.api)
	if err == nil {
		_, err = b.conn.Subscribe(b.pushInbox+"*", b.handlePushAnswer)
	}
	if err != nil {
		b.conn.Close()
	}
	return b, err
}

func (b *jetStream) subject(address string) string { return b.namespace + "." + address }

func (b *jetStream) queue(name string) string { return b.subject("call." + escape(name)) }

// consumer returns the last two tokens of the API's subjects for the consumer of name.
func (b *jetStream) consumer(name string) string { return b.namespace + "." + escape(name) }

func (b *jetStream) listen(address, group string, handle func([]byte)) (stop func(), err error) {
	return b.subscribe(b.subject(address), group, func(m *nats.Msg) {
		handle(m.Data)
		if m.Reply != "" {
			_ = m.Respond(nil) // the asker has a time limit
		}
	})
}

func (b *jetStream) tell(address string, data []byte) { _ = b.conn.Publish(b.subject(address), data) }

// bounces returns what the reply subjects of an ID's frames begin with. Nobody replies to a frame but the
// server, which says when there is no subscriber.
func (b *jetStream) bounces(id string) string { return b.namespace + ".inbox." + id + "." }

func (b *jetStream) listenForFrames(id string, handle func([]byte), bounced func(string)) (stop func(), err error) {
	stopBounces, err := b.subscribe(b.bounces(id)+"*", "", func(m *nats.Msg) { bounced(strings.TrimPrefix(m.Subject, b.bounces(id))) })
	if err != nil {
		return nil, err
	}
	stopFrames, err := b.subscribe(b.subject(framesFor(id)), "", func(m *nats.Msg) { handle(m.Data) })
	return func() { stopFrames(); stopBounces() }, err
}

func (b *jetStream) sendFrame(from, to string, frame []byte) {
	_ = b.conn.PublishRequest(b.subject(framesFor(to)), b.bounces(from)+to, frame)
}

func (b *jetStream) subscribe(subject, group string, handle nats.MsgHandler) (stop func(), err error) {
	sub, err := b.conn.QueueSubscribe(subject, group, handle)
	return func() {
		_ = sub.Unsubscribe()
		b.refusals.forgetSubscription(subject)
	}, b.classify(err)
}

func (b *jetStream) ask(address string, data []byte) error {
	_, err := b.conn.Request(b.subject(address), data, askTime)
	if errors.Is(err, nats.ErrNoResponders) {
		return errNobody
	}
	return cmp.Or(b.refusals.find(b.subject(address)), err)
}

// classify marks the errors that will not pass, and puts the others in words that say what is wrong.
func (b *jetStream) classify(err error) error {
	switch {
	case err == nil:
		return nil
	case b.life.Err() != nil:
		return context.Cause(b.life)
	case errors.Is(err, jetstream.ErrJetStreamNotEnabled), errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount), errors.Is(err, nats.ErrMaxPayload):
		return fmt.Errorf("%w: %w", errUnusable, err)
	case errors.Is(err, nats.ErrReconnectBufExceeded):
		return nats.ErrConnectionReconnecting
	case errors.Is(err, context.DeadlineExceeded): // which must not pass for a task's own timeout
		return nats.ErrTimeout
	}
	return err
}

// request gives the calls of JetStream's API that fn makes a time limit.
func (b *jetStream) request(ctx context.Context, fn func(context.Context) error) error {
	ctx, stop := context.WithTimeout(ctx, requestTime)
	defer stop()
	err := fn(ctx)
	if errors.Is(err, nats.ErrNoResponders) { // a server without JetStream looks just like a leaf node whose link is down
		return fmt.Errorf("nothing answers at %s>: %w, or it is out of reach, or it needs a remote.Domain", b.api, jetstream.ErrJetStreamNotEnabled)
	}
	return b.classify(err)
}

// callerRequest reports whether the thing that fn asks for exists. It fails if the server has refused any
// subject that a caller of name cannot do without.
func (b *jetStream) callerRequest(name string, fn func(context.Context) error) (bool, error) {
	err := b.request(b.life, fn)
	refusal := b.refusals.find(b.queue(name), "CONSUMER.INFO."+b.consumer(name), "STREAM.MSG.GET."+b.namespace, b.subject("session."), b.subject("peer."))
	if refusal != nil {
		return false, refusal
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, jetstream.ErrMsgNotFound) {
		return false, nil
	}
	return err == nil, err
}

func (b *jetStream) exists(name string) (bool, error) {
	return b.callerRequest(name, func(ctx context.Context) error {
		_, err := b.js.Consumer(ctx, b.namespace, escape(name))
		return err
	})
}

// holds makes the request itself. The client's GetMsg needs the stream's info first, and may then choose
// another API, each of which would take a permission of its own.
func (b *jetStream) holds(name string, position uint64, ticket []byte) (bool, error) {
	return b.callerRequest(name, func(ctx context.Context) error {
		m, err := b.conn.RequestWithContext(ctx, b.api+"STREAM.MSG.GET."+b.namespace, fmt.Appendf(nil, `{"seq":%d}`, position))
		if err != nil {
			return err
		}
		var answer struct {
			Error   *jetstream.APIError
			Message struct{ Data []byte }
		}
		err = json.Unmarshal(m.Data, &answer)
		switch {
		case err != nil:
			return err
		case answer.Error != nil:
			return answer.Error
		case !bytes.Equal(answer.Message.Data, ticket): // the stream has been made again
			return jetstream.ErrMsgNotFound
		}
		return nil
	})
}

// A push is a ticket that JetStream has yet to acknowledge.
type push struct {
	stored func(position uint64, err error)
	timer  *time.Timer
}

// push does not use the client's PublishAsync, whose results have to be waited for one by one.
func (b *jetStream) push(name string, ticket []byte, stored func(position uint64, err error)) {
	b.pushesMu.Lock()
	b.lastPush++
	number := b.lastPush
	b.pushes[number] = &push{stored, time.AfterFunc(requestTime, func() { b.endPush(number, 0, nats.ErrTimeout) })}
	b.pushesMu.Unlock()
	if err := b.conn.PublishRequest(b.queue(name), b.pushInbox+strconv.FormatUint(number, 10), ticket); err != nil {
		b.endPush(number, 0, err)
	}
}

func (b *jetStream) handlePushAnswer(m *nats.Msg) {
	number, _ := strconv.ParseUint(strings.TrimPrefix(m.Subject, b.pushInbox), 10, 64)
	var answer struct {
		Error *jetstream.APIError `json:"error"`
		Seq   uint64              `json:"seq"`
	}
	switch {
	case json.Unmarshal(m.Data, &answer) != nil: // the status "no responders" has no body
		b.endPush(number, 0, jetstream.ErrNoStreamResponse)
	case answer.Error != nil:
		b.endPush(number, 0, answer.Error)
	default:
		b.endPush(number, answer.Seq, nil)
	}
}

func (b *jetStream) endPush(number, position uint64, err error) {
	b.pushesMu.Lock()
	p := b.pushes[number]
	delete(b.pushes, number)
	b.pushesMu.Unlock()
	if p != nil {
		p.timer.Stop()
		p.stored(position, b.classify(err))
	}
}
