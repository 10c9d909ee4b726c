package remote

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
)

const lease = 6 * time.Second

// A network joins processes on fake time. Their workers drain when the test ends.
type network struct {
	t      *testing.T
	ctx    context.Context
	memory *memory
	lease  time.Duration
	serves sync.WaitGroup
	logs   *testkit.Journal
}

func onNetwork(t *testing.T, test func(t *testing.T, ctx context.Context, n *network)) {
	logs := testkit.Logs(t)
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		serving, stop := context.WithCancel(ctx)
		n := &network{t: t, ctx: serving, memory: newMemory(), lease: lease, logs: logs}
		defer time.Sleep(3 * n.lease) // for the sessions to close
		defer n.serves.Wait()
		defer stop()
		test(t, ctx, n)
	})
}

// process starts one, which serves the definitions.
func (n *network) process(definitions ...Servable) (*Cluster, *wire) {
	w := &wire{memory: n.memory}
	w.up.wire, w.down.wire = w, w
	c, err := newCluster(w, settingsOf([]ClusterOption{Lease(n.lease)}))
	require.NoError(n.t, err)
	if len(definitions) > 0 {
		n.serves.Go(func() { assert.NoError(n.t, c.Serve(n.ctx, definitions...)) })
		synctest.Wait()
	}
	return c, w
}

// declare makes the queue of d, as a worker that has since stopped would have.
func (n *network) declare(d Servable) {
	require.NoError(n.t, memoryPuller{broker: n.memory, name: d.untyped().name}.declare(n.ctx))
}

func (n *network) tickets() int {
	n.memory.mu.Lock()
	defer n.memory.mu.Unlock()
	return len(n.memory.entries)
}

// A wire is one process's link to a memory. It can be slow, frozen or cut, and can lose what it carries.
type wire struct {
	*memory
	up, down  lane
	rate      atomic.Int64 // bytes a second each way, or zero for no limit
	latency   atomic.Int64 // each way, as a Duration
	requests  atomic.Int32 // to JetStream's API, so far
	hasExited atomic.Bool  // it sends nothing more, but what it has sent arrives
	cut       atomic.Bool  // everything is lost
	frozen    atomic.Bool  // everything is held, as by a TCP connection to a host that does not answer

	mu     sync.Mutex
	random *rand.Rand
	flaws  float64 // the chance of each loss
}

// A lane is one direction of a wire.
type lane struct {
	wire  *wire
	moved atomic.Int64 // bytes

	mu          sync.Mutex
	previous    chan struct{} // closed when the latest message has passed
	held, worst int           // bytes that are waiting, and the most that ever were
}

func (l *lane) carry(size int, deliver func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	previous, passed := l.previous, make(chan struct{})
	l.previous, l.held, l.worst = passed, l.held+size, max(l.worst, l.held+size)
	go func() {
		defer close(passed)
		time.Sleep(time.Duration(l.wire.latency.Load()))
		if previous != nil {
			<-previous
		}
		for l.wire.frozen.Load() && !l.wire.cut.Load() {
			time.Sleep(10 * time.Millisecond)
		}
		if rate := l.wire.rate.Load(); rate > 0 {
			time.Sleep(time.Duration(int64(size) * int64(time.Second) / rate))
		}
		l.moved.Add(int64(size))
		l.mu.Lock()
		l.held -= size
		l.mu.Unlock()
		if !l.wire.loses() {
			deliver()
		}
	}()
}

func (l *lane) longestLine() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.worst
}

var errNoAnswer = errors.New("no answer")

func (w *wire) loses() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.cut.Load() || w.flaws > 0 && w.random.Float64() < w.flaws
}

// request stands for a round trip to the server.
func (w *wire) request() error {
	w.requests.Add(1)
	if w.frozen.Load() || w.loses() {
		time.Sleep(requestTime)
		return errNoAnswer
	}
	return nil
}

func (*wire) isReliable() bool { return false }

func (w *wire) listen(address, group string, handle func([]byte)) (func(), error) {
	return w.memory.listen(address, group, func(data []byte) { w.down.carry(len(data), func() { handle(data) }) })
}

func (w *wire) tell(address string, data []byte) {
	if w.hasExited.Load() {
		return
	}
	data = bytes.Clone(data)
	w.up.carry(len(data), func() { w.memory.tell(address, data) })
}

func (w *wire) listenForFrames(id string, handle func([]byte), _ func(string)) (func(), error) {
	return w.listen(framesFor(id), "", handle)
}

func (w *wire) sendFrame(_, to string, frame []byte) { w.tell(framesFor(to), frame) }

func (w *wire) exists(name string) (bool, error) {
	if err := w.request(); err != nil {
		return false, err
	}
	return w.memory.exists(name)
}

func (w *wire) holds(name string, position uint64, ticket []byte) (bool, error) {
	if err := w.request(); err != nil {
		return false, err
	}
	return w.memory.holds(name, position, ticket)
}

func (w *wire) push(name string, ticket []byte, stored func(uint64, error)) {
	timeout := time.AfterFunc(requestTime, func() { stored(0, errNoAnswer) })
	w.up.carry(len(ticket), func() {
		w.memory.push(name, ticket, func(position uint64, _ error) {
			w.down.carry(0, func() {
				if timeout.Stop() {
					stored(position, nil)
				}
			})
		})
	})
}

type wirePuller struct {
	puller
	wire *wire
}

func (p wirePuller) pull(ctx, stopping context.Context, n int) error {
	if p.wire.cut.Load() || p.wire.frozen.Load() {
		return errNoAnswer
	}
	return p.puller.pull(ctx, stopping, n)
}

func (w *wire) open(name string, accept func(delivery)) (puller, error) {
	inner, err := w.memory.open(name, func(d delivery) {
		switch {
		case w.frozen.Load() || w.loses():
			time.AfterFunc(ackWait, d.putBack)
		case w.loses(): // the queue has lost it
			d.remove()
		default:
			accept(d)
		}
	})
	return wirePuller{inner, w}, err
}

// napping returns a definition that sleeps for its argument, and the times at which its bodies have ended.
func napping(opts ...Option) (*Definition[time.Duration, int], chan time.Time) {
	ended := make(chan time.Time, 1000)
	return Define("nap", func(ctx context.Context, d time.Duration) (int, error) {
		defer func() { ended <- time.Now() }()
		return 7, task.Sleep(ctx, d)
	}, opts...), ended
}

// Raw keeps the cost of JSON out of the tests with large values.
var Raw = Codec(func(v any) ([]byte, error) { return *v.(*[]byte), nil }, func(b []byte, v any) error { *v.(*[]byte) = b; return nil })

// inBackground makes n calls, and returns a function that cancels them and waits.
func inBackground(ctx context.Context, n int, call func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var calls sync.WaitGroup
	for range n {
		calls.Go(func() { call(ctx) })
	}
	synctest.Wait()
	return func() { cancel(); calls.Wait() }
}

// atOnce makes n calls, and waits for them.
func atOnce(n int, call func()) {
	var calls sync.WaitGroup
	for range n {
		calls.Go(call)
	}
	calls.Wait()
}
