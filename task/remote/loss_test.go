package remote

import (
	"bytes"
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
	"github.com/cotask/cotask/task"
)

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
		assert.InDelta(t, time.Minute+lease, time.Since(start), float64(lease/6))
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

func TestALostWorkerIsNoEchoOfACancellationEvenIfTheCallCouldRunAgain(t *testing.T) {
	for _, patience := range []time.Duration{lease / 2, 2 * lease} {
		onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
			nap, _ := napping(Idempotent())
			_, worker := n.process(nap)
			c, _ := n.process()
			time.AfterFunc(time.Second, func() { worker.cut.Store(true) })
			ctx, stop := context.WithCancel(ctx)
			time.AfterFunc(patience, stop)
			_, err := nap.Task(c, time.Hour).Await(ctx)
			assert.ErrorIs(t, err, ErrWorkerLost)
			assert.NotErrorIs(t, err, task.ErrNotStarted)
			assert.False(t, cancel.Is(ctx, err))
		})
	}
}

func TestAnIdempotentAttemptEndsAtItsTimeoutAndIsRetried(t *testing.T) {
	// The longest timeout passes after the worker has been given up, while the call waits to run again.
	for _, timeout := range []time.Duration{300 * time.Millisecond, lease / 2, 2 * lease} {
		onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
			var first *wire
			d := Define("once lost", func(ctx context.Context, _ int) (int, error) {
				if first.cut.Swap(true) {
					return 7, nil
				}
				return 0, task.Sleep(ctx, time.Hour)
			}, Idempotent())
			_, first = n.process(d)
			c, _ := n.process()
			start := time.Now()
			v, err := d.Task(c, 0).Timeout(timeout).Retry(task.RetryPolicy{MaxAttempts: 30, OnRetry: func(_ context.Context, attempt int, err error) error {
				assert.ErrorIs(t, err, context.DeadlineExceeded)
				if attempt == 1 {
					assert.LessOrEqual(t, time.Since(start), timeout+answerTime)
					n.process(d)
				}
				return nil
			}}).Await(ctx)
			require.NoError(t, err)
			assert.Equal(t, 7, v)
		})
	}
}

func TestAnIdempotentCallWaitsPastItsTimeoutOnlyWhileItsWorkerAnswers(t *testing.T) {
	for _, dies := range []bool{false, true} {
		onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
			d := Define("stubborn", func(context.Context, int) (int, error) { time.Sleep(time.Minute); return 7, nil }, Idempotent())
			_, worker := n.process(d)
			c, _ := n.process()
			time.AfterFunc(2*time.Second, func() { worker.cut.Store(dies) })
			start := time.Now()
			v, err := d.Task(c, 0).Timeout(time.Second).Await(ctx)
			if dies {
				assert.ErrorIs(t, err, context.DeadlineExceeded)
				assert.Less(t, time.Since(start), 2*time.Second+lease/2)
			} else {
				assert.Equal(t, 7, v, "a value that comes late is kept")
			}
		})
	}
}

func TestAnErrorThatComesAfterAnIdempotentCallHasTimedOutIsLogged(t *testing.T) {
	onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
		var worker *wire
		d := Define("late", func(context.Context, int) (int, error) {
			worker.frozen.Store(true)
			return 0, errors.New("disk full")
		}, Idempotent())
		_, worker = n.process(d)
		c, _ := n.process()
		_, err := d.Task(c, 0).Timeout(time.Second).Await(ctx)
		assert.ErrorContains(t, err, "the worker does not answer")
		worker.frozen.Store(false)
		time.Sleep(time.Second)
		assert.Contains(t, n.logs.String(), "disk full")
	})
}

