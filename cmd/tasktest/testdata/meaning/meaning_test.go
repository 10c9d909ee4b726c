// Package meaning has tests that pass with and without the command, inside Explore and outside it.
package meaning

import (
	"context"
	"errors"
	"fmt"
	"io"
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
	"old"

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

func TestASelectEvaluatesItsOperandsOnceAndInOrder(t *testing.T) {
	everyWay(t, "[a b inner value c index 7]", func() any {
		var order []any
		never, ready, slots := make(chan int), filled(7), make([]int, 1)
		channel := func(name string, ch chan int) chan int { order = append(order, name); return ch }
		number := func(name string) int { order = append(order, name); return 0 }
		select {
		case slots[number("unused")] = <-channel("a", never):
		case channel("b", never) <- func() int {
			select {
			case <-channel("inner", nil):
			default:
			}
			return number("value")
		}():
		case slots[number("index")] = (<-channel("c", ready)):
		}
		return append(order, slots[0])
	})
}

type flag bool

func TestValuesConvertAsInASend(t *testing.T) {
	everyWay(t, "[1 <nil> EOF 4 true 2 false true <nil> 3]", func() any {
		floats, errs, sizes, flags, anys := make(chan float64, 2), make(chan error, 3), make(chan uint8, 1), make(chan flag, 1), make(chan any, 2)
		shift := 2
		floats<-1
		errs <- nil
		sizes <-
			1 << shift
		select { case errs <- io.EOF: }
		select { case floats <- 2: default: }
		select { case flags <- shift == 2: }
		select { case anys <- shift == 2: }
		select { case anys <- nil: }
		var ok flag
		_, ok = <-filled[int]()
		return []any{<-floats, <-errs, <-errs, <-sizes, <-flags, <-floats, ok, <-anys, <-anys, <-<-filled(filled(3))}
	})
}

func firstOf(ch chan int) int {
	select { // which ends the function
	case v := <-ch:
		return v
	}
}

func TestLabelsAndBranchesKeepTheirTargets(t *testing.T) {
	everyWay(t, "[1 3 again 4 again 5 9]", func() any {
		var seen []any
		ch := filled(1, 2, 3, 4, 5, 6)
	outer:
		for v := range ch {
		inner:
			select {
			default:
				switch v {
				case 2:
					continue outer
				case 3:
					break inner
				case 4, 5:
					seen = append(seen, "again")
					break
				case 6:
					break outer
				}
			}
			v := v
			seen = append(seen, v)
		}
		return append(seen, firstOf(filled(9)))
	})
}

func sum[C ~chan E, E ~int](ch C) (total E) {
	for v := range ch {
		total += v
	}
	return total
}

func TestRangeOverAChannel(t *testing.T) {
	everyWay(t, "[6 2 2 true true 13]", func() any {
		var last struct{ v int }
		count := 0
		for last.v = range filled(1, 2) {
		}
		for range filled(0, 0) { count++ }
		var own []*int
		for v := range
			filled(1, 2) {
			own = append(own, &v)
		}
		shared, line := old.Shared(filled(1, 2))
		return []any{sum(filled(1, 2, 3)), last.v, count, own[0] != own[1], shared[0] == shared[1], line}
	})
}

func send[T any](ch chan<- T, v T) { ch <- v }

type counter struct{ n int }

func (c counter) report(ch chan int, more ...int) error { ch <- c.n + len(more); return nil }

func TestAGoStatementEvaluatesItsOperandsAtOnce(t *testing.T) {
	everyWay(t, "13", func() any {
		ch, done, c, n := make(chan int, 9), make(chan int), counter{1}, 2
		pair := func() (chan int, int) { return ch, 1 }
		go c.report(ch, n, n)
		go c.report(ch, []int{1}...)
		go c.report(pair())
		go send(ch, n)
		go send[int](ch, 4)
		go close(done)
		c.n, n = 100, 100
		return <-ch + <-ch + <-ch + <-ch + <-ch + <-done
	})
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

func TestInstrumentedCodeAllocatesNothingOutsideARun(t *testing.T) {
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
