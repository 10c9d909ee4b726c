package stream

import (
	"context"
	"fmt"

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
		m := &mapper[A, B]{team: t, out: out, fn: fn, limit: limit, ordered: ordered, calls: watchCalls(t.Outer.Context(), t, out)}
		defer m.dismiss()
		hasPlace := func() bool { return m.inFlight < limit }
		return in.drive(t.Context(), feeding(out.sink, func(it item[A]) error {
			m.begin(it)
			return out.awaitRoom(t.Context(), hasPlace)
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

// A mapper hands each value to a worker that is idle, or else to a new one.
type mapper[A, B any] struct {
	team    *team
	out     *buffer[B]
	fn      func(context.Context, A) (B, error)
	limit   int
	ordered bool

	// Guarded by out.mu.
	calls     *calls
	read      int
	inFlight  int
	idle      sched.WaitList[errand[A]]
	dismissed bool // there will be no more values
}

// An errand is a worker's next call, or the zero value for none.
type errand[A any] struct {
	call *call
	in   item[A]
}

// maxIdle keeps a burst from leaving its goroutines behind for as long as the stream lasts.
const maxIdle = 256

func (m *mapper[A, B]) begin(in item[A]) {
	e := errand[A]{&call{number: m.read}, in}
	e.call.region.OpenApart(&m.team.Outer, m.out.owner)
	stopped := m.team.Outer.Cancelled()

	m.out.mu.Lock()
	if m.ordered {
		m.out.claim()
	}
	m.read, m.inFlight, m.out.pending = m.read+1, m.inFlight+1, m.out.pending+1
	m.calls.begin(e.call)
	if stopped {
		m.calls.cancelAfter(-1)
	}
	idle := m.idle.Front()
	if idle != nil {
		*idle = e
		m.idle.WakeFront()
	}
	m.out.mu.Unlock()
	if idle == nil {
		m.hire(e)
	}
}

func (m *mapper[A, B]) dismiss() {
	m.out.mu.Lock()
	defer m.out.mu.Unlock()
	m.dismissed = true
	m.idle.WakeAll()
}

// hire starts a worker, which makes calls until there are no more.
func (m *mapper[A, B]) hire(first errand[A]) {
	w := &worker[A, B]{mapper: m, caller: newCaller(m.fn), errand: first}
	w.caller.name = m.team.Outer.Frame().Name()
	m.team.spawn(w.caller.name, sched.Anonymous, w.work, w.settled)
}

type worker[A, B any] struct {
	*mapper[A, B]
	caller *caller[A, B]
	errand errand[A] // until it has been handed in
	seat   sched.Seat[errand[A]]
}

func (w *worker[A, B]) work(ctx context.Context) error {
	idle := sched.Wait[errand[A]]{Site: sched.Locate(ctx), Op: OpIdle, Seat: &w.seat, Insist: true}
	for w.errand.call != nil {
		w.errand.in.taken()
		w.caller.call(w.errand.call.region.Site(), &w.errand.call.frame, w.errand.in.value)
		w.handIn()
		if w.dismissed || w.idle.Len() >= maxIdle {
			w.out.mu.Unlock()
			break
		}
		w.errand, _ = awaitStage(&w.idle, &w.out.mu, idle, func(e errand[A]) { w.errand = e })
	}
	return nil
}

// settled is for a worker that Goexit, or an executor's panic, may have cut short.
func (w *worker[A, B]) settled(succeeded bool) {
	if !succeeded {
		defer w.team.Cancel(stageEnded)
	}
	if w.errand.call != nil {
		w.handIn()
		w.out.mu.Unlock()
	}
}

// handIn ends the errand. It returns with out.mu held, so that the worker is idle before
// the next value can come.
func (w *worker[A, B]) handIn() {
	e, result := w.errand, w.caller.take()
	w.errand = errand[A]{}
	if !e.call.frame.Settled() || w.caller.outcome().Err() != nil {
		w.fail(e, result)
		w.out.mu.Lock()
		return
	}
	e.in.delivered()
	e.call.frame.SetBuffered(true)
	w.out.mu.Lock()
	number := e.call.number
	if !w.ordered {
		number = w.out.claim()
	}
	w.calls.end(e.call)
	w.out.fill(number, w.out.newItem(result, e.call).madeFrom(e.in.owedTo))
	w.inFlight--
	if w.out.pending < w.out.window {
		w.out.producers.WakeOne()
	}
}

// fail stops the input, and the calls whose results cannot be delivered now.
func (w *worker[A, B]) fail(e errand[A], result B) {
	defer e.call.region.Close()
	called := e.call.frame.Settled()
	if called {
		// Leave out the team's context: it is cancelled to stop the input, while this call goes on.
		w.team.Failures().Record(w.caller.name, e.call.number+1, w.caller.outcome(), w.team.Outer.Context(), e.call.region.Context())
	}
	last := -1
	if w.ordered {
		last = e.call.number
	}
	w.out.mu.Lock()
	w.calls.end(e.call)
	w.calls.cancelAfter(last)
	w.out.mu.Unlock()
	w.team.Cancel(stageEnded)

	if !called || !e.call.frame.Began() {
		e.in.discard(w.team)
		return
	}
	e.in.unfinished(w.team)
	e.in.delivered()
	if w.caller.made { // it is a clean-up that has failed
		w.out.newItem(result, nil).discard(w.team)
	}
}
