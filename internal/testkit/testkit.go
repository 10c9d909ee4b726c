// Package testkit has what the tests of several packages share.
package testkit

import (
	"context"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/trycontainer"
)

// Bubble runs fn on fake time, with a cancellable context. It fails the test if
// a goroutine is left blocked.
func Bubble(t *testing.T, fn func(t *testing.T, ctx context.Context)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { fn(t, t.Context()) })
}

// Within returns a context whose deadline is d from now.
func Within(ctx context.Context, t *testing.T, d time.Duration) context.Context {
	ctx, stop := context.WithTimeout(ctx, d)
	t.Cleanup(stop)
	return ctx
}

// CancelledAfter returns a context that is cancelled after d, with a cause that may be nil.
func CancelledAfter(ctx context.Context, t *testing.T, d time.Duration, cause error) context.Context {
	ctx, stop := context.WithCancelCause(ctx)
	if d == 0 {
		stop(cause)
		return ctx
	}
	timer := time.AfterFunc(d, func() { stop(cause) })
	t.Cleanup(func() { timer.Stop(); stop(nil) })
	return ctx
}

// WatchedOrNot runs fn in a Bubble as it is, and in another with a span for each task and
// every hook that can be had outside a test scheduler. Watching must change nothing.
func WatchedOrNot(t *testing.T, fn func(t *testing.T, ctx context.Context)) {
	t.Helper()
	t.Run("unwatched", func(t *testing.T) { Bubble(t, fn) })
	t.Run("watched", func(t *testing.T) { Bubble(t, func(t *testing.T, ctx context.Context) { fn(t, Watched(ctx)) }) })
}

// Watched returns a context with a tracer, and with hooks that do nothing.
func Watched(ctx context.Context) context.Context {
	return promise.WithHooks(Traced(ctx), promise.Hooks{
		Start:    func(ctx context.Context, _ promise.Info) context.Context { return ctx },
		Await:    func(ctx context.Context, _ promise.Info, _ promise.Op) (context.Context, error) { return ctx, nil },
		Suspend:  func(context.Context, promise.Info, promise.Op) {},
		Resume:   func(context.Context, promise.Info) {},
		Finish:   func(context.Context, promise.Info, error) {},
		Queue:    func(context.Context, promise.Info) {},
		Skip:     func(context.Context, promise.Info, error) {},
		Branch:   func(context.Context, promise.Info) func() { return func() {} },
		Retry:    func(context.Context, promise.Info, int, error) {},
		Fallback: func(context.Context, promise.Info, error) {},
		Keep:     func(context.Context, promise.Info) func() { return func() {} },
	})
}

// OnEachExecutor runs fn, WatchedOrNot, for the default, a serial and a parallel
// executor, and a user's own policy.
func OnEachExecutor(t *testing.T, fn func(t *testing.T, ctx context.Context, e executor.Executor)) {
	t.Helper()
	for _, kind := range []struct {
		name string
		make func() executor.Executor
	}{
		{"default", executor.Default},
		{"serial", func() executor.Executor { return executor.NewSerial("serial") }},
		{"parallel", func() executor.Executor { return executor.NewParallel("parallel", 3) }},
		{"lifo", func() executor.Executor { return new(LIFO) }},
	} {
		t.Run(kind.name, func(t *testing.T) {
			WatchedOrNot(t, func(t *testing.T, ctx context.Context) {
				e := kind.make()
				fn(t, ctx, e)
				synctest.Wait()
				if counted, ok := e.(interface{ Stats() executor.Stats }); ok && counted.Stats().Running != 0 {
					t.Errorf("a turn was lost: %+v", counted.Stats())
				}
			})
		})
	}
}

// LIFO is a user's own executor: one task at a time, the newest first.
type LIFO struct {
	mu      sync.Mutex
	running int
	stack   []*executor.Turn
}

// Add implements executor.Executor.
func (l *LIFO) Add(t *executor.Turn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stack = append(l.stack, t)
	l.grant()
}

