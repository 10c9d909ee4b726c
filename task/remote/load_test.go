package remote

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
)

func TestABurstCrossesASlowLinkOnceAndHarmsNoOtherCall(t *testing.T) {
	const megabit = 125_000
	for _, burst := range []struct {
		calls, argument, result int
		callers, workers, limit int
		rate                    int64
		isWorkersLink           bool
	}{
		{calls: 40, argument: 900_000, callers: 1, workers: 1, limit: 16, rate: 100 * megabit},
		{calls: 40, result: 900_000, callers: 1, workers: 6, limit: 16, rate: 100 * megabit},
		{calls: 15, argument: 900_000, result: 900_000, callers: 1, workers: 3, limit: 16, rate: megabit},
		{calls: 2000, argument: 8000, result: 8000, callers: 1, workers: 4, limit: task.NoLimit, rate: 10 * megabit},
		{calls: 40, argument: 500_000, callers: 20, workers: 1, limit: task.NoLimit, rate: 5 * megabit, isWorkersLink: true},
		{calls: 40, result: 500_000, callers: 20, workers: 1, limit: 4, rate: 5 * megabit, isWorkersLink: true},
	} {
		t.Run(fmt.Sprintf("%+v", burst), func(t *testing.T) {
			onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
				n.lease = defaultLease
				argument, result := make([]byte, burst.argument), make([]byte, burst.result)
				big := Define("big", func(_ context.Context, b []byte) ([]byte, error) {
					assert.Equal(t, len(argument), len(b))
					return result, nil
				}, Raw, Limit(burst.limit))
				nap, _ := napping()
				var slow *wire
				for range burst.workers {
					_, slow = n.process(big, nap)
				}
				callers := make([]*Cluster, burst.callers)
				for i := range callers {
					c, link := n.process()
					callers[i] = c
					if !burst.isWorkersLink {
						slow = link
					}
				}
				slow.rate.Store(burst.rate)
				bystander := nap.Task(callers[0], time.Hour).Detach(ctx)
				latecomer := task.New("latecomer", func(ctx context.Context) (int, error) {
					time.Sleep(time.Second)
					return nap.Task(callers[0], 0).Timeout(20 * time.Duration(1<<20*int64(time.Second)/burst.rate)).Await(ctx)
				}).Detach(ctx)

				start := time.Now()
				var next atomic.Int32
				atOnce(burst.calls, func() {
					got, err := big.Task(callers[int(next.Add(1))%len(callers)], argument).Await(ctx)
					assert.NoError(t, err)
					assert.Equal(t, len(result), len(got))
				})
				need := int64(burst.calls * (burst.argument + burst.result))
				assert.Less(t, slow.up.moved.Load()+slow.down.moved.Load(), need*105/100)
				assert.Less(t, time.Since(start).Seconds(), 1.3*float64(need)/float64(burst.rate))
				assert.Less(t, max(slow.up.longestLine(), slow.down.longestLine()), 1<<20*5/4)
				assert.NoError(t, latecomer.AwaitTry(ctx).Err())
				assert.NoError(t, bystander.AwaitTry(ctx).Err())
			})
		})
	}
}

func TestTheArgumentsAndResultsThatWaitAreBounded(t *testing.T) {
	onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
		var encoded, ran atomic.Int32
		value := make([]byte, 1<<20)
		d := Define("big", func(context.Context, bool) (bool, error) { ran.Add(1); return false, nil }, Limit(2), Codec(func(v any) ([]byte, error) {
			if *v.(*bool) {
				encoded.Add(1)
			}
			return value, nil
		}, func([]byte, any) error { return nil }))
		n.declare(d)
		c, link := n.process()
		var ended atomic.Int32
		defer inBackground(ctx, 2000, func(ctx context.Context) { d.Task(c, true).AwaitTry(ctx); ended.Add(1) })()
		time.Sleep(time.Minute)
		assert.EqualValues(t, queueMemory/len(value), encoded.Load())

		link.rate.Store(10 << 20)
		n.process(d)
		time.Sleep(5 * time.Second)
		assert.Greater(t, ended.Load(), int32(20))
		assert.LessOrEqual(t, ran.Load()-ended.Load(), int32(4), "results pile up at the worker")
		assert.LessOrEqual(t, int(encoded.Load()-ran.Load()), queueMemory/len(value)+2)
	})
}

func TestCallsThatTimeOutLeaveABoundedNumberOfTickets(t *testing.T) {
	onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
		nap, ended := napping()
		n.declare(nap)
		c, _ := n.process()
		for range 3 * mostTickets {
			require.ErrorIs(t, nap.Task(c, 0).Timeout(time.Second).AwaitTry(ctx).Err(), task.ErrNotStarted)
		}
		assert.Equal(t, mostTickets, n.tickets())
		n.process(nap)
		require.NoError(t, nap.Task(c, 0).AwaitTry(ctx).Err())
		time.Sleep(time.Second)
		assert.Zero(t, n.tickets())
		assert.Len(t, ended, 1)
	})
}

func TestACallIsWithdrawnWhileItsArgumentIsOnItsWay(t *testing.T) {
	onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
		d := Define("echo", func(_ context.Context, b []byte) ([]byte, error) { return b, nil }, Raw)
		n.process(d)
		c, link := n.process()
		link.rate.Store(1 << 20)
		start := time.Now()
		atOnce(10, func() {
			assert.ErrorIs(t, d.Task(c, make([]byte, 1<<20)).Timeout(50*time.Millisecond).AwaitTry(ctx).Err(), task.ErrNotStarted)
		})
		assert.Equal(t, 50*time.Millisecond, time.Since(start))
		want := append(make([]byte, 300_000), 7)
		got, err := d.Task(c, want).Await(ctx)
		require.NoError(t, err)
		assert.True(t, string(want) == string(got))
	})
}

