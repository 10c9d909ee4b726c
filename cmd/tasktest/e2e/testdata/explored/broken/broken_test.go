// Package broken has tests that must fail under the command.
package broken

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cases/other"
	"golang.org/x/sync/errgroup"
	"github.com/cotask/cotask/task/tasktest"
)

var global sync.RWMutex

func TestReaderBehindWriter(t *testing.T) {
	tasktest.Explore(t, func(*testing.T, context.Context) {
		go func() { global.Lock(); global.Unlock() }()
		global.RLock()
		global.RLock()
		global.RUnlock()
		global.RUnlock()
	})
}

func TestUnlockOfUnlocked(t *testing.T) {
	tasktest.Explore(t, func(*testing.T, context.Context) { go new(sync.Mutex).Unlock() })
}

func TestTickerLeft(t *testing.T) {
	tasktest.Explore(t, func(*testing.T, context.Context) {
		go func() {
			for range time.Tick(time.Second) {
			}
		}()
	})
}

func TestTickOvertakes(t *testing.T) {
	tasktest.TimeOutEverywhere(t, func(t *testing.T, _ context.Context) {
		ticker := time.NewTicker(time.Second)
		defer ticker.Stop()
		select {
		case <-ticker.C:
			t.Error("it ticked")
		default:
		}
	})
}

func TestInADependency(t *testing.T) {
	tasktest.Explore(t, func(*testing.T, context.Context) {
		var g errgroup.Group
		g.SetLimit(1)
		g.Go(func() error { g.Go(func() error { return nil }); return nil })
		_ = g.Wait()
	})
}

func TestDataRace(t *testing.T) {
	tasktest.Explore(t, func(*testing.T, context.Context) {
		var wg sync.WaitGroup
		count := 0
		for range 2 {
			wg.Go(func() { count++; time.Sleep(0) })
		}
		wg.Wait()
	}, tasktest.Runs(1))
}

type embeds struct{ sync.Mutex }

func TestRaceUnderTwoLocks(t *testing.T) {
	tasktest.Explore(t, func(*testing.T, context.Context) {
		var wg sync.WaitGroup
		count := 0
		for i, l := range []sync.Locker{new(embeds), new(embeds)} {
			wg.Go(func() { time.Sleep(time.Duration(i)); l.Lock(); count++; l.Unlock() })
		}
		wg.Wait()
	})
}

func TestLostUpdate(t *testing.T) {
	tasktest.Explore(t, func(t *testing.T, _ context.Context) {
		var wg sync.WaitGroup
		var n atomic.Int32
		wg.Go(func() { other.Increment(&n) })
		other.Increment(&n)
		if wg.Wait(); n.Load() != 2 {
			t.Error("an update was lost")
		}
	})
}

func TestSleepIsOvertaken(t *testing.T) {
	tasktest.TimeOutEverywhere(t, func(t *testing.T, _ context.Context) {
		var ready atomic.Bool
		var wg sync.WaitGroup
		defer wg.Wait()
		wg.Go(func() { ready.Store(true) })
		time.Sleep(time.Second)
		if !ready.Load() {
			t.Error("a sleep is no wait")
		}
	})
}
