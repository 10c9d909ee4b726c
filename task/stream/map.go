package stream

import (
	"context"
	"fmt"
	"reflect"

	"github.com/cotask/cotask/internal/fifo"
	"github.com/cotask/cotask/internal/sched"
)

// Map returns the stream of fn's results on the values of in, in the same order. At most limit
// values have been read and not yet delivered, so at most that many calls run at once. They go
// on whatever the loop's body does. As in task.Map they are items, with clean-ups of their own,
// and may share a goroutine with each other.
//
// When a call fails, the results before it are still delivered, the calls after it are
// cancelled, and the stream ends with every real failure. fn gets each value that was read, if
// need be with a cancelled context, and then owns it.
//
// Each call has a context of its own, which ends when the loop has finished with its result,
// unless it calls task.Keep.
//
// Map panics if limit is 0.
func Map[A, B any](name string, limit int, in *Stream[A], fn func(context.Context, A) (B, error)) *Stream[B] {
	return mapping("Map", name, limit, in, fn, true)
}

// MapUnordered is Map, but yields each result as soon as it is ready. A failure
// cancels all the other calls.
func MapUnordered[A, B any](name string, limit int, in *Stream[A], fn func(context.Context, A) (B, error)) *Stream[B] {
	return mapping("MapUnordered", name, limit, in, fn, false)
}

func mapping[A, B any](call, name string, limit int, in *Stream[A], fn func(context.Context, A) (B, error), ordered bool) *Stream[B] {
	limit = checkStage(call, name, limit, fn == nil)
	return reading(call, in, buffered(name, limit, func(t *team, out *buffer[B]) error {
		m := &mapper[A, B]{team: t, out: out, fn: fn, ordered: ordered, calls: watchCalls(t.Outer, t, out)}
		t.Bound(limit)
		t.Start(sched.Locate(t.Context()), sched.Plan{Work: m, Code: reflect.ValueOf(fn).Pointer(), Limit: limit, Insist: true})
		return in.drive(t.Context(), feeding(out.sink, func(it item[A]) error {
			m.add(it)
			if err := out.awaitRoom(t.Context()); err != nil {
				return err
			}
			return t.awaitPlace(sched.Locate(t.Context()))
		}))
	}))
}

// checkStage returns the limit as a number that can be compared with.
func checkStage(call, name string, limit int, fnIsNil bool) int {
	if fnIsNil {
		panic(fmt.Sprintf("stream: %s for %q with a nil function", call, name))
	}
	if limit == 0 {
		panic(fmt.Sprintf("stream: %s for %q with limit 0; for none, use task.NoLimit", call, name))
	}
	return plus(limit, 0)
}

// A mapper is the sched.Work of a Map: one call for each value that has been read.
type mapper[A, B any] struct {
	team    *team
	out     *buffer[B]
	fn      func(context.Context, A) (B, error)
	ordered bool

	// Guarded by out.mu.
	calls   *calls
	read    int
	waiting fifo.Queue[errand[A]] // for a runner to take them
}

// An errand is a call with its argument.
type errand[A any] struct {
	call *call
	in   item[A]
}

func (m *mapper[A, B]) add(in item[A]) {
	e, stage := errand[A]{&call{number: m.read}, in}, sched.Locate(m.team.Outer)
	e.call.region.OpenApart(stage, &m.out.owner.Frame)
	stopped := stage.Cancelled()

	m.out.mu.Lock()
	if m.ordered {
		m.out.claim()
	}
	m.read++
	m.out.pending++
	m.calls.begin(e.call)
	if stopped {
		m.calls.cancelAfter(-1)
	}
	m.waiting.Push(e)
	m.out.mu.Unlock()
	m.team.Add()
}

// Worker implements sched.Work.
func (m *mapper[A, B]) Worker() sched.Worker {
	return &worker[A, B]{mapper: m, caller: newCaller(m.team.stage(), m.fn)}
}

type worker[A, B any] struct {
	*mapper[A, B]
	caller *caller[A, B]
	errand errand[A]
}

func (w *worker[A, B]) Begin(int) (*sched.Task, context.Context) {
	w.out.mu.Lock()
	w.errand = w.waiting.Pop()
	w.out.mu.Unlock()
	call, in := w.errand.call, w.errand.in
	in.taken()
	return w.caller.prepare(&call.frame, in.value), call.region.Context()
}

func (w *worker[A, B]) End(_ int, t *sched.Task) {
	e, result := w.errand, w.caller.take()
	w.errand = errand[A]{}
	if t.Err != nil {
		w.fail(e, result, t)
		return
	}
	e.in.delivered()
	e.call.frame.HoldBack(&w.out.owner.Frame)

	w.out.mu.Lock()
	defer w.out.mu.Unlock()
	number := e.call.number
	if !w.ordered {
		number = w.out.claim()
	}
	w.calls.end(e.call)
	w.out.fill(number, w.out.newItem(result, e.call).madeFrom(e.in.owedTo))
}

// fail stops the input, and the calls whose results cannot be delivered now.
func (w *worker[A, B]) fail(e errand[A], result B, t *sched.Task) {
	defer e.call.region.Close()
	// Leave out the team's context: it is cancelled to stop the input, while this call goes on.
	w.team.Failures().Record(w.caller.name, e.call.number+1, t.Err, w.team.Outer, e.call.region.Context())
	last := -1
	if w.ordered {
		last = e.call.number
	}
	w.out.mu.Lock()
	w.calls.end(e.call)
	w.calls.cancelAfter(last)
	w.out.mu.Unlock()
	w.team.Cancel(stageEnded)

	if !e.call.frame.Began() {
		e.in.discard(w.team)
		return
	}
	e.in.unfinished(w.team)
	e.in.delivered()
	if t.Value == sched.Spoiled { // it is a clean-up that has failed
		w.out.newItem(result, nil).discard(w.team)
	}
}
