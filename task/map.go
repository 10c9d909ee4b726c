package task

import (
	"context"
	"fmt"
	"reflect"
	"sync/atomic"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/errlist"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/trycontainer"
)

// NoLimit lets everything be in flight at once, as does any negative limit.
const NoLimit = -1

// Map calls fn on each element of in, at most limit at a time, and returns the
// results in input order, or nil with an error. Failures and cancellation are as
// for Join, and after either no waiting item begins. The values of the items that
// succeeded are then dropped: use MapTry if they need releasing.
//
// The Map is one task, with the given name; its items are plain calls, and cost
// no allocation. Map panics if limit is 0 and in is not empty.
func Map[A, B any](ctx context.Context, name string, limit int, in []A, fn func(context.Context, A) (B, error)) ([]B, error) {
	m := newMapping("Map", name, limit, in, fn, failFast{})
	m.values = make([]B, len(in))
	values := m.values
	if len(in) > 0 {
		if _, err := m.newTask().Await(ctx); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// MapTry is Map with a result for each item. A failure or a panic cancels nobody.
// If a clean-up that an item added with Defer fails, that joins every item's error.
//
// Cancellation: the errors of the items that had yet to begin match ErrNotStarted.
func MapTry[A, B any](ctx context.Context, name string, limit int, in []A, fn func(context.Context, A) (B, error)) []trycontainer.Try[B] {
	m := newMapping("MapTry", name, limit, in, fn, keepGoing{})
	m.tries = make([]trycontainer.Try[B], len(in))
	tries := m.tries
	if len(in) == 0 {
		return tries
	}
	whole := m.newTask().AwaitTry(ctx)
	if whole.Err() == nil {
		return tries
	}
	cleanups := whole.Err()
	if errlist.IsList(cleanups) {
		cleanups = fmt.Errorf("clean-ups: %w", cleanups) // so that the items share the list
	}
	for i, try := range tries {
		switch v, err := try.Get(); {
		case !m.began:
			tries[i] = trycontainer.WithValue(whole, v)
		case !try.Unwound():
			tries[i] = trycontainer.Of(v, errlist.Combine(err, cleanups))
		}
	}
	return tries
}

// A mapping is a fanout whose pieces are calls of fn.
type mapping[A, B any] struct {
	fanout
	task   string
	in     []A
	fn     func(context.Context, A) (B, error)
	values []B                   // for Map
	tries  []trycontainer.Try[B] // for MapTry
	began  bool

	failed, canceled atomic.Int64 // for the span
}

func newMapping[A, B any](call, name string, limit int, in []A, fn func(context.Context, A) (B, error), p policy) *mapping[A, B] {
	if fn == nil {
		panicNil(call, name, "function")
	}
	if limit == 0 && len(in) > 0 {
		panic(fmt.Sprintf("task: %s for %q with limit 0; for none, use task.NoLimit", call, name))
	}
	m := &mapping[A, B]{task: name, in: in, fn: fn}
	m.work, m.policy, m.n, m.window = m, p, len(in), len(in)
	if limit > 0 {
		m.window = min(limit, len(in))
	}
	return m
}

func (m *mapping[A, B]) newTask() *Task[struct{}] {
	t := NewVoid(m.task, m.body)
	t.promise.Frame().SetBody(reflect.ValueOf(m.fn).Pointer())
	return t
}

func (m *mapping[A, B]) body(ctx context.Context) error {
	m.began = true
	m.open(promise.Locate(ctx))

	// As the first clean-up this runs last, so the items' own get a live context.
	m.outer.Frame().AtExit(m.close)
	m.execute(promise.OpJoin, false)

	failures := m.failures.Load()
	if failures == nil {
		return nil
	}
	if m.tries != nil {
		failures.Forget()
		return nil
	}
	_, err := m.failure().Raise()
	return err
}

func (m *mapping[A, B]) close() error {
	if span := m.outer.Span(); span != nil {
		span.Items(m.n, int(m.failed.Load()), int(m.canceled.Load()))
	}
	if failures := m.failures.Load(); failures != nil {
		failures.Log(m.outer.Context()) // any are left only if body did not return
	}
	m.region.Close()
	m.in, m.fn, m.values, m.tries = nil, nil, nil, nil // a context that was kept points into m
	return nil
}

func (m *mapping[A, B]) name(i int) (string, int)    { return m.task, i + 1 }
func (m *mapping[A, B]) frame(int) *promise.Frame    { return nil }
func (m *mapping[A, B]) context(int) context.Context { return m.site.Context() }

func (m *mapping[A, B]) runner() {
	s := shift{fanout: &m.fanout}
	defer s.end()
	if ended := m.site.Branch(); ended != nil {
		defer ended()
	}
	for s.next() {
		s.finished(m.run(s.i))
	}
}

func (m *mapping[A, B]) run(i int) promise.Outcome {
	ctx := m.site.Context()
	if i >= m.window {
		if err := promise.SafePoint(ctx, promise.OpItem); err != nil {
			return m.skip(i, err)
		}
	}
	v, err := m.fn(ctx, m.in[i])
	if err == nil && m.tries == nil {
		m.values[i] = v
		return errorOutcome(nil)
	}
	return m.store(i, trycontainer.Of(v, err))
}

func (m *mapping[A, B]) unwound(i int, recovered any) promise.Outcome {
	var zero B
	return m.store(i, trycontainer.WithValue(m.site.Recovered(recovered), zero))
}

func (m *mapping[A, B]) skip(i int, why error) promise.Outcome {
	var zero B
	return m.store(i, trycontainer.Of(zero, promise.NotStarted(why)))
}

func (m *mapping[A, B]) store(i int, result trycontainer.Try[B]) promise.Outcome {
	if m.tries != nil {
		m.tries[i] = result
	}
	switch err := result.Err(); {
	case err == nil:
	case cancel.Is(m.site.Context(), err):
		m.canceled.Add(1)
	default:
		m.failed.Add(1)
	}
	return trycontainer.WithValue(result, struct{}{})
}