func TestAnyNumberOfSilentCallersHoldUpNobody(t *testing.T) {
	for _, wereKnown := range []bool{false, true} {
		onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
			nap, _ := napping(Limit(1))
			n.process(nap)
			live, _ := n.process()
			var links []*wire
			var doomed []*Cluster
			for range 50 {
				c, link := n.process()
				doomed, links = append(doomed, c), append(links, link)
				if wereKnown {
					require.NoError(t, nap.Task(c, 0).AwaitTry(ctx).Err())
				}
			}
			blocker := nap.Task(live, time.Second).Detach(ctx)
			synctest.Wait()
			for _, c := range doomed {
				defer inBackground(ctx, 10, func(ctx context.Context) { nap.Task(c, 0).AwaitTry(ctx) })()
			}
			time.Sleep(time.Second - time.Millisecond)
			require.Equal(t, 500, n.tickets())
			for _, link := range links {
				link.cut.Store(true)
			}
			require.NoError(t, blocker.AwaitTry(ctx).Err())

			start := time.Now()
			require.NoError(t, nap.Task(live, 0).AwaitTry(ctx).Err())
			assert.LessOrEqual(t, time.Since(start), lease/3)
			if !wereKnown {
				assert.Less(t, time.Since(start), time.Second/2)
			}
			time.Sleep(lease)
			assert.Zero(t, n.tickets())
		})
	}
}

func TestABusyCallerThatDiesHoldsUpOthersForHalfASecond(t *testing.T) {
	onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
		n.lease = defaultLease
		d := Define("quick", func(context.Context, int) (int, error) { time.Sleep(10 * time.Millisecond); return 0, nil }, Limit(4))
		n.process(d)
		busy, link := n.process()
		defer inBackground(ctx, 1000, func(ctx context.Context) { d.Task(busy, 0).AwaitTry(ctx) })()
		time.Sleep(1005 * time.Millisecond)
		link.cut.Store(true)
		c, _ := n.process()
		start := time.Now()
		require.NoError(t, d.Task(c, 0).AwaitTry(ctx).Err())
		assert.Less(t, time.Since(start), 550*time.Millisecond)
	})
}

func TestACallerThatTheWorkerDoesNotKnowIsNotStarved(t *testing.T) {
	onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
		nap, _ := napping(Limit(1))
		n.process(nap)
		busy, _ := n.process()
		defer inBackground(ctx, 2, func(ctx context.Context) {
			for ctx.Err() == nil {
				nap.Task(busy, 3*lease).AwaitTry(ctx)
			}
		})()
		rare, link := n.process()
		link.latency.Store(int64(time.Millisecond)) // so that the worker has filled its slot before this caller answers
		assert.NoError(t, nap.Task(rare, 0).Timeout(5*3*lease).AwaitTry(ctx).Err())
	})
}

func TestACallerThatExitsAtOnceHasConfirmedItsResults(t *testing.T) {
	onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
		nap, _ := napping()
		n.process(nap)
		n.process(nap)
		for calls := range 20 {
			c, link := n.process()
			atOnce(calls, func() { assert.NoError(t, nap.Task(c, time.Second).AwaitTry(ctx).Err()) })
			link.hasExited.Store(true)
		}
		time.Sleep(3 * lease)
		assert.Empty(t, n.logs.Entries())
	})
}

func TestAResultForACallerThatHasGoneIsSentAtMostOnce(t *testing.T) {
	for _, size := range []int{10_000, 900_000} {
		onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
			var caller *wire
			d := Define("big", func(context.Context, []byte) ([]byte, error) {
				caller.cut.Store(true)
				return make([]byte, size), nil
			}, Raw)
			_, worker := n.process(d)
			c, caller := n.process()
			assert.ErrorIs(t, d.Task(c, nil).AwaitTry(ctx).Err(), ErrWorkerLost)
			time.Sleep(lease)
			assert.Less(t, worker.up.moved.Load(), int64(15_000))
			assert.Contains(t, n.logs.String(), "may not have got the result")
		})
	}
}

// The caller's link freezes as the worker's claim reaches it.
func TestACallWhoseBodyHasNotBegunIsNotLostWithItsWorker(t *testing.T) {
	for _, silence := range []time.Duration{time.Second, lease / 2, lease * 5 / 6, 3 * lease} {
		for _, size := range []int{1, 900_000} {
			onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
				var runs atomic.Int32
				d := Define("pay", func(_ context.Context, b []byte) ([]byte, error) {
					if len(b) == 0 {
						time.Sleep(time.Second)
					} else {
						runs.Add(1)
					}
					return nil, nil
				}, Raw, Limit(1))
				n.process(d)
				c, link := n.process()
				require.NoError(t, d.Task(c, nil).AwaitTry(ctx).Err()) // which opens the session
				other, _ := n.process()
				blocker := d.Task(other, nil).Detach(ctx)
				time.Sleep(time.Second / 2)
				time.AfterFunc(time.Second/4, func() { link.frozen.Store(true) })
				time.AfterFunc(time.Second/4+silence, func() { link.frozen.Store(false) })
				assert.NoError(t, d.Task(c, make([]byte, size)).AwaitTry(ctx).Err())
				assert.EqualValues(t, 1, runs.Load())
				assert.NoError(t, blocker.AwaitTry(ctx).Err())
			})
		}
	}
}