// Done implements executor.Executor.
func (l *LIFO) Done(*executor.Turn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running--
	l.grant()
}

// Stats counts the turns.
func (l *LIFO) Stats() executor.Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	return executor.Stats{Running: l.running, Queued: len(l.stack)}
}

func (l *LIFO) grant() {
	for n := len(l.stack); l.running == 0 && n > 0; n-- {
		if l.stack[n-1].Grant() {
			l.running++
		}
		l.stack = l.stack[:n-1]
	}
}

// Brittle is a policy with no limit, whose Add panics with "broken" once Break has been called.
type Brittle struct{ broken atomic.Bool }

// Break breaks b for good.
func (b *Brittle) Break() { b.broken.Store(true) }

// Add implements executor.Executor.
func (b *Brittle) Add(t *executor.Turn) {
	if b.broken.Load() {
		panic("broken")
	}
	t.Grant()
}

// Done implements executor.Executor.
func (*Brittle) Done(*executor.Turn) {}

// Ending calls fn on a new goroutine and returns how it ended: its error, its
// panic as a *trycontainer.PanicError, or trycontainer.ErrGoexit.
func Ending(fn func() error) trycontainer.Try[struct{}] {
	ended := make(chan trycontainer.Try[struct{}], 1)
	go func() {
		result := trycontainer.Recovered[struct{}](nil, nil)
		defer func() { ended <- result }()
		result = trycontainer.Catch(func() (struct{}, error) { return struct{}{}, fn() })
	}()
	return <-ended
}

// BadEndings returns functions that return err, panic with its text and call
// runtime.Goexit, each under a part of the message that it ends with.
func BadEndings(err error) map[string]func() error {
	return map[string]func() error{
		err.Error():             func() error { return err },
		"panic: " + err.Error(): func() error { panic(err.Error()) },
		"runtime.Goexit":        func() error { runtime.Goexit(); return nil },
	}
}

// PanicValue returns the value of the panic in t, or nil if it holds none.
func PanicValue[T any](t trycontainer.Try[T]) any {
	if p, ok := t.Err().(*trycontainer.PanicError); ok && t.Unwound() {
		return p.Value
	}
	return nil
}

// A Journal records events from any goroutine.
type Journal struct {
	mu      sync.Mutex
	entries []string
}

// Add records an event.
func (j *Journal) Add(entry string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
}

// Entries returns the events so far.
func (j *Journal) Entries() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return append([]string(nil), j.entries...)
}

func (j *Journal) String() string { return strings.Join(j.Entries(), " ") }

func (j *Journal) Write(p []byte) (int, error) {
	j.Add(string(p))
	return len(p), nil
}

// Logs collects what goes to the default slog logger until the test ends.
func Logs(t testing.TB) *Journal {
	logs, previous := new(Journal), slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(logs, nil)))
	t.Cleanup(func() { slog.SetDefault(previous) })
	return logs
}

// A Gauge tracks how many goroutines are inside a stretch of code.
type Gauge struct{ now, peak atomic.Int64 }

// Enter counts one in.
func (g *Gauge) Enter() {
	now := g.now.Add(1)
	for peak := g.peak.Load(); now > peak && !g.peak.CompareAndSwap(peak, now); {
		peak = g.peak.Load()
	}
}

// Leave counts one out.
func (g *Gauge) Leave() { g.now.Add(-1) }

// Peak returns the most that were ever inside.
func (g *Gauge) Peak() int { return int(g.peak.Load()) }

// LiveHeap returns the bytes in use after a collection.
func LiveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc) //nolint:gosec // far below 2⁶³
}

// Allocated returns the bytes that fn allocates: a measure of work that, unlike
// time, does not depend on the machine's load.
func Allocated(fn func()) float64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	fn()
	runtime.ReadMemStats(&after)
	return float64(after.TotalAlloc - before.TotalAlloc)
}

// Gosched is runtime.Gosched, out of the sight of the tasktest command.
func Gosched() { runtime.Gosched() }
