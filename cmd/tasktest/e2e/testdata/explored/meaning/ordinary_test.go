package meaning

import (
	"context"
	"io"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cotask/cotask/task/tasktest"
)

// These need the command.

func TestSubtestsAndSynctestWorkInsideExplore(t *testing.T) {
	tasktest.Explore(t, func(t *testing.T, _ context.Context) {
		var n atomic.Int32
		t.Cleanup(func() {
			if n.Load() != 2 {
				t.Error("the cleanup has run before the subtests")
			}
		})
		t.Run("waits", func(t *testing.T) {
			t.Parallel()
			var ran atomic.Bool
			go ran.Store(true)
			synctest.Wait()
			if ran.Load() {
				n.Add(1)
			}
		})
		t.Run("nests", func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(*testing.T) { time.Sleep(time.Hour); n.Add(1) })
		})
	}, tasktest.Runs(200))
}

func TestRandomNumbersMapsAndContextsRepeatInsideExplore(t *testing.T) {
	tasktest.Explore(t, func(*testing.T, context.Context) {
		var wg sync.WaitGroup
		ctx, cancel := context.WithCancel(context.Background())
		for n := range map[int]bool{1: true, 2: true, 3: true} {
			wg.Add(1)
			context.AfterFunc(ctx, func() {
				defer wg.Done()
				for range n + rand.IntN(3) {
					new(atomic.Int32).Add(1)
				}
			})
		}
		cancel()
		wg.Wait()
	}, tasktest.Runs(200), tasktest.MustRepeat())
}

func TestAPipeWorksInsideExplore(t *testing.T) {
	everyWay(t, "2", func() any {
		r, w := io.Pipe()
		var wg sync.WaitGroup
		defer wg.Wait()
		wg.Go(func() { _, _ = w.Write([]byte("a")) })
		wg.Go(func() { _, _ = w.Write([]byte("b")) })
		n, _ := io.ReadFull(r, make([]byte, 2))
		return n
	})
}

func TestLongWorkIsNoLivelockInsideExplore(t *testing.T) {
	tasktest.Explore(t, func(*testing.T, context.Context) {
		var wg sync.WaitGroup
		var n atomic.Int32
		for range 2 {
			wg.Go(func() {
				for range 500_000 {
					n.Add(1)
				}
			})
		}
		wg.Wait()
	}, tasktest.Runs(3))
}

// BenchmarkSteps in the e2e module times this, and TestThreeGoroutines.
func TestManySteps(t *testing.T) {
	tasktest.Explore(t, func(*testing.T, context.Context) {
		var mu sync.Mutex
		var n atomic.Int32
		var wg sync.WaitGroup
		ch := make(chan int, 4)
		for range 3 {
			wg.Go(func() {
				for i := range 100 {
					locked(&mu, func() { n.Add(1) })
					ch <- i
				}
			})
		}
		for range 300 {
			<-ch
		}
		wg.Wait()
	}, tasktest.Runs(20))
}