func TestAWorkerThatDrainsDuringAnOutageLosesNoCallThatItHasClaimed(t *testing.T) {
	for _, outage := range []time.Duration{time.Second, lease * 2 / 5} {
		onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
			nap, _ := napping()
			first, _ := n.process()
			serving, drain := context.WithCancel(ctx)
			n.serves.Go(func() { assert.NoError(t, first.Serve(serving, nap)) })
			c, link := n.process()
			link.latency.Store(int64(10 * time.Millisecond))
			require.NoError(t, nap.Task(c, 0).AwaitTry(ctx).Err())
			time.Sleep(100 * time.Millisecond)

			const whileTheCallIsSent = 25 * time.Millisecond
			time.AfterFunc(whileTheCallIsSent, func() { link.cut.Store(true); drain(); n.process(nap) })
			time.AfterFunc(whileTheCallIsSent+outage, func() { link.cut.Store(false) })
			assert.NoError(t, nap.Task(c, 0).AwaitTry(ctx).Err())
		})
	}
}

func TestACallWhoseArgumentWasStillOnItsWayGoesToAnotherWorker(t *testing.T) {
	onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
		d := Define("size", func(_ context.Context, b []byte) ([]byte, error) { return b[len(b)-1:], nil }, Raw)
		_, first := n.process(d)
		first.rate.Store(1 << 20)
		time.AfterFunc(100*time.Millisecond, func() { first.cut.Store(true); n.process(d) })
		c, _ := n.process()
		got, err := d.Task(c, append(make([]byte, 1<<20-1), 7)).Await(ctx)
		require.NoError(t, err)
		assert.Equal(t, []byte{7}, got)
	})
}

func TestCallsThatCannotBeQueuedAllFailInThirtySeconds(t *testing.T) {
	for _, isKnown := range []bool{false, true} {
		onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
			echo := func(_ context.Context, b []byte) ([]byte, error) { return b, nil }
			names := []*Definition[[]byte, []byte]{Define("one", echo, Raw), Define("two", echo, Raw)}
			n.process(names[0], names[1])
			c, link := n.process()
			if isKnown {
				require.NoError(t, errors.Join(names[0].Task(c, nil).AwaitTry(ctx).Err(), names[1].Task(c, nil).AwaitTry(ctx).Err()))
			}
			time.Sleep(time.Second)
			link.cut.Store(true)
			start, argument := time.Now(), make([]byte, 100_000) // so that most wait for memory
			var next atomic.Int32
			atOnce(3000, func() {
				_, err := names[next.Add(1)%2].Task(c, argument).Await(ctx)
				assert.ErrorIs(t, err, task.ErrNotStarted)
				assert.ErrorContains(t, err, "could not be queued: no answer")
				assert.InDelta(t, longestOutage+requestTime/2, time.Since(start), float64(requestTime))
			})
		})
	}
}

func TestACallThatWasQueuedWaitsThroughAnyOutage(t *testing.T) {
	onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
		nap, _ := napping()
		n.declare(nap)
		c, link := n.process()
		time.AfterFunc(time.Second, func() { link.cut.Store(true); n.process(nap) })
		time.AfterFunc(5*time.Minute, func() { link.cut.Store(false) })
		assert.NoError(t, nap.Task(c, 0).AwaitTry(ctx).Err())
	})
}

