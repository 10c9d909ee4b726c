package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/task/remote/embedded"
)

// A fixture is a server and a ledger, which outlive the runs of the program.
type fixture struct {
	*testing.T
	random    *rand.Rand
	server    *embedded.Server
	conn      *nats.Conn
	queue     queue
	book      *ledger
	published []record // in the order of the stream
}

// A record is what the ledger should hold for one message.
type record struct {
	account  string
	sequence uint64
	cents    int64
	rejected string
}

func newFixture(t *testing.T, seed uint64, opts ...embedded.Option) *fixture {
	server, err := embedded.Start(opts...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	conn, err := server.Connect()
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	q, err := newQueue(t.Context(), conn)
	require.NoError(t, err)
	random := rand.New(rand.NewPCG(seed, 0))
	return &fixture{T: t, random: random, server: server, conn: conn, queue: q, book: newLedger(io.Discard)}
}

// publish adds n messages to the queue. A few of them cannot be decoded.
func (f *fixture) publish(n int) {
	for range n {
		r := record{account: accounts[f.random.IntN(len(accounts))], sequence: uint64(len(f.published)) + 1}
		data := []byte("not JSON")
		if f.random.IntN(50) == 0 {
			r.rejected = string(data)
		} else {
			r.cents = f.random.Int64N(10_000)
			var err error
			data, err = json.Marshal(payment{Cents: r.cents})
			require.NoError(f, err)
		}
		require.NoError(f, f.queue.publish(f.Context(), r.account, data))
		f.published = append(f.published, r)
	}
}

// settle waits until the server has finished with a run that has ended.
func (f *fixture) settle() {
	// The server deals with acknowledgements later than it receives them, but in order. So its
	// answer to this harmless "in progress" shows that it has dealt with the earlier ones.
	subject := fmt.Sprintf("$JS.ACK.%s.%s.1.1.1.0.0", streamName, consumerName)
	_, err := f.conn.RequestWithContext(f.Context(), subject, []byte("+WPI"))
	require.NoError(f, err)

	// Until the server notices that the run has gone, it would send it some of the next run's messages.
	for {
		c, err := f.queue.js.Consumer(f.Context(), streamName, consumerName)
		require.NoError(f, err)
		if c.CachedInfo().NumWaiting == 0 {
			return
		}
	}
}

// acknowledged returns the sequence numbers of the messages that the server has deleted.
func (f *fixture) acknowledged() []uint64 {
	s, err := f.queue.js.Stream(f.Context(), streamName)
	require.NoError(f, err)
	info, err := s.Info(f.Context(), jetstream.WithDeletedDetails(true))
	require.NoError(f, err)
	var sequences []uint64
	for _, r := range f.published {
		if r.sequence < info.State.FirstSeq || slices.Contains(info.State.Deleted, r.sequence) {
			sequences = append(sequences, r.sequence)
		}
	}
	return sequences
}

// written returns the sequence numbers in the ledger. It checks that each account has its first
// messages, once each and in order, with none left out.
func (f *fixture) written() []uint64 {
	want := make(map[string][]record)
	for _, r := range f.published {
		want[r.account] = append(want[r.account], r)
	}
	var sequences []uint64
	for account, entries := range f.book.accounts {
		require.LessOrEqual(f, len(entries), len(want[account]), "%s has too many entries", account)
		for i, e := range entries {
			got := record{account: e.account, sequence: e.sequence, cents: e.cents}
			if e.rejected != nil {
				got.rejected = string(e.rejected.data)
			}
			require.Equal(f, want[account][i], got, "entry %d of %s", i, account)
			sequences = append(sequences, e.sequence)
		}
	}
	return sequences
}

// without returns the elements of a that are not in b.
func without(a, b []uint64) []uint64 {
	b = slices.Sorted(slices.Values(b))
	return slices.DeleteFunc(slices.Clone(a), func(n uint64) bool {
		_, found := slices.BinarySearch(b, n)
		return found
	})
}
