package meaning

import (
	"context"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasktest"
)

// These are correct programs, which only an unfair or a blind scheduler would fail.

func TestPollingUnderALockEnds(t *testing.T) {
	for offset := range 2 { // so that the poller's share ends with the lock held, and without
		everyWay(t, "true", func() any {
			var mu sync.Mutex
			var wg sync.WaitGroup
			defer wg.Wait()
			done, seen := false, false
			wg.Go(func() { locked(&mu, func() { done = true }) })
			for range offset {
				new(atomic.Int32).Add(1)
			}
			for !seen {
				locked(&mu, func() { seen = done })
			}
			return seen
		})
	}
}

func TestTwoThatTakeTurnsDoNotStarveAThird(t *testing.T) {
	everyWay(t, "true", func() any {
		var stop atomic.Bool
		var wg sync.WaitGroup
		ch := make(chan int)
		wg.Go(func() {
			for stopped := false; !stopped; stopped = stop.Load() {
				ch <- 1
			}
			close(ch)
		})
		wg.Go(func() {
			for range ch {
			}
		})
		stop.Store(true)
		wg.Wait()
		return true
	})
}

func TestALogWhoseWriterIsAlsoLockedDirectly(t *testing.T) {
	everyWay(t, "<nil>", func() any {
		var wg sync.WaitGroup
		w := new(lockedWriter)
		logger := slog.New(slog.NewTextHandler(w, nil))
		wg.Go(func() { logger.Info("") })
		wg.Go(func() { logger.Info("") })
		locked(w, func() {})
		wg.Wait()
		return nil
	})
}

var shared sync.Mutex

func TestALockThatParallelTestsShare(t *testing.T) {
	for _, name := range []string{"one", "another"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			everyWay(t, "300", func() any {
				var n atomic.Int32
				locked(&shared, func() {
					for range 300 {
						n.Add(1)
					}
				})
				return n.Load()
			})
		})
	}
}

func TestALockThatSeveralGoroutinesOfParallelTestsWaitFor(t *testing.T) {
	for range 4 {
		t.Run("row", func(t *testing.T) {
			t.Parallel()
			tasktest.Explore(t, func(*testing.T, context.Context) {
				var wg sync.WaitGroup
				for range 3 {
					wg.Go(func() { locked(&shared, func() {}) })
				}
				wg.Wait()
			})
		})
	}
}

type (
	hen struct {
		*egg
		sync.Mutex
	}
	egg struct{ *hen }
)

func TestACondBehindAnInterfaceAndTypesThatEmbedEachOther(t *testing.T) {
	everyWay(t, "true", func() any {
		cond, open := sync.NewCond(new(hen)), false
		var wg sync.WaitGroup
		defer wg.Wait()
		var news interface{ Broadcast() } = cond
		wg.Go(func() { locked(cond.L, func() { open = true }); news.Broadcast() })
		locked(cond.L, func() {
			for !open {
				cond.Wait()
			}
		})
		return open
	})
}

func TestATimerThatIsSetToNeverDoesNotFire(t *testing.T) {
	tasktest.TimeOutEverywhere(t, func(t *testing.T, ctx context.Context) {
		never := time.NewTimer(math.MaxInt64)
		_, _ = task.NewVoid("nap", func(ctx context.Context) error { return task.Sleep(ctx, time.Second) }).Timeout(time.Minute).Await(ctx)
		select {
		case <-never.C:
			t.Error("it fired")
		case <-time.After(time.Second):
		}
	})
}