func TestTheBodiesOfALostCallerAreCancelledWithinALease(t *testing.T) {
	onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
		nap, ended := napping(Limit(2))
		n.process(nap)
		victim, link := n.process()
		defer inBackground(ctx, 1000, func(ctx context.Context) { nap.Task(victim, time.Hour).AwaitTry(ctx) })()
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

func TestACallOutlivesAnOutageOfJustUnderHalfALease(t *testing.T) {
	for start := time.Second; start < 4*time.Second; start += 130 * time.Millisecond {
		onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
			n.lease = defaultLease
			const reconnect = 500 * time.Millisecond
			nap, _ := napping()
			n.process(nap)
			c, link := n.process()
			time.AfterFunc(start, func() { link.cut.Store(true) })
			time.AfterFunc(start+n.lease/2+reconnect, func() { link.cut.Store(false) })
			assert.NoError(t, nap.Task(c, time.Minute).AwaitTry(ctx).Err())
		})
	}
}

func TestPeersThatDieInABurstDoNotHoldUpLargeValues(t *testing.T) {
	for _, workersDie := range []bool{false, true} {
		onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
			n.lease = defaultLease
			d := Define("big", func(context.Context, []byte) ([]byte, error) { return nil, nil }, Raw, Idempotent())
			c, _ := n.process()
			var doomed []*wire
			argument := make([]byte, 900_000)
			for range 4 {
				caller, link := n.process()
				if workersDie {
					caller = c
					_, link = n.process(d)
				} else if len(doomed) == 0 {
					n.process(d)
				}
				link.rate.Store(5_000_000)
				doomed = append(doomed, link)
				defer inBackground(ctx, 15, func(ctx context.Context) { d.Task(caller, argument).Timeout(1500 * time.Millisecond).AwaitTry(ctx) })()
			}
			time.Sleep(time.Second)
			for _, link := range doomed {
				link.cut.Store(true)
			}
			time.Sleep(time.Second)
			n.process(d)
			assert.NoError(t, d.Task(c, argument).Timeout(time.Second).Retry(task.RetryPolicy{MaxAttempts: 2}).AwaitTry(ctx).Err())
		})
	}
}

func TestAnIdempotentCallWaitsForAWorkerThatIsOnlyFarAway(t *testing.T) {
	onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
		d := Define("stubborn", func(context.Context, int) (int, error) { time.Sleep(time.Minute); return 7, nil }, Idempotent())
		_, worker := n.process(d)
		worker.latency.Store(int64(200 * time.Millisecond))
		c, _ := n.process()
		assert.NoError(t, d.Task(c, 0).Timeout(5*time.Second).AwaitTry(ctx).Err())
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
	for seed := range uint64(21) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			onNetwork(t, func(t *testing.T, ctx context.Context, n *network) {
				const calls = 150
				var began, running [calls]atomic.Int32
				type job struct {
					ID      int
					Ballast []byte
				}
				ballast := func(i int) []byte {
					return bytes.Repeat([]byte(fmt.Sprint(i%10)), []int{150_000, 5000, 10, 0}[min(i%20, 3)]/(1+i%3))
				}
				d := Define("work", func(ctx context.Context, j job) (job, error) {
					i := j.ID
					began[i].Add(1)
					running[i].Add(1)
					defer running[i].Add(-1)
					return job{-i, j.Ballast}, task.Sleep(ctx, time.Duration(i%9)*time.Second)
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
					trouble := []*atomic.Bool{&link.cut, &link.frozen}[random.IntN(2)]
					time.AfterFunc(from, func() { trouble.Store(true) })
					time.AfterFunc(from+time.Duration(random.IntN(12_000))*time.Millisecond, func() { trouble.Store(false) })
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
						v, err := d.Task(c, job{i, ballast(i)}).Await(calling)
						assert.Zero(t, running[i].Load(), "a body has outlived its caller")
						before := began[i].Load()
						time.Sleep(3 * lease)
						assert.Equal(t, before, began[i].Load(), "a body has begun after its caller returned")
						switch {
						case err == nil:
							assert.Equal(t, job{-i, ballast(i)}, v)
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
				c.caller.endpoint.Lock()
				defer c.caller.endpoint.Unlock()
				assert.Empty(t, c.caller.workers)
				assert.Zero(t, c.caller.queues["work"].checkAt)
				assert.True(t, c.caller.queues["work"].memory.TryAcquire(queueMemory))
			})
		})
	}
}
