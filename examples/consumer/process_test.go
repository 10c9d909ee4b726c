package main

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/service"
)

// A process is one life of the program, with a connection of its own. A test sets its fields to
// choose what goes wrong.
type process struct {
	write    writeFunc
	review   func(n int) error             // is called at the nth review, if set
	deliver  func(int, jetstream.Msg) bool // says whether the nth delivery arrives, if set
	grace    time.Duration                 // replaces the group's Grace, if set
	restarts bool                          // keeps the consumer's Restart
	stop     context.CancelFunc            // does what SIGTERM would
	taken    []uint64                      // the sequence numbers that the pipeline has received
}

// A writeFunc is the write of a pipeline.
type writeFunc = func(context.Context, []entry) error

// run runs p until it stops, and returns the service's error. It checks what must be true however
// the program ends.
func (f *fixture) run(p *process) error {
	conn, err := f.server.Connect()
	require.NoError(f, err)
	defer conn.Close()
	q, err := newQueue(f.Context(), conn)
	require.NoError(f, err)

	open := func(ctx context.Context) (jetstream.MessagesContext, error) {
		deliveries, err := q.open(ctx)
		return &tap{MessagesContext: deliveries, process: p}, err
	}
	r := &reviewer{t: f.T, process: p, busy: make(map[string]bool)}
	consume := consumer(pipeline{open: open, review: r.review, write: p.write})
	if !p.restarts {
		consume.Restart = task.RetryPolicy{}
	}
	all := group(flusher(conn), consume)
	if p.grace != 0 {
		all.Grace = p.grace
	}
	// The timeout only turns a hang into a failure.
	ctx, stop := context.WithTimeout(f.Context(), ackWait/2)
	defer stop()
	p.stop = stop
	err = service.Run(ctx, all)
	f.Logf("the service returned: %v", err)
	require.NotErrorIs(f, ctx.Err(), context.DeadlineExceeded, "the program is stuck")

	conn.Close()
	f.settle()
	require.Empty(f, without(f.acknowledged(), f.written()), "acknowledged but not written")
	return err
}

// A tap stands between the NATS client and the pipeline.
type tap struct {
	jetstream.MessagesContext
	process *process
	count   int
}

func (t *tap) Next(opts ...jetstream.NextOpt) (jetstream.Msg, error) {
	for {
		msg, err := t.MessagesContext.Next(opts...)
		if err != nil {
			return nil, err
		}
		t.count++
		if t.process.deliver != nil && !t.process.deliver(t.count, msg) {
			continue
		}
		meta, err := msg.Metadata()
		if err != nil {
			return nil, err
		}
		t.process.taken = append(t.process.taken, meta.Sequence.Stream)
		return msg, nil
	}
}

// A reviewer checks that an account has one review at a time.
type reviewer struct {
	t       *testing.T
	process *process

	mu    sync.Mutex // guards the fields below
	busy  map[string]bool
	count int
}

func (r *reviewer) review(_ context.Context, e entry) (bool, error) {
	r.mu.Lock()
	assert.False(r.t, r.busy[e.account], "two reviews at once for %s", e.account)
	r.busy[e.account] = true
	r.count++
	n := r.count
	r.mu.Unlock()

	runtime.Gosched() // This gives another review the chance to overlap.

	r.mu.Lock()
	r.busy[e.account] = false
	r.mu.Unlock()
	if r.process.review != nil {
		return false, r.process.review(n)
	}
	return false, nil
}
