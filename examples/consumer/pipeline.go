package main

import (
	"context"
	"encoding/json"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/task/stream"
)

const (
	maxReviews = 8
	batchSize  = 50
	batchWait  = 250 * time.Millisecond
)

// A pipeline takes messages from the queue to the ledger.
type pipeline struct {
	// open starts the deliveries, from the oldest message that has not been acknowledged.
	open func(context.Context) (jetstream.MessagesContext, error)

	// review reports whether a payment is suspect. It gets each account's payments one at a time
	// and in order, except that it may get some of them again.
	review func(context.Context, entry) (bool, error)

	// write stores a batch. It must be safe to repeat, since an acknowledgement can be lost.
	write func(context.Context, []entry) error
}

// run consumes messages until stop fires, and then finishes those that it has taken.
func (p pipeline) run(ctx context.Context, stop cancel.Token) error {
	messages := receive(p.open).Until(stop).OnDone(acknowledge)
	entries := stream.MapByKey("review", maxReviews, messages, message.account, p.prepare)
	return stream.ForEach(ctx, stream.Batch(batchSize, batchWait, entries), p.write)
}

// acknowledge is called once for each message that was taken. The error is nil only if the
// message's batch has been written.
func acknowledge(m message, err error) {
	if err != nil {
		// The next run gets the message again. Nak would have it sent to this run, which is ending.
		return
	}
	if err := m.Ack(); err != nil {
		slog.Warn("a message was written but not acknowledged", "sequence", m.sequence, "error", err)
	}
}

// A payment is the body of a message. Its account is in the subject.
type payment struct {
	Cents int64 `json:"cents"`
}

// prepare makes the entry for a message. It fails only if another attempt might succeed.
func (p pipeline) prepare(ctx context.Context, m message) (entry, error) {
	e := entry{account: m.account(), sequence: m.sequence}
	var body payment
	if err := json.Unmarshal(m.Data(), &body); err != nil {
		e.rejected = &rejection{data: m.Data(), reason: err}
		return e, nil
	}
	e.cents = body.Cents
	var err error
	e.suspect, err = p.review(ctx, e)
	return e, err
}
