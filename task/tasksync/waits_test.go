package tasksync_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/safepoint"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
)

var (
	errBoom  = errors.New("boom")
	errCause = errors.New("the cause")
)

// A blocked is one of the package's waits, set up so that it has to wait.
type blocked struct {
	wait    func(context.Context) error
	unblock func()
	intact  func() bool // whether, once unblocked, all is as if nobody had waited
}

func everyWait() map[string]func() blocked {
	return map[string]func() blocked{
		"Mutex.Lock": func() blocked {
			m := new(tasksync.Mutex)
			m.TryLock()
			return blocked{m.Lock, m.Unlock, m.TryLock}
		},
		"RWMutex.Lock": func() blocked {
			m := new(tasksync.RWMutex)
			m.TryRLock()
			return blocked{m.Lock, m.RUnlock, m.TryLock}
		},
		"RWMutex.RLock": func() blocked {
			m := new(tasksync.RWMutex)
			m.TryLock()
			return blocked{m.RLock, m.Unlock, m.TryLock}
		},
		"Semaphore.Acquire": func() blocked {
			s := tasksync.NewSemaphore(3)
			s.TryAcquire(2)
			return blocked{func(ctx context.Context) error { return s.Acquire(ctx, 2) }, func() { s.Release(2) }, func() bool { return s.TryAcquire(3) }}
		},
		"Event.Wait": func() blocked {
			e := new(tasksync.Event)
			return blocked{e.Wait, e.Set, e.IsSet}
		},
		"Latch.Wait": func() blocked {
			l := tasksync.NewLatch(2)
			l.CountDown()
			return blocked{l.Wait, l.CountDown, l.IsOpen}
		},
		"WaitGroup.Wait": func() blocked {
			wg := new(tasksync.WaitGroup)
			wg.Add(1)
			return blocked{wg.Wait, wg.Done, func() bool { return wg.Wait(context.Background()) == nil }}
		},
		"Cond.Wait": func() blocked {
			c, ready := tasksync.NewCond(new(tasksync.Mutex)), false
			return blocked{func(ctx context.Context) (err error) {
				if err := c.L.Lock(ctx); err != nil {
					return err
				}
				defer c.L.Unlock()
				for !ready && err == nil {
					err = c.Wait(ctx)
				}
				return err
			}, func() {
				_ = c.L.Lock(context.Background())
				ready = true
				c.L.Unlock()
				c.Signal()
			}, c.L.TryLock}
		},
		"Queue.Put": func() blocked {
			q := tasksync.NewQueue[int](1)
			_ = q.TryPut(1)
			return blocked{func(ctx context.Context) error { return q.Put(ctx, 2) }, func() { _, _ = q.TryGet() }, func() bool { return q.Len() == 0 }}
		},
		"Queue.Get": func() blocked {
			q := new(tasksync.Queue[int])
			return blocked{func(ctx context.Context) error { _, err := q.Get(ctx); return err }, func() { _ = q.TryPut(1) }, func() bool { return q.Len() == 1 }}
		},
		"Lazy.Get": func() blocked {
			l, p := new(tasksync.Lazy[int]), promise.New[int]()
			get := func(ctx context.Context) error { _, err := l.Get(ctx, "t", p.Await); return err }
			return blocked{get, func() { p.Resolve(1) }, func() bool { return get(context.Background()) == nil }}
		},
	}
}

func forEveryWait(t *testing.T, test func(t *testing.T, ctx context.Context, setUp func() blocked)) {
	for name, setUp := range everyWait() {
		t.Run(name, func(t *testing.T) {
			testkit.WatchedOrNot(t, func(t *testing.T, ctx context.Context) { test(t, ctx, setUp) })
		})
	}
}

func TestEveryWaitGivesUpTheTurnAndWorksOnFakeTime(t *testing.T) {
	forEveryWait(t, func(t *testing.T, ctx context.Context, setUp func() blocked) {
		b, serial, start := setUp(), executor.NewSerial("serial"), time.Now()
		require.NoError(t, task.Join(ctx,
			task.NewVoid("waiter", b.wait).On(serial),
			task.NewVoid("holder", func(ctx context.Context) error { defer b.unblock(); return task.Sleep(ctx, time.Hour) }).On(serial)))
		assert.Equal(t, time.Hour, time.Since(start))
	})
}

