package remote

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
)

// A wire is one process's link to a memory. It can be cut, and loses, repeats and delays what it carries.
type wire struct {
	*memory
	cut atomic.Bool

	mu     sync.Mutex
	random *rand.Rand
	flaws  float64 // the chance of each
}

var errNoAnswer = errors.New("no answer")

func (w *wire) chance() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.flaws > 0 && w.random.Float64() < w.flaws
}

func (w *wire) loses() bool { return w.cut.Load() || w.chance() }

func (w *wire) listen(address, group string, handle func([]byte) []byte) (func(), error) {
	return w.memory.listen(address, group, func(frame []byte) []byte {
		if w.cut.Load() {
			return nil
		}
		return handle(frame)
	})
}

func (w *wire) tell(address string, frame []byte) {
	if !w.loses() {
		w.memory.tell(address, frame)
	}
}

func (w *wire) ask(address string, frame []byte, patience time.Duration) ([]byte, error) {
	if !w.loses() {
		answer, err := w.memory.ask(address, frame, patience)
		if w.chance() {
			time.Sleep(patience / 2)
		}
		if err != nil || answer != nil && !w.loses() {
			return answer, err
		}
	}
	time.Sleep(patience)
	return nil, errNoAnswer
}

func (w *wire) push(ctx context.Context, name string, frame []byte) (uint64, error) {
	if w.loses() {
		return 0, errNoAnswer
	}
	position, _ := w.memory.push(ctx, name, frame)
	if w.loses() {
		return 0, errNoAnswer
	}
	return position, nil
}

type wireTap struct {
	tap
	wire *wire
}

func (t wireTap) pull(ctx context.Context, n int) error {
	if t.wire.cut.Load() {
		return errNoAnswer
	}
	return t.tap.pull(ctx, n)
}

func (w *wire) open(name string, accept func(delivery)) (tap, error) {
	inner, err := w.memory.open(name, func(d delivery) {
		switch {
		case w.loses():
			time.AfterFunc(ackWait, d.handBack)
		case w.chance(): // the queue has lost it
			d.done()
		default:
			accept(d)
		}
	})
	return wireTap{inner, w}, err
}

const lease = 6 * time.Second

// A network has processes whose workers drain when the test ends.
type network struct {
	t      *testing.T
	ctx    context.Context
	memory *memory
	serves sync.WaitGroup
}

func onNetwork(t *testing.T, test func(t *testing.T, ctx context.Context, n *network)) {
	testkit.Logs(t)
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		serving, stop := context.WithCancel(ctx)
		n := &network{t: t, ctx: serving, memory: newMemory()}
		test(t, ctx, n)
		time.Sleep(10 * lease)
		stop()
		n.serves.Wait()
	})
}

func (n *network) process(definitions ...Servable) (*Cluster, *wire) {
	w := &wire{memory: n.memory}
	c, err := newCluster(w, lease)
	require.NoError(n.t, err)
	if len(definitions) > 0 {
		n.serves.Go(func() { assert.NoError(n.t, c.Serve(n.ctx, definitions...)) })
		synctest.Wait()
	}
	return c, w
}

// napping returns a definition that sleeps for its argument, and the times at which its bodies have ended.
func napping(opts ...Option) (*Definition[time.Duration, int], chan time.Time) {
	ended := make(chan time.Time, 100)
	return Define("nap", func(ctx context.Context, d time.Duration) (int, error) {
		defer func() { ended <- time.Now() }()
		return 7, task.Sleep(ctx, d)
	}, opts...), ended
}

func TestALostWorkerFailsItsCallAfterItsBodyHasBeenCancelled(t *testing.T) {
	onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
		nap, ended := napping()
		_, worker := n.process(nap)
		n.process(nap)
		c, _ := n.process()
		time.AfterFunc(time.Minute, func() { worker.cut.Store(true) })
		start := time.Now()
		_, err := nap.Task(c, time.Hour).Retry(task.RetryPolicy{MaxAttempts: 3}).Await(ctx)
		assert.ErrorIs(t, err, ErrWorkerLost)
		assert.InDelta(t, time.Minute+lease, time.Since(start), float64(lease/beats))
		require.Len(t, ended, 1)
		assert.True(t, (<-ended).Before(time.Now()))
	})
}

func TestAnIdempotentCallGoesElsewhereABoundedNumberOfTimes(t *testing.T) {
	for lost := range 5 {
		onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
			runs := 0
			var d *Definition[int, int]
			for range 5 {
				var link *wire
				d = Define("run", func(context.Context, int) (int, error) {
					runs++
					link.cut.Store(runs <= lost)
					return runs, nil
				}, Idempotent())
				_, link = n.process(d)
			}
			c, _ := n.process()
			got, err := d.Task(c, 0).Await(ctx)
			if lost < idempotentRuns {
				assert.NoError(t, err)
				assert.Equal(t, lost+1, got)
			} else {
				assert.ErrorIs(t, err, ErrWorkerLost)
				assert.Equal(t, idempotentRuns, runs)
			}
		})
	}
}

