package stream

import (
	"context"
	"fmt"
	"iter"
	"math"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/waitlist"
	"github.com/cotask/cotask/promise"
)

// Map returns the stream of fn's results on the items of in, in the same order.
// At most limit items have been read and not yet delivered, so at most that many
// calls run at once. They run on goroutines of their own, whatever the loop does.
//
// When a call fails, the results before it are still delivered, the calls after it
// are cancelled, and the stream ends with every real failure. fn gets each item that
// was read, if need be with a cancelled context, so it can always release one.
//
// Map panics if limit is less than 1.
func Map[A, B any](ctx context.Context, name string, limit int, in iter.Seq2[A, error], fn func(context.Context, A) (B, error), opts ...Option[B]) iter.Seq2[B, error] {
	return mapping(ctx, "Map", name, mapSpec[A, B]{limit: limit, ordered: true, in: in, fn: fn}, opts)
}

// MapUnordered is Map, but yields each result as soon as it is ready. A failure
// cancels all the other calls.
func MapUnordered[A, B any](ctx context.Context, name string, limit int, in iter.Seq2[A, error], fn func(context.Context, A) (B, error), opts ...Option[B]) iter.Seq2[B, error] {
	return mapping(ctx, "MapUnordered", name, mapSpec[A, B]{limit: limit, in: in, fn: fn}, opts)
}

type mapSpec[A, B any] struct {
	limit   int
	ordered bool
	in      iter.Seq2[A, error]
	fn      func(context.Context, A) (B, error)
}

func mapping[A, B any](ctx context.Context, call, name string, spec mapSpec[A, B], opts []Option[B]) iter.Seq2[B, error] {
	if spec.limit < 1 {
		panic(fmt.Sprintf("stream: %s for %q with limit %d", call, name, spec.limit))
	}
	if spec.in == nil || spec.fn == nil {
		panic(fmt.Sprintf("stream: %s for %q with a nil stream or function", call, name))
	}
	return produce(ctx, name, spec.limit, opts, func(ctx context.Context, out *buffer[B]) error {
		m := &mapper[A, B]{mapSpec: spec, out: out, team: newTeam(ctx), failedAt: math.MaxInt}
		m.feeder = m.team.child()
		m.team.run(m.feeder, "stream input", m.feed, m.fed)
		return m.team.wait()
	})
}

// A mapper is one goroutine that reads the input, and workers that are started as
// they turn out to be needed. While an item waits, a worker is on its way to it, and
// that one sends for the next. So quick calls share a worker, and slow ones do not.
type mapper[A, B any] struct {
	mapSpec[A, B]
	out    *buffer[B]
	team   *team
	feeder *cancel.Context

	// Guarded by out.mu.
	waiting  fifo[job[A]]
	inFlight int // waiting or running
	read     int
	allRead  bool
	failedAt int // the calls after this one are cancelled
	workers  []*worker
	idle     waitlist.Cond
	summoned bool // a worker is on its way
}

type job[A any] struct {
	number int
	item   A
}

type worker struct {
	ctx     *cancel.Context
	current int // the number of its latest job
	busy    bool
}

func (m *mapper[A, B]) feed() error {
	site, stop := m.out.watch(m.feeder)
	defer stop()
	hasPlace := func() bool { return m.inFlight < m.limit }
	return pull(m.feeder, m.in, func(item A) error {
		m.out.mu.Lock()
		if m.ordered {
			m.out.claim()
		}
		m.waiting.push(job[A]{m.read, item})
		m.read++
		m.inFlight++
		m.out.pending++
		m.summon()
		m.out.mu.Unlock()
		return m.out.awaitRoom(site, hasPlace)
	})
}

func (m *mapper[A, B]) fed(bool) {
	m.out.mu.Lock()
	defer m.out.mu.Unlock()
	m.allRead = true
	m.idle.WakeAll()
}

// summon sees to it that a worker is on its way, if an item waits. out.mu is held.
func (m *mapper[A, B]) summon() {
	if m.summoned || m.waiting.len == 0 {
		return
	}
	m.summoned = true
	if m.idle.WakeFront() {
		return
	}
	w := &worker{ctx: m.team.child()}
	m.workers = append(m.workers, w)
	m.team.run(w.ctx, "stream worker", func() error { return m.work(w) }, func(ok bool) {
		if !ok {
			m.failed(w)
		}
	})
}

func (m *mapper[A, B]) work(w *worker) error {
	idling := new(promise.Region).OpenShielded(new(promise.Locate(w.ctx))) // the input's end is what wakes it
	var result B
	for {
		j, ok := m.trade(&idling, w, result)
		if !ok {
			return nil
		}
		var err error
		if result, err = m.fn(w.ctx, j.item); err != nil {
			return err
		}
	}
}

// trade hands in the result of w's job, if it has one, and waits for the next.
func (m *mapper[A, B]) trade(idling *promise.Site, w *worker, result B) (j job[A], ok bool) {
	m.out.mu.Lock()
	defer m.out.mu.Unlock()
	if w.busy {
		m.complete(w, result)
	} else {
		m.summoned = false
	}
	for m.waiting.len == 0 {
		if m.allRead {
			return j, false
		}
		_ = m.idle.Await(idling, OpIdle, &m.out.mu)
		m.summoned = false
	}
	j = m.waiting.pop()
	if w.current, w.busy = j.number, true; j.number > m.failedAt {
		w.ctx.Cancel(errStageFailed)
	}
	m.summon()
	return j, true
}

func (m *mapper[A, B]) complete(w *worker, result B) {
	number := w.current
	if !m.ordered {
		number = m.out.claim()
	}
	m.out.fill(number, result)
	w.busy = false
	if m.inFlight--; m.out.pending < m.out.window {
		m.out.producers.WakeFront()
	}
}

// failed stops the input and the calls whose results can no longer be delivered.
func (m *mapper[A, B]) failed(w *worker) {
	m.feeder.Cancel(errStageFailed)
	m.out.mu.Lock()
	defer m.out.mu.Unlock()
	at := -1
	if m.ordered && w.busy {
		at = w.current
	}
	if !w.busy { // a hook's panic, perhaps on its way to an item
		m.summoned = false
	}
	m.summon()
	if at >= m.failedAt {
		return
	}
	m.failedAt = at
	for _, other := range m.workers {
		if other.current > at {
			other.ctx.Cancel(errStageFailed)
		}
	}
}