func TestACallWhoseSlotWasGivenAwayGoesToAnotherWorker(t *testing.T) {
	onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
		var running testkit.Gauge
		d := Define("nap", func(ctx context.Context, d time.Duration) (int, error) {
			running.Enter()
			defer running.Leave()
			return 0, task.Sleep(ctx, d)
		}, Limit(1))
		n.process(d)
		slow, link := n.process()
		fast, _ := n.process()
		first := d.Task(slow, time.Second).Detach(ctx)
		synctest.Wait()
		second := d.Task(slow, 0).Detach(ctx)
		synctest.Wait()
		defer inBackground(ctx, 1, func(ctx context.Context) { d.Task(fast, time.Hour).AwaitTry(ctx) })()
		time.Sleep(900 * time.Millisecond)
		link.frozen.Store(true) // just before the second call is claimed
		time.Sleep(900 * time.Millisecond)
		link.frozen.Store(false)
		time.Sleep(time.Minute)
		assert.Equal(t, 1, running.Peak())

		nap, _ := napping()
		n.process(nap)
		start := time.Now()
		assert.NoError(t, errors.Join(first.AwaitTry(ctx).Err(), second.AwaitTry(ctx).Err()))
		assert.Zero(t, time.Since(start))
	})
}

func TestACallerWhoseLinkKeepsStallingIsServedBesideABusyOne(t *testing.T) {
	onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
		n.lease = defaultLease
		d := Define("nap", func(ctx context.Context, _ []byte) ([]byte, error) { return nil, task.Sleep(ctx, 200*time.Millisecond) }, Limit(2), Raw)
		n.process(d)
		busy, _ := n.process()
		defer inBackground(ctx, 6, func(ctx context.Context) {
			for ctx.Err() == nil {
				d.Task(busy, nil).AwaitTry(ctx)
			}
		})()
		slow, link := n.process()
		link.rate.Store(125_000)
		defer inBackground(ctx, 1, func(ctx context.Context) {
			for pause(ctx, 5*time.Second) {
				link.frozen.Store(true)
				time.Sleep(2 * time.Second)
				link.frozen.Store(false)
			}
		})()
		const calls, size = 10, 900_000
		for range calls {
			require.NoError(t, d.Task(slow, make([]byte, size)).Timeout(time.Minute).AwaitTry(ctx).Err())
		}
		assert.Less(t, link.up.moved.Load(), int64((calls+2)*size))
	})
}

func TestADistantCallerIsServedBesideABusyOne(t *testing.T) {
	onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
		nap, _ := napping(Limit(1))
		n.process(nap)
		fast, _ := n.process()
		defer inBackground(ctx, 3, func(ctx context.Context) {
			for ctx.Err() == nil {
				nap.Task(fast, 700*time.Millisecond).AwaitTry(ctx)
			}
		})()
		distant, link := n.process()
		link.latency.Store(int64(300 * time.Millisecond))
		for range 20 {
			require.NoError(t, nap.Task(distant, 0).Timeout(10*time.Second).AwaitTry(ctx).Err())
		}
	})
}

func TestTicketsForManyNamesDoNotFillASlowLink(t *testing.T) {
	onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
		const names = 20
		var all []*Definition[int, int]
		for i := range names {
			all = append(all, Define(fmt.Sprint("name ", i), func(context.Context, int) (int, error) { return 0, nil }))
			n.declare(all[i])
		}
		c, link := n.process()
		link.rate.Store(125_000)
		var next atomic.Int32
		defer inBackground(ctx, names*mostTickets, func(ctx context.Context) { all[next.Add(1)%names].Task(c, 0).AwaitTry(ctx) })()
		time.Sleep(10 * time.Second)
		assert.Equal(t, names*mostTickets, n.tickets())
		assert.Less(t, link.up.longestLine(), 16<<10)
	})
}

func TestLostTicketsAreFoundWithFewRequests(t *testing.T) {
	onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
		nap, _ := napping()
		n.declare(nap)
		c, link := n.process()
		defer inBackground(ctx, 1000, func(ctx context.Context) { nap.Task(c, 0).AwaitTry(ctx) })()
		time.Sleep(lease + time.Millisecond)
		n.memory.mu.Lock()
		maps.DeleteFunc(n.memory.entries, func(position uint64, _ *entry) bool { return position <= 200 })
		n.memory.mu.Unlock()
		link.requests.Store(0)
		time.Sleep(lease / 6)
		assert.Equal(t, mostTickets, n.tickets())
		assert.Less(t, link.requests.Load(), int32(12))
	})
}

func TestQuickCallsShareTicketsButLetOtherCallersIn(t *testing.T) {
	onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
		var runs atomic.Int32
		d := Define("quick", func(context.Context, int) (int32, error) { time.Sleep(time.Microsecond); return runs.Add(1), nil }, Limit(1))
		n.process(d)
		busy, _ := n.process()
		defer inBackground(ctx, 10, func(ctx context.Context) {
			for ctx.Err() == nil {
				d.Task(busy, 0).AwaitTry(ctx)
			}
		})()
		time.Sleep(time.Millisecond)
		n.memory.mu.Lock()
		assert.Less(t, n.memory.pushed, uint64(runs.Load()/4)) //nolint:gosec // a count
		n.memory.mu.Unlock()

		other, _ := n.process()
		before := runs.Load()
		position, err := d.Task(other, 0).Await(ctx)
		require.NoError(t, err)
		assert.Less(t, position-before, int32(20*longestStreak))
	})
}