func TestALostWorkerIsNoEchoEvenIfTheCallCouldRunAgain(t *testing.T) {
	for _, patience := range []time.Duration{lease / 2, 2 * lease} {
		onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
			nap, _ := napping(Idempotent())
			_, worker := n.process(nap)
			c, _ := n.process()
			time.AfterFunc(time.Second, func() { worker.cut.Store(true) })
			ctx, stop := context.WithTimeout(ctx, patience)
			defer stop()
			_, err := nap.Task(c, time.Hour).Await(ctx)
			assert.ErrorIs(t, err, ErrWorkerLost)
			assert.False(t, cancel.Is(ctx, err))
		})
	}
}

func TestTheCallsOfCallersThatHaveExitedHoldUpNobody(t *testing.T) {
	onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
		nap, _ := napping(Limit(1))
		c, _ := n.process(nap)
		start := time.Now()
		for i := range 10 {
			_, _ = n.memory.push(ctx, "nap", message{Kind: kindCall, From: fmt.Sprint(i), Name: "nap", Lease: lease}.frame())
		}
		require.NoError(t, nap.Task(c, 0).AwaitTry(ctx).Err())
		assert.Zero(t, time.Since(start))
	})
}

func TestTheBodiesOfALostCallerAreCancelledWithinALease(t *testing.T) {
	onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
		nap, ended := napping(Limit(2))
		n.process(nap)
		victim, link := n.process()
		calling, stop := context.WithCancel(ctx)
		var calls sync.WaitGroup
		defer calls.Wait()
		defer stop()
		for range 1000 {
			calls.Go(func() { nap.Task(victim, time.Hour).AwaitTry(calling) })
		}
		time.Sleep(time.Minute + lease/7)
		link.cut.Store(true)
		cutAt := time.Now()
		assert.Less(t, (<-ended).Sub(cutAt), lease)
		assert.Less(t, (<-ended).Sub(cutAt), lease)

		c, _ := n.process()
		require.NoError(t, nap.Task(c, 0).AwaitTry(ctx).Err())
		assert.Less(t, time.Since(cutAt), 2*lease, "its backlog holds up others")
		assert.Len(t, ended, 1)
	})
}

func TestAShortOutageIsNotNoticedAndALostCancellationIsRepeated(t *testing.T) {
	onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
		nap, _ := napping()
		n.process(nap)
		c, link := n.process()
		outage := func() {
			time.AfterFunc(9500*time.Millisecond, func() { link.cut.Store(true) })
			time.AfterFunc(9500*time.Millisecond+lease/3, func() { link.cut.Store(false) })
		}
		for _, d := range []time.Duration{10 * time.Second, time.Hour} {
			outage()
			assert.NoError(t, nap.Task(c, d).AwaitTry(ctx).Err())
		}
		calling, stop := context.WithCancel(ctx)
		time.AfterFunc(10*time.Second, stop)
		outage()
		start := time.Now()
		assert.True(t, cancel.Is(calling, nap.Task(c, time.Hour).AwaitTry(calling).Err()))
		assert.Less(t, time.Since(start), 10*time.Second+lease)
	})
}

func TestTheRulesHoldOnABadNetwork(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
				const calls = 150
				var began, running [calls]atomic.Int32
				d := Define("work", func(ctx context.Context, i int) (int, error) {
					began[i].Add(1)
					running[i].Add(1)
					defer running[i].Add(-1)
					return -i, task.Sleep(ctx, time.Duration(i%9)*time.Second)
				}, Limit(4))
				random := rand.New(rand.NewPCG(seed, 0))
				var c *Cluster
				for _, serves := range [][]Servable{{d}, {d}, {d}, nil} {
					var link *wire
					c, link = n.process(serves...)
					link.mu.Lock()
					link.random, link.flaws = rand.New(rand.NewPCG(seed, random.Uint64())), float64(seed%3)/10
					link.mu.Unlock()
					from := time.Duration(random.IntN(60_000)) * time.Millisecond
					time.AfterFunc(from, func() { link.cut.Store(true) })
					time.AfterFunc(from+time.Duration(random.IntN(12_000))*time.Millisecond, func() { link.cut.Store(false) })
				}
				var all sync.WaitGroup
				var succeeded atomic.Int32
				for i := range calls {
					patience := time.Duration(random.IntN(200_000)) * time.Millisecond
					all.Go(func() {
						calling, stop := context.WithCancel(ctx)
						if i%2 == 0 {
							time.AfterFunc(patience, stop)
						}
						defer stop()
						v, err := d.Task(c, i).Await(calling)
						assert.Zero(t, running[i].Load(), "a body has outlived its caller")
						before := began[i].Load()
						time.Sleep(3 * lease)
						assert.Equal(t, before, began[i].Load(), "a body has begun after its caller returned")
						switch {
						case err == nil:
							assert.Equal(t, -i, v)
							assert.EqualValues(t, 1, before)
							succeeded.Add(1)
						case errors.Is(err, task.ErrNotStarted):
							assert.Zero(t, before)
						case !errors.Is(err, ErrWorkerLost):
							assert.True(t, cancel.Is(calling, err), err)
						}
						assert.LessOrEqual(t, before, int32(1))
					})
				}
				all.Wait()
				assert.Greater(t, succeeded.Load(), int32(calls/5))
				time.Sleep(10 * lease)
				c.caller.mu.Lock()
				defer c.caller.mu.Unlock()
				assert.Nil(t, c.caller.watchdog)
			})
		})
	}
}
