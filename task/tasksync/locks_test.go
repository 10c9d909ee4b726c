package tasksync_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task/tasksync"
	"github.com/cotask/cotask/trycontainer"
)

// inOrder starts each function on a goroutine, and lets it block before the next.
func inOrder(fns ...func()) *sync.WaitGroup {
	var all sync.WaitGroup
	for _, fn := range fns {
		all.Go(fn)
		synctest.Wait()
	}
	return &all
}

func TestALockIsHandedOnInOrderAndNobodyBarges(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var m tasksync.RWMutex
		var events testkit.Journal
		start := time.Now()
		hold := func(name string, lock func(context.Context) error, unlock func()) func() {
			return func() {
				assert.NoError(t, lock(ctx))
				events.Add(fmt.Sprint(name, "@", time.Since(start)))
				time.Sleep(time.Second)
				unlock()
			}
		}
		reader, writer := hold("r", m.RLock, m.RUnlock), hold("W", m.Lock, m.Unlock)
		all := inOrder(reader, reader, writer, reader, reader, writer, writer, reader)
		assert.False(t, m.TryRLock(), "a writer is waiting")
		all.Wait()
		assert.Equal(t, "r@0s r@0s W@1s r@2s r@2s W@3s W@4s r@5s", events.String())
	})
}

func TestACancelledWaiterLetsThoseBehindItThrough(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		s := tasksync.NewSemaphore(2)
		require.True(t, s.TryAcquire(1))
		short, stop := context.WithTimeout(ctx, time.Second)
		defer stop()
		start := time.Now()
		inOrder(
			func() { assert.Error(t, s.Acquire(short, 2)) },
			func() { assert.NoError(t, s.Acquire(ctx, 1)); assert.Equal(t, time.Second, time.Since(start)) },
		).Wait()
	})
}

func TestTheLargestSemaphoreDoesNotOverflow(t *testing.T) {
	s := tasksync.NewSemaphore(math.MaxInt64)
	require.True(t, s.TryAcquire(math.MaxInt64))
	assert.False(t, s.TryAcquire(1))
	assert.False(t, s.TryAcquire(math.MaxInt64))
	s.Release(math.MaxInt64)
	assert.True(t, s.TryAcquire(1))
}

func TestEventsLatchesAndWaitGroups(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		var e tasksync.Event
		var wg tasksync.WaitGroup
		require.NoError(t, errors.Join(wg.Wait(ctx), new(tasksync.Latch).Wait(ctx)))
		for range 2 {
			wg.Add(1)
			wait := func() { assert.NoError(t, errors.Join(wg.Wait(ctx), e.Wait(ctx))) }
			waiters := inOrder(wait, wait, wg.Done)
			e.Set()
			e.Reset() // too late for those who were waiting
			waiters.Wait()
			assert.False(t, e.IsSet())
		}
		l := tasksync.NewLatch(1)
		l.CountDown()
		l.CountDown()
		assert.True(t, l.IsOpen())
	})
}

func TestACancelledCondWaitUsesNoSignalAndStillRelocks(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		c, start := tasksync.NewCond(new(tasksync.Mutex)), time.Now()
		var events testkit.Journal
		wait := func(ctx context.Context) func() {
			return func() {
				assert.NoError(t, c.L.Lock(ctx))
				defer c.L.Unlock()
				events.Add(fmt.Sprint(c.Wait(ctx) == nil, "@", time.Since(start)))
			}
		}
		short, stop := context.WithTimeout(ctx, time.Second)
		defer stop()
		waiters := inOrder(wait(short), wait(ctx), wait(ctx), wait(ctx))
		require.True(t, c.L.TryLock())
		time.Sleep(2 * time.Second)
		c.Signal()
		c.L.Unlock()
		time.Sleep(time.Second)
		c.Broadcast()
		waiters.Wait()
		assert.Equal(t, "false@2s true@2s true@3s true@3s", events.String())
	})
}

func TestAClosedQueueStillDeliversItsItems(t *testing.T) {
	for closeWith, want := range map[error]error{nil: tasksync.ErrClosed, errBoom: errBoom} {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			q, empty := tasksync.NewQueue[int](2), new(tasksync.Queue[int])
			require.NoError(t, errors.Join(q.Put(ctx, 1), q.TryPut(2)))
			assert.Same(t, tasksync.ErrFull, q.TryPut(3))
			waiters := inOrder(
				func() { assert.Same(t, tasksync.ErrClosed, q.Put(ctx, 3)) },
				func() { _, err := empty.Get(ctx); assert.Same(t, want, err) })
			assert.True(t, q.Close(closeWith) && empty.Close(closeWith))
			assert.False(t, q.Close(errCause))
			waiters.Wait()
			for _, result := range []trycontainer.Try[int]{trycontainer.Of(1, nil), trycontainer.Of(2, nil), trycontainer.Of(0, want), trycontainer.Of(0, want)} {
				assert.Equal(t, result, trycontainer.Of(q.Get(ctx)))
			}
		})
	}
}

func TestAQueueOfNoCapacityIsARendezvous(t *testing.T) {
	testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
		q := tasksync.NewQueue[int](0)
		assert.Same(t, tasksync.ErrFull, q.TryPut(0))
		putters := inOrder(func() { assert.NoError(t, q.Put(ctx, 1)) }, func() { assert.NoError(t, q.Put(ctx, 2)) })
		assert.Zero(t, q.Len())
		for _, want := range []trycontainer.Try[int]{trycontainer.Of(1, nil), trycontainer.Of(2, nil), trycontainer.Of(0, tasksync.ErrEmpty)} {
			assert.Equal(t, want, trycontainer.Of(q.TryGet()))
		}
		putters.Wait()
	})
}
