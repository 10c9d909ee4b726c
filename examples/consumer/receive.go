package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cotask/cotask/task/stream"
)

// A message is one delivery from the queue.
type message struct {
	jetstream.Msg
	sequence uint64 // its place in the stream, which is the same each time it is delivered
}

func (m message) account() string {
	return strings.TrimPrefix(m.Subject(), subjectPrefix)
}

var errOutOfSequence = errors.New("the deliveries are out of sequence")

// receive returns the stream of the messages that open delivers. It fails if a delivery does not
// have the next number, since its message may have overtaken another. That can happen when the
// connection breaks, when the server restarts, or when a second process reads the queue.
func receive(open func(context.Context) (jetstream.MessagesContext, error)) *stream.Stream[message] {
	return stream.Generate("receive", func(ctx context.Context, yield func(message) error) error {
		deliveries, err := open(ctx)
		if err != nil {
			return err
		}
		// Stop drops the messages that the client has fetched ahead. They have not been
		// acknowledged, so the next run gets them.
		defer deliveries.Stop()

		for want := uint64(1); ; want++ {
			msg, err := deliveries.Next(jetstream.NextContext(ctx))
			if err != nil {
				return err
			}
			meta, err := msg.Metadata()
			if err != nil {
				return err
			}
			if got := meta.Sequence.Consumer; got != want {
				return fmt.Errorf("%w: got number %d, want %d", errOutOfSequence, got, want)
			}
			if err := yield(message{msg, meta.Sequence.Stream}); err != nil {
				return err
			}
		}
	})
}
