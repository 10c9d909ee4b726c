package task

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/failure/unwind"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/trycontainer"
)

// NoLimit means that there is no limit. As the limit of [Map], [MapTry] or [Limit], it lets all the
// work be in flight at once, as does any other negative number. It is also valid for
// [Scope.SetLimit] and as the MaxAttempts of a [RetryPolicy].
const NoLimit = -1

// Map calls fn for each element of in, with at most limit calls in flight at once. It returns the
// values in the order of in. Pass [NoLimit] to start all the calls together. Map panics if limit is
// 0 and in is not empty.
//
// When a call fails, Map cancels the calls that are running, begins no more, and waits. Errors and
// panics are reported as in [Join].
//
// If Map returns an error, it still returns a slice as long as in. The slice has the values of the
// calls that succeeded, and zero values elsewhere. The exception is a call that has registered a
// cleanup with [Undo]: Map runs that cleanup, and returns the zero value for the call.
//
// The whole Map is a single task with the given name, so the calls have no trace spans of their
// own. However, [Defer], [Undo] and [Keep] in fn apply to the one call. A call counts against the
// limit until its Defer cleanups have finished.
//
// Cancellation: Map begins no more calls, and waits for those that are running. Its error is as for
// Join.
func Map[A, B any](ctx context.Context, name string, limit int, in []A, fn func(context.Context, A) (B, error)) ([]B, error) {
	m := &mapping[A, B]{mode: failFast, name: name, in: in, fn: fn, values: make([]B, len(in))}
	return m.values, sched.Raise(m.await(ctx, "Map", limit))
}

// MapTry is like [Map], but returns a separate result for each element. A call that fails or panics
// does not cancel the others. Its error or panic is stored in its [trycontainer.Try].
//
// Cancellation: MapTry waits for the calls that are running. For each call that had not begun, the
// result is an error that matches [ErrNotStarted].
func MapTry[A, B any](ctx context.Context, name string, limit int, in []A, fn func(context.Context, A) (B, error)) []trycontainer.Try[B] {
	m := &mapping[A, B]{mode: keepGoing, name: name, in: in, fn: fn, tries: make([]trycontainer.Try[B], len(in))}
	err := m.await(ctx, "MapTry", limit)
	if began := m.Region != nil; began {
		_ = sched.Raise(err) // it can only be the panic of an executor, which belongs to no item
		return m.tries
	}
	for i := range m.tries {
		m.tries[i] = trycontainer.Of(*new(B), err)
	}
	return m.tries
}

// A mapping is a group whose tasks are the items: one call of fn for each element.
type mapping[A, B any] struct {
	sched.Runners
	mode   failureMode
	name   string
	window int
	in     []A
	fn     func(context.Context, A) (B, error)
	code   uintptr               // of fn
	values []B                   // for Map
	tries  []trycontainer.Try[B] // for MapTry

	mu       sync.Mutex
	undoable []endedItem // those that have succeeded, and left an Undo

	failed, canceled atomic.Int64 // for the span
}

type endedItem struct {
	i     int
	frame *sched.Frame
}

// await runs the Map's own task, unless there is nothing to do, and returns its error.
func (m *mapping[A, B]) await(ctx context.Context, call string, limit int) error {
	m.window, m.code = len(m.in), reflect.ValueOf(m.fn).Pointer()
	switch {
	case m.fn == nil:
		panicNil(call, m.name, "function")
	case len(m.in) == 0:
		return nil
	case limit == 0:
		panic(fmt.Sprintf("task: %s for %q with limit 0; for none, use task.NoLimit", call, m.name))
	case limit > 0:
		m.window = min(limit, len(m.in))
	}
	t := NewVoid(m.name, m.body)
	t.core().Code = m.code
	t.AwaitTry(ctx)
	return t.core().Err
}

func (m *mapping[A, B]) body(ctx context.Context) error {
	at := sched.Locate(ctx)
	m.Open(at, sched.JoinRole)
	defer m.Close()
	defer m.LogFailures() // any are left only if an item has ended this goroutine
	m.runItems(at)
	if m.mode.conclude(&m.Group) {
		return nil
	}
	return sched.Raise(m.TakeError())
}

func (m *mapping[A, B]) runItems(at sched.Site) {
	defer m.settleItems(at)
	m.Run(at, string(promise.OpJoin), sched.Plan{Work: m, Code: m.code, Tasks: len(m.in), Limit: m.window, OwnerRuns: m.mode != keepGoing})
}

// settleItems runs the Undos of the items that have succeeded if the Map has failed, and otherwise drops them.
func (m *mapping[A, B]) settleItems(at sched.Site) {
	at.Span().Items(len(m.in), int(m.failed.Load()), int(m.canceled.Load()))
	if m.undoable != nil && m.mode == failFast && m.Failed() && m.failed.Load() == 0 {
		m.Failures().Add(m.Outer, m.TakeError()) // so that the error of an Undo does not take the place of a cancellation
	}
	slices.SortFunc(m.undoable, func(a, b endedItem) int { return a.i - b.i })
	unwind.AlwaysEach(len(m.undoable), func(n int) {
		item := m.undoable[n]
		if m.mode == keepGoing || !m.Failed() {
			item.frame.DropUndos()
			return
		}
		m.values[item.i] = *new(B)
		m.Failures().Record(m.name, item.i+1, item.frame.Discard(), context.Background())
	})
}

// Worker implements sched.Work.
func (m *mapping[A, B]) Worker() sched.Worker {
	w := &itemWorker[A, B]{m: m}
	w.body = w.call
	return w
}

// An itemWorker runs one item after another. It reuses the promise, but not the frame, which is
// the item's context.
type itemWorker[A, B any] struct {
	m       *mapping[A, B]
	body    func(context.Context) error
	promise promise.TaskPromise[struct{}]

	i     int
	value B
}

func (w *itemWorker[A, B]) Begin(i int) (*sched.Task, context.Context) {
	m, t := w.m, sched.TaskOf(&w.promise)
	w.promise, w.i = promise.TaskPromise[struct{}]{}, i
	w.promise.InitVoid(m.name, w.body)
	t.Code = m.code
	t.Claim("Map", &sched.Frame{Role: sched.ItemRole})
	if i >= m.window {
		t.Withdraw(cancel.Err(m.Context()))
	}
	return t, m.Context()
}

func (w *itemWorker[A, B]) call(ctx context.Context) (err error) {
	if w.i >= w.m.window {
		if _, err := promise.AwaitTransform(ctx, promise.OpItem); err != nil {
			return sched.NotStarted(err)
		}
	}
	w.value, err = w.m.fn(ctx, w.m.in[w.i])
	return err
}

func (w *itemWorker[A, B]) End(i int, t *sched.Task) {
	m, value := w.m, w.value
	w.value = *new(B)
	hasUndos, isUndone := t.Frame().HasUndos()
	if isUndone {
		value = w.value
	}
	if m.tries != nil {
		m.tries[i] = trycontainer.Of(value, t.Err)
	} else if t.Value != sched.NoValue {
		m.values[i] = value
	}
	if t.Err != nil {
		m.fail(i, t.Err)
	} else if hasUndos {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.undoable = append(m.undoable, endedItem{i, t.Frame()})
	}
}

func (m *mapping[A, B]) fail(i int, err error) {
	if cancel.Is(m.Context(), err) {
		m.canceled.Add(1)
	} else {
		m.failed.Add(1)
	}
	m.mode.failed(&m.Group, m.name, i+1, err)
}
