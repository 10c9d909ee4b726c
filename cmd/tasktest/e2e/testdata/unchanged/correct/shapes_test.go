// Package correct has tests of the kinds that people write. Each passes under every schedule.
package correct

import (
	"context"
	"fmt"
	"iter"
	"os"
	"os/signal"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"github.com/stretchr/testify/suite"
	"go.uber.org/goleak"
)

var setUp string

func TestMain(m *testing.M) {
	setUp = "done"
	os.Exit(m.Run())
}

func both(a, b func()) {
	var wg sync.WaitGroup
	wg.Go(a)
	wg.Go(b)
	wg.Wait()
}

func twice(fn func()) { both(fn, fn) }

func TestNoGoroutineIsLeft(t *testing.T) {
	defer goleak.VerifyNone(t)
	before := runtime.NumGoroutine()
	go func() {}()
	assert.LessOrEqual(t, runtime.NumGoroutine(), before+1)
}

func TestSubtestsAndCleanups(t *testing.T) {
	require.Equal(t, "done", setUp)
	var ran atomic.Int32
	t.Cleanup(func() { assert.EqualValues(t, 3, ran.Load()) })
	for range 3 {
		t.Run("row", func(t *testing.T) {
			t.Parallel()
			assert.Regexp(t, `^TestSubtestsAndCleanups/row(#0[12])?$`, t.Name())
			t.Cleanup(func() { <-t.Context().Done(); ran.Add(1) })
		})
	}
}

func TestFilesAndTheEnvironment(t *testing.T) {
	t.Setenv("CORRECT", "yes")
	name := filepath.Join(t.TempDir(), "file")
	twice(func() { assert.NoError(t, os.WriteFile(name, []byte(os.Getenv("CORRECT")), 0o600)) })
	assert.FileExists(t, name)
}

func TestSkipped(t *testing.T) { t.Skip("not today") }

type mocks struct{ suite.Suite }

func (s *mocks) TestCalls() {
	var m mock.Mock
	var done atomic.Bool
	m.On("Get").Return().Twice()
	go func() { twice(func() { m.MethodCalled("Get") }); done.Store(true) }()
	s.Eventually(done.Load, time.Minute, time.Millisecond)
	m.AssertExpectations(s.T())
}

func TestSuite(t *testing.T) { suite.Run(t, new(mocks)) }

func TestParallelBubblesHaveClocksOfTheirOwn(t *testing.T) {
	for _, d := range []time.Duration{time.Second, time.Hour} {
		t.Run(d.String(), func(t *testing.T) {
			t.Parallel()
			time.Sleep(time.Millisecond)
			synctest.Test(t, func(t *testing.T) {
				start, fired := time.Now(), 0
				assert.Equal(t, 2000, start.UTC().Year())
				time.AfterFunc(d, func() { fired++; assert.Equal(t, d, time.Since(start)) })
				assert.Equal(t, d, (<-time.After(d)).Sub(start))
				synctest.Wait()
				assert.Equal(t, 1, fired)
			})
		})
	}
}

func TestBubblesThatShareALockKeepTheirOwnTime(t *testing.T) {
	var mu sync.Mutex
	for range 2 {
		t.Run("row", func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				mu.Lock()
				defer mu.Unlock()
				time.AfterFunc(2*time.Second, func() { t.Error("time has gone on after the bubble") })
				time.Sleep(time.Second)
				assert.Equal(t, time.Second, time.Since(start))
			})
		})
	}
}

func TestASleepOfDecades(t *testing.T) {
	synctest.Test(t, func(*testing.T) { twice(func() { time.Sleep(25 * 365 * 24 * time.Hour) }) })
}

func TestADeadlockInABubbleIsAPanic(t *testing.T) {
	assert.Panics(t, func() { synctest.Test(t, func(*testing.T) { select {} }) })
}

func TestItsCallerIsPackageTesting(t *testing.T) {
	pc, _, _, _ := runtime.Caller(1)
	assert.Equal(t, "testing.tRunner", runtime.FuncForPC(pc).Name())
}

func TestNoSignalComes(t *testing.T) {
	ctx, stop := signal.NotifyContext(t.Context(), os.Interrupt)
	both(stop, func() { <-ctx.Done() })
}

var started = time.Now()

func TestTheClockBeginsNowAndMoves(t *testing.T) {
	twice(func() { assert.Less(t, time.Since(started), time.Since(started)) })
	assert.Positive(t, time.Since(started))
}

func TestASleepServesAsAWait(t *testing.T) {
	var n atomic.Int32
	for range 3 {
		go n.Add(1)
	}
	time.Sleep(100 * time.Millisecond)
	assert.EqualValues(t, 3, n.Load())
}

func TestPollingUntilATimerFires(t *testing.T) {
	var fired atomic.Bool
	time.AfterFunc(time.Millisecond, func() { fired.Store(true) })
	twice(func() {
		for !fired.Load() {
			runtime.Gosched()
		}
	})
}

func TestLongButFinite(t *testing.T) {
	var n atomic.Int32
	twice(func() {
		for range 300_000 {
			n.Add(1)
		}
	})
	assert.EqualValues(t, 600_000, n.Load())
}

var (
	timers     = sync.Pool{New: func() any { return time.NewTimer(time.Hour) }}
	early      = time.NewTimer(time.Hour)
	process, _ = context.WithCancel(context.Background()) //nolint:govet // it lasts
	slots      = make(chan struct{}, 1)
	lasting    sync.WaitGroup
)

func TestStateThatOutlivesARun(t *testing.T) {
	early.Reset(time.Millisecond)
	<-early.C
	for range 2 {
		lasting.Go(func() {
			slots <- struct{}{}
			defer func() { <-slots }()
			timer := timers.Get().(*time.Timer)
			defer timers.Put(timer)
			ctx, cancel := context.WithTimeout(process, time.Millisecond)
			defer cancel()
			timer.Reset(time.Minute)
			select {
			case <-timer.C:
				t.Error("the timer has fired early")
			case <-ctx.Done():
			}
		})
	}
	lasting.Wait()
}

func TestCoroutinesThreadsAndCollections(t *testing.T) {
	ch := make(chan int)
	next, stop := iter.Pull(func(yield func(int) bool) { yield(<-ch) })
	defer stop()
	both(func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		reflect.Select([]reflect.SelectCase{{Dir: reflect.SelectSend, Chan: reflect.ValueOf(ch), Send: reflect.ValueOf(7)}})
	}, func() {
		runtime.GC()
		n, _ := next()
		assert.Equal(t, 7, n)
	})
}

func TestALockIsUnlockedByAnotherGoroutine(*testing.T) {
	var mu sync.Mutex
	twice(func() {
		twice(func() {
			for range 3 {
				mu.Lock()
				go mu.Unlock()
			}
		})
	})
}

func TestAStackLooksAsUsual(t *testing.T) {
	twice(func() { assert.Regexp(t, regexp.MustCompile(`^goroutine \d+ \[running\]:`), string(debug.Stack())) })
}

func TestAtomicsAreStillThemselves(t *testing.T) {
	var n int64
	add := atomic.AddInt64
	twice(func() { add(&n, 1) })
	atomic := struct{ LoadInt64 func(*int64) int64 }{func(p *int64) int64 { return -*p }}
	assert.EqualValues(t, -2, atomic.LoadInt64(&n))
}

func Example() {
	fmt.Println("examples run too")
	// Output: examples run too
}
