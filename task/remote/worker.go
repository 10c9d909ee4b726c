package remote

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/task/remote/internal/session"
)

// A worker is one call of Serve. The lock of its endpoint guards the fields below that, and the pools, slots,
// caller sessions and runs.
type worker struct {
	broker   broker
	caller   *caller // of the same Cluster
	metrics  *metrics
	id, name string
	values   context.Context // what each body's context is made from
	pools    []*pool         // one for each definition
	changed  chan struct{}   // tells drain that a slot has changed, or that a run is over

	// connected ends when the worker is lost, or its connection is closed.
	connected  context.Context
	disconnect context.CancelFunc

	endpoint    *session.Endpoint
	callers     map[string]*callerSession // by ID
	runs        int                       // from their claims until their results have been delivered
	bodies      int                       // that are running
	lenders     int                       // those of them that lend their slots
	nestedCalls int                       // that bodies have made, and that have not ended
	callsMade   int                       // the same, with those that have ended
	futureWaits int                       // how many waits for a Future the bodies are in
	phase       phase
}

type phase int

const (
	serving  phase = iota
	draining       // it takes only the calls that its own bodies wait for
	stopped        // it begins no body
)

func newWorker(ctx context.Context, c *Cluster, definitions []*definition) *worker {
	host, _ := os.Hostname()
	w := &worker{
		broker: c.broker, caller: c.caller, metrics: c.metrics, id: rand.Text(), name: fmt.Sprintf("%s/%d", host, os.Getpid()),
		values:  trace.ContextWithSpanContext(context.WithoutCancel(ctx), trace.SpanContext{}), // a body is in its caller's trace
		changed: make(chan struct{}, 1), callers: map[string]*callerSession{},
	}
	w.connected, w.disconnect = context.WithCancel(c.broker.lifetime())
	w.endpoint = session.NewEndpoint(session.Config{ID: w.id, Publish: w.sendFrame, LargestFrame: c.broker.maxPayload, Reliable: c.broker.isReliable()})
	for _, d := range definitions {
		w.pools = append(w.pools, &pool{worker: w, definition: d, changed: make(chan struct{}, 1), missing: make(chan struct{}, 1)})
	}
	return w
}

func (w *worker) tell(address string, data []byte) {
	if w.connected.Err() == nil {
		w.broker.tell(address, data)
	}
}

func (w *worker) sendFrame(callerID string, frame []byte) {
	if w.connected.Err() == nil {
		w.broker.sendFrame(w.id, callerID, frame)
	}
}

// noteBounce is called if a caller is not connected to NATS. It has probably exited, so no slot is held for it.
func (w *worker) noteBounce(callerID string) {
	w.endpoint.Lock()
	defer w.endpoint.Unlock()
	if c := w.callers[callerID]; c != nil {
		c.session.NoteUnreachable()
	}
}

func (w *worker) serve(ctx, stopping context.Context, ready func()) error {
	defer w.disconnect()
	stopFrames, err := w.broker.listenForFrames(w.id, w.endpoint.Receive, w.noteBounce)
	if err != nil {
		return err
	}
	defer stopFrames()
	stopOffers, err := w.broker.listen(noticesFor(w.id), "", w.handleOffer)
	if err != nil {
		return err
	}
	defer stopOffers()
	defer w.endpoint.Flush()
	defer w.closeSessions()

	// A pool may take a second to stop pulling, so the drain runs at the same time and does not wait for it.
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	stopping, stop := context.WithCancel(stopping)
	defer stop()
	defer context.AfterFunc(w.connected, func() { w.closeSessions(); stop(); giveUp() })()
	declared, ended := make(chan struct{}, len(w.pools)), make(chan error, len(w.pools))
	for _, p := range w.pools {
		p.stopping = stopping
	}
	for _, p := range w.pools {
		go func() {
			ended <- p.serve(ctx, declared)
			stop()
		}()
	}
	if receive(stopping, declared, len(w.pools)) {
		ready()
	}
	<-stopping.Done()
	w.drain(ctx)

	err = context.Cause(w.broker.lifetime())
	for range w.pools {
		if next := <-ended; err == nil || next != nil && next.Error() != err.Error() {
			err = errors.Join(err, next)
		}
	}
	return err
}

// receive reports whether it has received n times before ctx has ended.
func receive(ctx context.Context, ch <-chan struct{}, n int) bool {
	for range n {
		select {
		case <-ch:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// sessions returns the sessions in a fixed order, so that a test goes the same way each time.
func (w *worker) sessions() []*callerSession {
	var all []*callerSession
	for _, id := range slices.Sorted(maps.Keys(w.callers)) {
		all = append(all, w.callers[id])
	}
	return all
}

// cutOff makes w send nothing more, and cancels its bodies.
func (w *worker) cutOff() {
	w.disconnect()
	w.closeSessions()
}

func (w *worker) closeSessions() {
	w.endpoint.Lock()
	defer w.endpoint.Unlock()
	w.phase = stopped
	for _, c := range w.sessions() {
		c.session.Close()
	}
}

func nudge(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
