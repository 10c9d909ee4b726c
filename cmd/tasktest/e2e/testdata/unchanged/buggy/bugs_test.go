// Package buggy has tests with one bug each, which go test seldom shows.
package buggy

import (
	"context"
	crypto "crypto/rand"
	"math/rand/v2"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func together(fns ...func()) {
	var wg sync.WaitGroup
	for _, fn := range fns {
		wg.Go(fn)
	}
	wg.Wait()
}

func loseAnUpdate(t *testing.T) {
	var n int32
	increment := func() { atomic.StoreInt32(&n, atomic.LoadInt32(&n)+1) }
	together(increment, increment)
	assert.EqualValues(t, 2, n, "an update was lost")
}

func TestInASubtest(t *testing.T) {
	t.Run("fine", func(*testing.T) {})
	t.Run("row", func(t *testing.T) { t.Parallel(); loseAnUpdate(t) })
}

func TestInSynctest(t *testing.T) { synctest.Test(t, loseAnUpdate) }

func TestAmongBystanders(t *testing.T) {
	var noise atomic.Int32
	chatter := func() {
		for range 20 {
			noise.Add(1)
		}
	}
	together(chatter, chatter, func() { loseAnUpdate(t) }, chatter)
}

var first, second sync.Mutex

func TestLockOrder(*testing.T) {
	hold := func(a, b *sync.Mutex) { a.Lock(); b.Lock(); b.Unlock(); a.Unlock() }
	together(func() { hold(&first, &second) }, func() { hold(&second, &first) })
}

func TestSendAfterClose(*testing.T) {
	ch := make(chan int, 1)
	together(func() { ch <- 1 }, func() { close(ch) })
}

func TestExit(*testing.T) {
	var ready atomic.Bool
	together(func() { ready.Store(true) }, func() {
		if !ready.Load() {
			os.Exit(3)
		}
	})
}

func TestSelect(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	results := make(chan int, 1)
	results <- 1
	cancel()
	select {
	case <-results:
	case <-ctx.Done():
		t.Error("a result was dropped")
	}
}

func TestTimeoutAndSleepOfOneLength(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	time.Sleep(time.Second)
	assert.Error(t, ctx.Err(), "the sleep has ended first")
}

func TestSpinsForEver(*testing.T) {
	var gone atomic.Bool
	together(func() {
		for gone.Load() {
			runtime.Gosched()
		}
	}, func() { gone.Store(true) })
}

func TestRandomNumber(t *testing.T) {
	together(func() {}, func() { assert.NotEqual(t, 7, rand.IntN(100), "unlucky") })
}

// No schedule says what crypto/rand returns.
func TestChance(t *testing.T) {
	var ready atomic.Bool
	together(func() { ready.Store(true) }, func() { assert.True(t, ready.Load() || crypto.Text()[0] > 'J', "unlucky") })
}

func TestAlwaysFails(t *testing.T) {
	together(func() {}, func() { t.Error("it is simply wrong") })
}

var count int

func TestRaceBehindALock(*testing.T) {
	var mu sync.Mutex
	together(func() { count++; mu.Lock(); mu.Unlock() }, func() { mu.Lock(); mu.Unlock(); count++ })
}

func TestRaceAfterTheTest(*testing.T) {
	n := 0
	for range 2 {
		go func() { n++ }()
	}
}

func TestDoubleUnlockUnderARecover(*testing.T) {
	var mu sync.Mutex
	var locked atomic.Bool
	together(func() { mu.Lock(); locked.Store(true) }, func() {
		defer func() { _ = recover() }()
		if !locked.Load() {
			mu.Unlock()
		}
	})
}

var names sync.Map

func TestWithAUniqueName(t *testing.T) {
	_, taken := names.LoadOrStore(rand.Int64(), true)
	assert.False(t, taken)
	loseAnUpdate(t)
}

type spinLock struct{ atomic.Bool }

func (l *spinLock) Unlock() { l.Store(false) }

func (l *spinLock) Lock() {
	for l.Swap(true) {
		runtime.Gosched()
	}
}

// The plain schedule deadlocks, and leaves a package-level lock held.
func TestMissedSignal(*testing.T) {
	first.Lock()
	defer first.Unlock()
	cond := sync.NewCond(new(spinLock))
	together(cond.Signal, func() { cond.L.Lock(); cond.Wait(); cond.L.Unlock() })
}

func TestMapOrder(t *testing.T) {
	for n := range map[int]bool{1: true, 2: true, 3: true, 4: true} {
		assert.NotEqual(t, 4, n, "the last came first")
		break
	}
}
