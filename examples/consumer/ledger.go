package main

import (
	"context"
	"fmt"
	"io"
)

// A ledger stands in for a database. Batches are written one at a time, so it needs no lock.
type ledger struct {
	progress io.Writer
	accounts map[string][]entry
	total    tally
}

// An entry is what the ledger keeps of one message.
type entry struct {
	account  string
	sequence uint64
	cents    int64
	suspect  bool
	rejected *rejection // nil unless the message could not be decoded
}

// A rejection keeps a bad message for someone to look at, since the queue will delete it.
type rejection struct {
	data   []byte
	reason error
}

func newLedger(progress io.Writer) *ledger {
	return &ledger{progress: progress, accounts: make(map[string][]entry)}
}

// write adds each entry to its account, unless the account has had it already.
//
// In a database, keep the last sequence number in the account's row, and update it in the same
// transaction as the rest. The server uses numbers again if the stream is created anew, or loses
// its last messages in a power cut. If that can happen, have the producer number the payments.
func (l *ledger) write(_ context.Context, batch []entry) error {
	for _, e := range batch {
		entries := l.accounts[e.account]
		if len(entries) > 0 && e.sequence <= entries[len(entries)-1].sequence {
			l.total.repeats++
			continue
		}
		l.accounts[e.account] = append(entries, e)
		l.total.written++
		if e.rejected != nil {
			l.total.rejected++
			fmt.Fprintf(l.progress, "rejected message %d, %q: %v\n", e.sequence, e.rejected.data, e.rejected.reason)
		}
	}
	fmt.Fprintf(l.progress, "batch of %d; %v\n", len(batch), l.total)
	return nil
}

// A tally counts the entries that a ledger has been given.
type tally struct {
	written, rejected, repeats int
}

func (t tally) String() string {
	return fmt.Sprintf("%d written (%d as rejected), %d repeats skipped", t.written, t.rejected, t.repeats)
}
