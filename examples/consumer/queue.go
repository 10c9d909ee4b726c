package main

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	streamName    = "COTASK_PAYMENTS"
	consumerName  = "ledger"
	subjectPrefix = "cotask.payments." // The account's name follows.

	// maxAckPending is how many messages the server hands out before it waits for acknowledgements.
	// It bounds the client's buffer and the pipeline together. Without it, MapByKey alone could read
	// over a thousand messages ahead. Keep it well above batchSize, or batches will not fill.
	maxAckPending = 200

	// ackWait is how long the server waits for an acknowledgement before it sends a message again.
	// The time in the client's buffer counts. So it must be enough to review maxAckPending payments
	// of one account, one after another, and to write them. If it is not, work is done twice.
	ackWait = time.Minute
)

// A queue is the JetStream stream of payments.
type queue struct {
	js jetstream.JetStream
}

// newQueue creates the stream, unless it exists.
func newQueue(ctx context.Context, conn *nats.Conn) (queue, error) {
	js, err := jetstream.New(conn)
	if err != nil {
		return queue{}, err
	}
	_, err = js.CreateStream(ctx, jetstream.StreamConfig{
		Name:      streamName,
		Subjects:  []string{subjectPrefix + "*"},
		Retention: jetstream.WorkQueuePolicy, // A message is kept until it is acknowledged.
	})
	if err != nil {
		return queue{}, fmt.Errorf("create stream %s: %w", streamName, err)
	}
	return queue{js}, nil
}

// publish adds a message, and returns once the server has stored it.
func (q queue) publish(ctx context.Context, account string, data []byte) error {
	_, err := q.js.Publish(ctx, subjectPrefix+account, data)
	return err
}

// open starts the deliveries from the oldest message that has not been acknowledged, and has them
// numbered from 1. The caller must stop the result.
func (q queue) open(ctx context.Context) (jetstream.MessagesContext, error) {
	c, err := q.js.CreateOrUpdateConsumer(ctx, streamName, jetstream.ConsumerConfig{
		Durable:       consumerName,
		AckPolicy:     jetstream.AckExplicitPolicy,
		AckWait:       ackWait,
		MaxAckPending: maxAckPending,
		MaxDeliver:    -1, // With a limit, the server would skip a message that had reached it.
	})
	if err != nil {
		return nil, fmt.Errorf("create consumer: %w", err)
	}
	// Without the reset, what the last run left behind would wait for ackWait, and be overtaken.
	if _, err := q.js.ResetConsumer(ctx, streamName, consumerName); err != nil {
		return nil, fmt.Errorf("reset consumer (needs NATS 2.14 or later): %w", err)
	}
	return c.Messages(jetstream.PullMaxMessages(maxAckPending))
}