func TestACancelledWaitHasNoEffectEvenIfItNeedNotWait(t *testing.T) {
	forEveryWait(t, func(t *testing.T, ctx context.Context, setUp func() blocked) {
		ctx, stop := context.WithTimeoutCause(ctx, time.Second, errCause)
		defer stop()
		b := setUp()
		for range 2 {
			err := b.wait(ctx)
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.ErrorIs(t, err, errCause)
			synctest.Wait() // or a Lazy's run could still succeed, and be kept
			b.unblock()
			b.unblock = func() {}
		}
		assert.True(t, b.intact())
	})
}

func TestAWaitRacingCancellationEitherSucceedsOrHasNoEffect(t *testing.T) {
	forEveryWait(t, func(t *testing.T, ctx context.Context, setUp func() blocked) {
		for range 300 {
			ctx, stop := context.WithCancel(ctx)
			b := setUp()
			var others sync.WaitGroup
			others.Go(stop)
			others.Go(b.unblock)
			err := b.wait(ctx)
			others.Wait()
			require.True(t, err == nil || b.intact())
		}
	})
}

func TestOneValueServesSeveralBubblesInTurn(t *testing.T) {
	var m tasksync.Mutex
	var flight tasksync.Flight[int, int]
	use := func(t *testing.T, ctx context.Context) {
		_, err := task.Map(ctx, "m", task.NoLimit, make([]int, 8), func(ctx context.Context, key int) (int, error) {
			if err := m.Lock(ctx); err != nil {
				return 0, err
			}
			defer m.Unlock()
			return flight.Do(ctx, "t", key, func(ctx context.Context) (int, error) { return 0, safepoint.Yield(ctx) })
		})
		require.NoError(t, err)
	}
	use(t, t.Context())
	testkit.Bubble(t, use)
	testkit.Bubble(t, use)
	use(t, t.Context())
}

func TestMisusePanicsNameTheCallAndChangeNothing(t *testing.T) {
	var read, written tasksync.RWMutex
	read.TryRLock()
	written.TryLock()
	s := tasksync.NewSemaphore(2)
	s.TryAcquire(1)
	for want, call := range map[string]func(){
		"Mutex.Unlock of a mutex that is not locked":                func() { new(tasksync.Mutex).Unlock() },
		"RWMutex.Unlock of a mutex that is not locked":              read.Unlock,
		"RWMutex.RUnlock of a mutex that is not locked for reading": written.RUnlock,
		"Semaphore.Release of 2, which is more than are held":       func() { s.Release(2) },
		"Semaphore.Acquire of -1":                                   func() { _ = s.Acquire(t.Context(), -1) },
		"NewLatch of -1":                                            func() { tasksync.NewLatch(-1) },
		"WaitGroup.Add or Done would make the count negative":       new(tasksync.WaitGroup).Done,
		"Cond.Wait without holding Cond.L":                          func() { _ = tasksync.NewCond(new(tasksync.Mutex)).Wait(t.Context()) },
	} {
		assert.PanicsWithValue(t, "tasksync: "+want, call)
	}
	assert.NotPanics(t, func() { read.RUnlock(); written.Unlock(); s.Release(1) })
	assert.ErrorIs(t, s.Acquire(t.Context(), 3), tasksync.ErrTooMany)
}

// The task has what it waited for, and so can release it.
func TestAWaitSucceedsEvenIfTheExecutorPanicsAsItEnds(t *testing.T) {
	testkit.Logs(t)
	for name, setUp := range everyWait() {
		if name == "Lazy.Get" { // its run is on the same executor, and panics first
			continue
		}
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			b, e, waited := setUp(), new(testkit.Brittle), errBoom
			time.AfterFunc(time.Second, func() { e.Break(); b.unblock() })
			waiter := task.NewVoid("waiter", func(ctx context.Context) error { waited = b.wait(ctx); return nil }).On(e).AwaitTry(ctx)
			synctest.Wait()
			assert.Equal(t, "broken", testkit.PanicValue(waiter), name)
			assert.NoError(t, waited, name)
		})
	}
}

func TestAWaiterThatWasCancelledFirstGetsNothing(t *testing.T) {
	for name, setUp := range everyWait() {
		t.Run(name, func(t *testing.T) {
			testkit.OnEachExecutor(t, func(t *testing.T, ctx context.Context, e executor.Executor) {
				for range 50 {
					b := setUp()
					ctx, stop := context.WithCancelCause(ctx)
					waiter := inOrder(func() {
						assert.ErrorIs(t, task.NewVoid("waiter", b.wait).Timeout(time.Hour).On(e).AwaitTry(ctx).Err(), errCause)
					})
					stop(errCause)
					b.unblock()
					waiter.Wait()
					require.True(t, b.intact())
				}
			})
		})
	}
}
