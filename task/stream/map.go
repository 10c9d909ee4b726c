package stream

import (
	"context"
	"fmt"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/container"
	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/internal/sched"
)

// Map returns a stream of the results of calling fn on each value of input. The calls run
// concurrently, and the results are in input order. The name identifies the stage in traces, and
// when several errors are combined.
//
// At any time, at most limit values have been read from input without their results having been passed
// on. So at most limit calls run at once, and one slow call can keep new calls from starting; see
// [Stream.ReadAhead] and [MapUnordered]. The calls keep running while the consumer is busy with an
// earlier result. For no limit, pass [task.NoLimit].
//
// When a call fails, the results for the earlier values are still delivered, and the calls for the
// later values are cancelled. The stream then ends with an error that contains every failure.
//
// fn is called for every value that Map has read, with a cancelled context if the stream is already
// stopping. From then on, fn is responsible for releasing the value.
//
// Each call has a context of its own, which ends when the receiver of the result has finished with
// that result. To keep the context alive for longer, call [task.Keep]. As in [task.Map], each call
// can register cleanups of its own with [task.Defer] and [task.Undo], and several calls may share a
// goroutine.
//
// Map panics if limit is 0.
func Map[A, B any](name string, limit int, input *Stream[A], fn func(context.Context, A) (B, error)) *Stream[B] {
	return mapping("Map", name, limit, input, noKey[A](nil), fn, true)
}

// MapUnordered is like [Map], but passes on each result as soon as it is ready, so a slow call does
// not delay the other results. When a call fails, all the other calls are cancelled.
func MapUnordered[A, B any](name string, limit int, input *Stream[A], fn func(context.Context, A) (B, error)) *Stream[B] {
	return mapping("MapUnordered", name, limit, input, noKey[A](nil), fn, false)
}

// noKey is the type of the key function of a Map that has none.
type noKey[A any] = func(A) struct{}

func mapping[A any, K comparable, B any](call, name string, limit int, in *Stream[A], key func(A) K, fn func(context.Context, A) (B, error), ordered bool) *Stream[B] {
	limit = checkStage(call, name, limit, fn == nil)
	return reading(call, in, buffered(name, callsite.Func(fn), limit, func(t *team, out *buffer[B]) error {
		m := &mapper[A, K, B]{team: t, out: out, key: key, fn: fn, ordered: ordered, window: out.window, calls: watchCalls(t.Outer, t, out)}
		if key != nil {
			m.lines = make(keyLines[A, K])
		}
		t.Bound(limit)
		// The stage's task has the address of fn already, and needs a stack of another size than the calls do.
		t.Start(sched.Locate(t.Context()), sched.Plan{Work: m, Code: callsite.Func(fn) + 1, Limit: limit, Insist: key == nil})
		return in.drive(t.Context(), feeding(out.sink, func(it item[A]) error {
			m.add(it)
			if err := out.awaitRoom(t.Context()); err != nil {
				return err
			}
			return t.awaitSlot(sched.Locate(t.Context()))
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
type mapper[A any, K comparable, B any] struct {
	team    *team
	out     *buffer[B]
	key     func(A) K // nil except in MapByKey
	fn      func(context.Context, A) (B, error)
	ordered bool
	window  int // that of out, while no value waits for its key

	// Guarded by out.mu.
	calls   *calls
	read    int
	waiting container.Queue[errand[A, K]] // for a runner to take them
	lines   keyLines[A, K]
	inLines int
}

// An errand is a call with its argument.
type errand[A any, K comparable] struct {
	key    K
	hasKey bool
	call   *call
	in     item[A]
}

func (m *mapper[A, K, B]) add(in item[A]) {
	e, stage := errand[A, K]{call: &call{number: m.read}, in: in}, sched.Locate(m.team.Outer)
	if m.key != nil && !m.findKey(&e) {
		return
	}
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
	if e.hasKey && m.waitsForKey(e) {
		m.out.mu.Unlock()
		return
	}
	m.waiting.Push(e)
	m.out.mu.Unlock()
	m.team.Add()
}

// Worker implements sched.Work.
func (m *mapper[A, K, B]) Worker() sched.Worker {
	return &worker[A, K, B]{mapper: m, caller: newCaller(m.team.stage(), m.fn)}
}

type worker[A any, K comparable, B any] struct {
	*mapper[A, K, B]
	caller *caller[A, B]
	errand errand[A, K]
}

func (w *worker[A, K, B]) Begin(int) (*sched.Task, context.Context) {
	w.out.mu.Lock()
	w.errand = w.waiting.Pop()
	w.out.mu.Unlock()
	call, in := w.errand.call, w.errand.in
	in.taken()
	t, ctx := w.caller.prepare(&call.frame, in.value), call.region.Context()
	if w.key != nil {
		t.Withdraw(cancel.Err(ctx))
	}
	return t, ctx
}

func (w *worker[A, K, B]) End(_ int, t *sched.Task) {
	e, result := w.errand, w.caller.take()
	w.errand = errand[A, K]{}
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
	w.passKeyOn(e)
	w.out.fill(number, w.out.newItem(result, e.call).madeFrom(e.in.duties))
}

// fail stops the input, and the calls whose results cannot be delivered now.
func (w *worker[A, K, B]) fail(e errand[A, K], result B, t *sched.Task) {
	defer e.call.region.Close()
	// Leave out the team's context: it is cancelled to stop the input, while this call goes on.
	w.team.Failures().Record(w.caller.name, e.call.number+1, t.Err, w.team.Outer, e.call.region.Context())
	why := cancelerr.Explain(e.call.region.Context(), t.Err)
	last := -1
	if w.ordered {
		last = e.call.number
	}
	w.out.mu.Lock()
	w.calls.end(e.call)
	w.calls.cancelAfter(last)
	w.passKeyOn(e) // the next value is cancelled by now, and will only be discarded
	w.out.mu.Unlock()
	w.team.Cancel(stageEnded)

	if !e.call.frame.Began() {
		e.in.discardWith(w.team, why)
		return
	}
	defer e.in.receipt.settle(w.team, why)
	e.in.unfinished(w.team, t.Err)
	e.in.delivered()
	if t.Value == sched.Spoiled { // it is a cleanup that has failed
		w.out.newItem(result, nil).discard(w.team)
	}
}
