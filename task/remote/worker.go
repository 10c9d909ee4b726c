package remote

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/task"
)

// Serve makes this process a worker for the definitions, until ctx ends. Then it drains: it takes no more
// calls, except those that its own bodies wait for, and returns nil once each result has been sent.
//
// Bodies have the values, hooks and tracer of ctx, and only their callers cancel them. Serve rides out an
// outage. It returns an error if the connection is closed, or if it cannot set up its queues within 30 s.
func (c *Cluster) Serve(ctx context.Context, definitions ...Servable) error {
	w := newWorker(ctx, c.broker, definitions)
	if err := task.Blocking(context.WithoutCancel(ctx), func() error { return w.serve(ctx) }); err != nil {
		return fmt.Errorf("remote: Serve: %w", err)
	}
	return nil
}

// A worker is one call of Serve.
type worker struct {
	broker   broker
	id, name string
	values   context.Context
	stations map[string]*station // by name
	stirred  chan struct{}       // a body has ended or lent its place, or busy has fallen to zero

	mu      sync.Mutex // guards the rest, and the stations, places, patrons and runs
	busy    int        // goroutines that Serve has to wait for
	calling int        // places whose bodies have made a call that has not ended
	over    bool
	patrons map[string]*patron
	silent  map[string]time.Time // until when each caller's calls are dropped
}

func newWorker(ctx context.Context, b broker, definitions []Servable) *worker {
	host, _ := os.Hostname()
	w := &worker{
		broker: b, id: rand.Text(), name: fmt.Sprintf("%s/%d", host, os.Getpid()),
		values:   trace.ContextWithSpanContext(context.WithoutCancel(ctx), trace.SpanContext{}), // a body is in its caller's trace
		stations: map[string]*station{}, stirred: make(chan struct{}, 1), patrons: map[string]*patron{}, silent: map[string]time.Time{},
	}
	for _, servable := range definitions {
		d := servable.untyped()
		if w.stations[d.name] != nil {
			panic(fmt.Sprintf("remote: Serve with two definitions of %q", d.name))
		}
		w.stations[d.name] = &station{worker: w, definition: d, freed: make(chan struct{}, 1)}
	}
	if len(w.stations) == 0 {
		panic("remote: Serve with no definition")
	}
	return w
}

func (w *worker) serve(ctx context.Context) error {
	stop, err := w.broker.listen(peer(w.id), "", w.handle)
	if err != nil {
		return err
	}
	defer stop()
	defer w.drain()

	ctx, quit := context.WithCancel(ctx)
	defer quit()
	ended := make(chan error)
	for _, s := range w.stations {
		go func() { ended <- s.serve(ctx) }()
	}
	for range w.stations {
		if next := <-ended; err == nil || next != nil && next.Error() != err.Error() {
			err = errors.Join(err, next)
		}
		quit()
	}
	return err
}

// serve takes calls until ctx ends.
func (s *station) serve(ctx context.Context) error {
	b, name := s.worker.broker, s.definition.name
	stop, err := b.listen(serversOf(name), "workers", func([]byte) []byte { return message{}.frame() })
	if err != nil {
		return err
	}
	defer stop()
	queue, err := b.open(name, func(d delivery) {
		if ctx.Err() != nil {
			d.handBack()
		} else {
			s.worker.accept(d, false)
		}
	})
	if err != nil {
		return err
	}
	defer queue.close()
	declare := func() error { return persist(ctx, func() error { return b.declare(ctx, name) }) }
	for err = declare(); err == nil; {
		room := s.awaitRoom(ctx)
		if room == 0 {
			break
		}
		if queue.pull(ctx, room) == nil || !pause(ctx, retryPause) {
			continue
		}
		for err = declare(); err != nil && ctx.Err() == nil && !errors.Is(err, errUnusable); err = declare() {
			slog.ErrorContext(ctx, "remote: a worker cannot reach its queue, and keeps trying", "task", name, "error", err)
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// drain waits for the bodies, and serves the calls that they wait for.
func (w *worker) drain() {
	for stalled := false; ; {
		w.mu.Lock()
		over, waiting := w.busy == 0, w.calling > 0
		w.over = over
		w.mu.Unlock()
		if over {
			return
		}
		var stall <-chan time.Time // a body on another worker may make the call
		if waiting {
			w.invite(stalled, slices.Collect(maps.Values(w.stations))...)
			stall = time.After(stallTime)
		}
		select {
		case <-w.stirred:
			stalled = false
		case <-stall:
			stalled = true
		}
	}
}

func nudge(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// idle takes back a busy++.
func (w *worker) idle() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.busy--
	if w.busy == 0 {
		nudge(w.stirred)
	}
}

func (w *worker) handle(frame []byte) (answer []byte) {
	switch m, err := parse(frame); {
	case err != nil:
	case m.Kind == kindCancel:
		w.cancel(m.From, m.claim)
	case m.Kind == kindCall: // the queue has it too
		w.accept(delivery{frame, func() {}, func() {}}, true)
	}
	return nil
}

func (w *worker) accept(d delivery, invited bool) {
	call, err := parse(d.frame)
	if errors.Is(err, ErrVersion) {
		w.broker.tell(peer(call.From), message{Kind: kindResult, From: w.id, claim: claim{Ticket: call.Ticket}}.frame())
		d.done()
		return
	}
	s := w.stations[call.Name]
	if err != nil || s == nil || call.Kind != kindCall || call.From == "" || call.Lease < shortestLease {
		slog.ErrorContext(w.values, "remote: a worker has dropped a message that is not a call", "error", err)
		d.done()
		return
	}
	w.mu.Lock()
	isGuest := invited && s.invites && s.mayHaveGuest()
	if w.over || s.room() == 0 && !isGuest { // lenders have come back since it was asked for
		w.mu.Unlock()
		d.handBack()
		return
	}
	r := w.enrol(s.take(call.Via), call)
	w.busy++
	if isGuest {
		s.guest, s.invites = r.place, false
	}
	w.mu.Unlock()
	go r.perform(d.done)
}
