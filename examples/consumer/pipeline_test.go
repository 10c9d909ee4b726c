package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task/service"
	"github.com/cotask/cotask/task/stream"
)

var seeds = flag.Uint64("seeds", 4, "run the random test with the seeds from 1 to `N`")

var errInjected = errors.New("injected failure")

const (
	maxWrites = 4                                     // A run is stopped within this many batches.
	backlog   = maxWrites*batchSize + 2*maxAckPending // With this many waiting, the queue is still busy then.
)

// endings are the ways to stop the program. Each runs it once, and stops it at about the nth write.
var endings = []struct {
	name string
	run  func(f *fixture, n int)
}{
	{"stop during a write", func(f *fixture, n int) {
		p := new(process)
		p.write = f.atWrite(n, func(ctx context.Context, batch []entry) error {
			p.stop()
			<-service.Stopping(ctx).Done()
			return f.book.write(ctx, batch)
		})
		f.requireDrain(p)
	}},
	{"stop during a delivery", func(f *fixture, n int) {
		p, at := &process{write: f.book.write}, f.within(n)
		p.deliver = func(i int, _ jetstream.Msg) bool {
			if i == at {
				p.stop()
			}
			return true
		}
		f.requireDrain(p)
	}},
	{"grace runs out", func(f *fixture, n int) {
		p := &process{grace: time.Millisecond}
		p.write = f.atWrite(n, func(ctx context.Context, _ []entry) error {
			p.stop()
			<-ctx.Done()
			return ctx.Err()
		})
		require.ErrorIs(f, f.run(p), stream.ErrUndelivered)
	}},
	{"write fails", func(f *fixture, n int) {
		p := &process{write: f.atWrite(n, func(context.Context, []entry) error { return errInjected })}
		require.ErrorIs(f, f.run(p), errInjected)
	}},
	{"write fails after it has committed", func(f *fixture, n int) {
		p := &process{write: f.atWrite(n, func(ctx context.Context, batch []entry) error {
			return errors.Join(f.book.write(ctx, batch), errInjected)
		})}
		require.ErrorIs(f, f.run(p), errInjected)
	}},
	{"review fails", func(f *fixture, n int) {
		p, at := &process{write: f.book.write}, f.within(n)
		p.review = func(i int) error {
			if i == at {
				return errInjected
			}
			return nil
		}
		require.ErrorIs(f, f.run(p), errInjected)
	}},
	{"delivery is lost", func(f *fixture, n int) {
		p, at := &process{write: f.book.write}, f.within(n)
		p.deliver = func(i int, _ jetstream.Msg) bool { return i != at }
		require.ErrorIs(f, f.run(p), errOutOfSequence)
	}},
}

func TestEveryMessageIsWrittenOrDeliveredAgain(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed+1), func(t *testing.T) {
			f := newFixture(t, seed+1)
			for _, i := range append(f.random.Perm(len(endings)), f.random.Perm(len(endings))...) {
				f.publish(backlog - len(f.published) + len(f.acknowledged()))
				n := 1 + f.random.IntN(maxWrites)
				t.Logf("%s, at write %d", endings[i].name, n)
				endings[i].run(f, n)
			}
			p := new(process)
			p.write = f.untilAllAreWritten(p, f.book.write)
			f.requireDrain(p)
			require.Len(t, f.written(), len(f.published))
			require.Len(t, f.acknowledged(), len(f.published))
		})
	}
}

func TestAFailedBatchIsWrittenAfterARestart(t *testing.T) {
	logs := testkit.Logs(t)
	f := newFixture(t, 1)
	f.publish(backlog)
	p := &process{restarts: true}
	p.write = f.untilAllAreWritten(p, f.atWrite(2, func(context.Context, []entry) error { return errInjected }))
	require.NoError(t, f.run(p))
	assert.Len(t, f.acknowledged(), backlog)
	assert.Contains(t, logs.String(), errInjected.Error())
}

func TestAMessageThatComesTwiceInOneRunIsWrittenOnce(t *testing.T) {
	f := newFixture(t, 1)
	f.publish(batchSize - 1)
	p := new(process)
	p.write = func(ctx context.Context, batch []entry) error {
		err := f.book.write(ctx, batch)
		if f.book.total.repeats > 0 && f.book.total.written == len(f.published) {
			p.stop()
		}
		return err
	}
	p.deliver = func(i int, msg jetstream.Msg) bool {
		if i == 1 {
			// This has the server send the message again, as it would after ackWait.
			assert.NoError(t, f.conn.Publish(msg.Reply(), []byte("-NAK")))
			assert.NoError(t, f.awaitRedelivery())
		}
		return true
	}
	require.NoError(t, f.run(p))
	assert.Len(t, f.acknowledged(), len(f.published))
}

// awaitRedelivery returns once the server has sent some message a second time.
func (f *fixture) awaitRedelivery() error {
	for {
		c, err := f.queue.js.Consumer(f.Context(), streamName, consumerName)
		if err != nil || c.CachedInfo().NumRedelivered > 0 {
			return err
		}
	}
}

// requireDrain runs p, which must stop cleanly. It checks that p got what earlier runs had left
// behind, in order, and that it wrote and acknowledged all that it took.
func (f *fixture) requireDrain(p *process) {
	var all []uint64
	for _, r := range f.published {
		all = append(all, r.sequence)
	}
	waiting := without(all, f.acknowledged())
	require.NoError(f, f.run(p))
	require.True(f, slices.Equal(waiting[:len(p.taken)], p.taken), "took %v of %v", p.taken, waiting)
	require.Empty(f, without(p.taken, f.written()), "taken but not written")
	require.Empty(f, without(p.taken, f.acknowledged()), "taken but not acknowledged")
}

// atWrite returns a function that writes to the ledger, except that its nth call goes to instead.
func (f *fixture) atWrite(n int, instead writeFunc) writeFunc {
	calls := 0
	return func(ctx context.Context, batch []entry) error {
		calls++
		if calls == n {
			return instead(ctx, batch)
		}
		return f.book.write(ctx, batch)
	}
}

// untilAllAreWritten returns a function that calls write, and stops p once the ledger is complete.
func (f *fixture) untilAllAreWritten(p *process, write writeFunc) writeFunc {
	return func(ctx context.Context, batch []entry) error {
		err := write(ctx, batch)
		if f.book.total.written == len(f.published) {
			p.stop()
		}
		return err
	}
}

// within returns the number of a random message of the nth batch, counting from 1.
func (f *fixture) within(n int) int {
	return (n-1)*batchSize + 1 + f.random.IntN(batchSize)
}
