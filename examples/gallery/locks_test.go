package gallery

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
)

// Bugs with package sync, in plain Go. They need the tasktest command, and none is a data race.

// together runs each function on a goroutine of its own, and waits for them.
func together(fns ...func()) {
	var wg sync.WaitGroup
	for _, fn := range fns {
		wg.Go(fn)
	}
	wg.Wait()
}

// A method that locks calls another that does, on a path that only a second caller takes.
func doubleLock(_ *testing.T, _ context.Context, fixed bool) {
	var cache struct {
		sync.Mutex
		version int
	}
	version := func() int { cache.Lock(); defer cache.Unlock(); return cache.version }
	update := func() {
		seen := version()
		cache.Lock()
		defer cache.Unlock()
		if cache.version != seen && !fixed {
			seen = version()
		}
		cache.version = max(seen, cache.version) + 1
	}
	together(update, update)
}

// Two transfers take the same locks in opposite orders.
func plainLockOrder(_ *testing.T, _ context.Context, fixed bool) {
	var accounts [2]sync.Mutex
	transfer := func(from, to int) {
		if fixed {
			from, to = min(from, to), max(from, to)
		}
		accounts[from].Lock()
		defer accounts[from].Unlock()
		accounts[to].Lock()
		defer accounts[to].Unlock()
	}
	together(func() { transfer(0, 1) }, func() { transfer(1, 0) })
}

// A writer arrives between a reader's two read locks, and holds up the second.
func readLockTwice(_ *testing.T, _ context.Context, fixed bool) {
	var mu sync.RWMutex
	together(func() {
		mu.RLock()
		defer mu.RUnlock()
		if !fixed {
			mu.RLock()
			defer mu.RUnlock()
		}
	}, func() { mu.Lock(); defer mu.Unlock() })
}

// The path that only a latecomer takes returns with the lock held.
func missingUnlock(_ *testing.T, _ context.Context, fixed bool) {
	var mu sync.Mutex
	closed := false
	write := func() {
		mu.Lock()
		if closed && !fixed {
			return
		}
		mu.Unlock()
	}
	together(func() { write(); write() }, func() { mu.Lock(); defer mu.Unlock(); closed = true })
}

// The sender holds the lock that the receiver needs before it receives.
func lockHeldAcrossSend(_ *testing.T, _ context.Context, fixed bool) {
	var mu sync.Mutex
	events := make(chan string, map[bool]int{true: 1}[fixed])
	together(func() {
		mu.Lock()
		mu.Unlock() //nolint:staticcheck // it stands for reading the configuration
		<-events
	}, func() {
		mu.Lock()
		defer mu.Unlock()
		events <- "changed"
	})
}

// The signal comes between the waiter's check and its Wait, since the signaller takes no lock.
func missedSignal(_ *testing.T, _ context.Context, fixed bool) {
	cond := sync.NewCond(new(sync.Mutex))
	var ready atomic.Bool
	together(func() {
		cond.L.Lock()
		defer cond.L.Unlock()
		for !ready.Load() {
			cond.Wait()
		}
	}, func() {
		if fixed {
			cond.L.Lock()
			defer cond.L.Unlock()
		}
		ready.Store(true)
		cond.Signal()
	})
}

// Signal wakes one of two waiters.
func signalForBroadcast(_ *testing.T, _ context.Context, fixed bool) {
	cond, open := sync.NewCond(new(sync.Mutex)), false
	wait := func() {
		cond.L.Lock()
		defer cond.L.Unlock()
		for !open {
			cond.Wait()
		}
	}
	together(func() {
		cond.L.Lock()
		defer cond.L.Unlock()
		open = true
		if fixed {
			cond.Broadcast()
		} else {
			cond.Signal()
		}
	}, wait, wait)
}

// The goroutine counts itself in, which may be after Wait.
func addInTheGoroutine(t *testing.T, _ context.Context, fixed bool) {
	var wg sync.WaitGroup
	var worked atomic.Bool
	if fixed {
		wg.Add(1)
	}
	go func() {
		if !fixed {
			wg.Add(1)
		}
		defer wg.Done()
		worked.Store(true)
	}()
	wg.Wait()
	assert.True(t, worked.Load())
}

// Close waits for a worker, with the lock that the worker needs in order to finish.
func waitWithTheLock(_ *testing.T, _ context.Context, fixed bool) {
	var mu sync.Mutex
	var workers sync.WaitGroup
	workers.Go(func() { mu.Lock(); defer mu.Unlock() })
	together(func() {
		mu.Lock()
		if fixed {
			mu.Unlock()
		} else {
			defer mu.Unlock()
		}
		workers.Wait()
	})
}

// One caller is in a Once and wants a lock. The other has the lock, and wants the Once.
func onceAndLock(_ *testing.T, _ context.Context, fixed bool) {
	var mu sync.Mutex
	var once sync.Once
	var byHolder atomic.Bool
	setUp := func() {
		once.Do(func() {
			if !fixed && !byHolder.Load() {
				mu.Lock()
				defer mu.Unlock()
			}
		})
	}
	together(setUp, func() {
		mu.Lock()
		defer mu.Unlock()
		byHolder.Store(true)
		setUp()
	})
}

// Each access is atomic, and the pair is not.
func loadThenStore(t *testing.T, _ context.Context, fixed bool) {
	var count atomic.Int64
	increment := func() {
		if fixed {
			count.Add(1)
		} else {
			count.Store(count.Load() + 1)
		}
	}
	together(increment, increment)
	assert.EqualValues(t, 2, count.Load())
}

// Both callers miss, and each makes a connection of its own.
func mapCheckThenStore(t *testing.T, _ context.Context, fixed bool) {
	var conns sync.Map
	var got [2]any
	connect := func(i int) {
		var ok bool
		got[i], ok = conns.Load("host")
		if ok {
			return
		}
		got[i] = errors.New("a connection")
		if fixed {
			got[i], _ = conns.LoadOrStore("host", got[i])
		} else {
			conns.Store("host", got[i])
		}
	}
	together(func() { connect(0) }, func() { connect(1) })
	assert.Same(t, got[0], got[1])
}
