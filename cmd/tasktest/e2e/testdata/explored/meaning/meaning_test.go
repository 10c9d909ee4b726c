// Package meaning has tests that pass with and without the command, inside Explore and outside it.
package meaning

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	clock "time"

	"cases/other"

	"github.com/cotask/cotask/task/tasktest"
)

func everyWay(t *testing.T, want string, fn func() any) {
	t.Helper()
	check := func(t *testing.T) {
		if got := fmt.Sprint(fn()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	synctest.Test(t, check)
	tasktest.Explore(t, func(t *testing.T, _ context.Context) { check(t) }, tasktest.Runs(60))
}

func filled[E any](values ...E) chan E {
	ch := make(chan E, len(values)+1)
	for _, v := range values {
		ch <- v
	}
	close(ch)
	return ch
}

type embeds struct{ sync.Mutex }

type deeper struct {
	*embeds
	sync.WaitGroup
}

// logged has a Lock of its own, which must be called.
type logged struct {
	sync.Mutex
	calls *atomic.Int32
}

func (l *logged) Lock() { l.calls.Add(1); l.Mutex.Lock() }

func locked[L sync.Locker](l L, fn func()) { l.Lock(); defer l.Unlock(); fn() }

// Each lock is held across a point, so a run that could not see it would never end.
func TestEveryWayToALockExcludes(t *testing.T) {
	everyWay(t, "[2 2 2 2 2 2 2 2 2 2 2]", func() any {
		var calls atomic.Int32
		d, table, rw := deeper{embeds: new(embeds)}, new(other.Table), new(sync.RWMutex)
		lock, unlock := d.Lock, d.Unlock
		via := func(l sync.Locker) func(func()) { return func(fn func()) { l.Lock(); fn(); l.Unlock() } }
		var counts []any
		for _, with := range []func(func()){
			func(fn func()) { d.Lock(); fn(); d.Unlock() },
			func(fn func()) { lock(); fn(); unlock() },
			func(fn func()) { table.Lock(); fn(); table.Unlock(); table.RLock(); table.RUnlock() },
			func(fn func()) { locked(rw, fn); locked(rw.RLocker(), runtime.Gosched) },
			func(fn func()) {
				for !d.TryLock() {
					runtime.Gosched()
				}
				fn()
				go d.Unlock()
			},
			via(&d), via(table), via(struct{ *embeds }{new(embeds)}), via(struct{ sync.Locker }{rw}), via(&logged{calls: &calls}),
		} {
			var n atomic.Int32
			for range 2 {
				d.Go(func() { with(func() { n.Store(n.Load() + 1) }) })
			}
			d.Wait()
			counts = append(counts, n.Load())
		}
		return append(counts, calls.Load())
	})
}

func TestOnceCondAndTimers(t *testing.T) {
	everyWay(t, "[1 1 context deadline exceeded 3s]", func() any {
		var once sync.Once
		var runs atomic.Int32
		var wg sync.WaitGroup
		start, cond, open := clock.Now(), sync.NewCond(new(sync.Mutex)), false
		value := sync.OnceValues(func() (int32, error) { return atomic.AddInt32(new(int32), 1), nil })
		for range 2 {
			wg.Go(func() {
				once.Do(func() { defer runs.Add(1) })
				_, _ = value()
				cond.L.Lock()
				defer cond.L.Unlock()
				for !open {
					cond.Wait()
				}
			})
		}
		ctx, stop := context.WithTimeout(context.Background(), clock.Second)
		defer stop()
		context.AfterFunc(ctx, func() { clock.AfterFunc(clock.Second, func() { locked(cond.L, func() { open = true }); cond.Broadcast() }) })
		wg.Wait()
		clock.Sleep(clock.Second)
		v, _ := value()
		return []any{runs.Load(), v, ctx.Err(), clock.Since(start)}
	})
}

type lockedWriter struct{ sync.Mutex }

func (w *lockedWriter) Write(p []byte) (int, error) { w.Lock(); defer w.Unlock(); return len(p), nil }

func TestAPointUnderTheLockOfPackageLogDoesNotHang(t *testing.T) {
	everyWay(t, "<nil>", func() any {
		var wg sync.WaitGroup
		logger := log.New(new(lockedWriter), "", 0)
		wg.Go(func() { logger.Print() })
		wg.Go(func() { logger.Print() })
		wg.Wait()
		return nil
	})
}

func TestPanicsAndLinesAreTheUsersOwn(t *testing.T) {
	everyWay(t, "[send on closed channel true]", func() (got any) {
		defer func() {
			_, file, line, _ := runtime.Caller(0)
			source, _ := os.ReadFile(file)
			got = []any{errors.Unwrap(fmt.Errorf("%w", recover().(error))), strings.Contains(strings.Split(string(source), "\n")[line-1], "runtime.Caller")}
		}()
		select {
		case filled[int]() <- 1:
		}
		return nil
	})
}

func TestThePatchesAllocateNothingOutsideARun(t *testing.T) {
	ch, mu, n := make(chan int, 1), new(sync.Mutex), new(atomic.Int64)
	var l sync.Locker = mu
	if allocs := testing.AllocsPerRun(100, func() {
		mu.Lock()
		ch <- 1000 + len(ch)
		n.Add(int64(<-ch))
		l.Unlock()
		select {
		case ch <- cap(ch) + 1000:
		case <-ch:
		}
		<-ch
	}); allocs != 0 {
		t.Error(allocs)
	}
}

func TestThreeGoroutines(t *testing.T) {
	tasktest.Explore(t, func(t *testing.T, _ context.Context) {
		var mu sync.Mutex
		done, count := make(chan struct{}), 0
		for range 3 {
			go func() {
				mu.Lock()
				count++
				mu.Unlock()
				done <- struct{}{}
			}()
		}
		for range 3 {
			<-done
		}
		if count != 3 {
			t.Error(count)
		}
	})
}

func TestAPooledTimerGoesFromARunToAPlainTestAndBack(t *testing.T) {
	var timer *clock.Timer
	for range 2 {
		tasktest.Explore(t, func(t *testing.T, _ context.Context) {
			if timer == nil {
				timer = clock.NewTimer(clock.Hour)
			}
			began := clock.Now()
			timer.Reset(clock.Second)
			<-timer.C
			if took := clock.Since(began); took != clock.Second {
				t.Error(took)
			}
			timer.Reset(clock.Hour)
		}, tasktest.Runs(3))
		timer.Reset(clock.Nanosecond)
		<-timer.C
	}
}
