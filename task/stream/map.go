package stream

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/always"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/trycontainer"
)

// Map returns the stream of fn's results on the items of in, in the same order.
// At most limit items have been read and not yet delivered, so at most that many
// calls run at once. They run on goroutines of their own, whatever the loop does.
//
// When a call fails, the results before it are still delivered, the calls after it
// are cancelled, and the stream ends with every real failure. fn gets each item that
// was read, if need be with a cancelled context, so it can always release one.
//
// Each call has a context of its own, which ends when the loop has finished with its
// result, unless it calls task.Keep.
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
	return stage(produce(ctx, name, spec.limit, opts, func(ctx context.Context, out *producer[B]) error {
		m := &mapper[A, B]{mapSpec: spec, out: out, team: newTeam(promise.Locate(ctx)), failedAt: math.MaxInt}
		return m.run()
	}), spec.in)
}

// A mapper is one goroutine that reads the input, and workers that are started as
// they turn out to be needed. While an item waits, a worker is on its way to it, and
// that one sends for the next. So quick calls share a worker, and slow ones do not.
type mapper[A, B any] struct {
	mapSpec[A, B]
	out      *producer[B]
	team     *team
	stopFeed func()

	// Guarded by out.mu.
	waiting  fifo[job[A]]
	inFlight int // waiting or running
	read     int
	allRead  bool
	failedAt int // the calls after this one are cancelled
	workers  []*worker
	summoned bool // a worker is on its way
}

type job[A any] struct {
	number int
	item   A
}

type worker struct {
	number int             // of its job
	call   *promise.Region // nil unless it has one
}

func (m *mapper[A, B]) run() error {
	ctx := m.team.site.Context()
	var feeder promise.Site
	feeder, m.stopFeed = cancellable(m.team.site)
	_, stop := m.out.watch(ctx)
	defer stop()
	cancelAll := func() { m.cancelAfter(-1) }
	defer promise.AfterFunc(ctx, cancelAll)()

	m.team.help(feeder, m.feed, m.fed)
	m.team.join(cancelAll)

	// After a cancellation no worker is sent for, and the items that are left come here.
	always.While(func() bool {
		if m.waiting.len > 0 {
			m.work(new(worker))
		}
		return m.waiting.len > 0
	})
	return m.team.result()
}

func (m *mapper[A, B]) feed(ctx context.Context) error {
	site, stop := m.out.watch(ctx)
	defer stop()
	hasPlace := func() bool { return m.inFlight < m.limit }
	return pull(ctx, m.in, func(item A) error {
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
	m.out.idle.WakeAll()
}

// summon sees to it that a worker is on its way, if an item waits. out.mu is held.
func (m *mapper[A, B]) summon() {
	if m.summoned || m.waiting.len == 0 || m.team.site.Context().Err() != nil {
		return
	}
	m.summoned = true
	if m.out.idle.WakeFront() {
		return
	}
	w := new(worker)
	m.workers = append(m.workers, w)
	m.team.help(m.team.site, func(context.Context) error { m.work(w); return nil }, nil)
}

// work makes calls until there are no more to make, or one fails.
func (m *mapper[A, B]) work(w *worker) {
	var result B
	var err error
	finished := false
	defer func() {
		switch {
		case err != nil:
			m.failed(w, trycontainer.Of(struct{}{}, err))
		case !finished:
			m.failed(w, m.team.site.Recovered(recover()))
		}
	}()
	for err == nil {
		item, ctx := m.trade(w, result)
		if finished = ctx == nil; finished {
			break
		}
		result, err = m.fn(ctx, item)
	}
}

// trade hands in the result of w's job, if it has one, and waits for the next.
// It returns a nil context if there will be none.
func (m *mapper[A, B]) trade(w *worker, result B) (item A, ctx context.Context) {
	m.out.mu.Lock()
	defer m.out.mu.Unlock()
	if w.call != nil {
		m.complete(w, result)
	} else {
		m.summoned = false
	}
	for m.waiting.len == 0 {
		if m.allRead || m.out.idle.Await(&m.team.site, OpIdle, &m.out.mu) != nil {
			return item, nil
		}
		m.summoned = false
	}
	j := m.waiting.pop()
	call, site := m.out.openCall(&m.team.site)
	if w.number, w.call = j.number, call; j.number > m.failedAt || m.team.site.Context().Err() != nil {
		m.cancel(w)
	}
	m.summon()
	return j.item, site.Context()
}

func (m *mapper[A, B]) complete(w *worker, result B) {
	number := w.number
	if !m.ordered {
		number = m.out.claim()
	}
	m.out.fill(number, result, w.call)
	w.call = nil
	if m.inFlight--; m.out.pending < m.out.window {
		m.out.producers.WakeFront()
	}
}

// failed ends w, and stops the input and the calls whose results cannot be delivered now.
func (m *mapper[A, B]) failed(w *worker, o promise.Outcome) {
	after, ctx := -1, m.team.site.Context()
	if w.call != nil { // else it was a hook that panicked
		defer abandon(w.call)
		if ctx = w.call.Context(); m.ordered {
			after = w.number
		}
	}
	m.team.record(ctx, o)
	m.cancelAfter(after)

	m.out.mu.Lock()
	defer m.out.mu.Unlock()
	m.summoned = m.summoned && w.call != nil
	m.summon()
}

func (m *mapper[A, B]) cancelAfter(number int) {
	m.stopFeed()
	m.out.mu.Lock()
	defer m.out.mu.Unlock()
	if number >= m.failedAt {
		return
	}
	m.failedAt = number
	for _, w := range m.workers {
		if w.call != nil && w.number > number {
			m.cancel(w)
		}
	}
}

func (m *mapper[A, B]) cancel(w *worker) {
	w.call.Signal().Cancel(cmp.Or(cancel.Err(m.team.site.Context()), errStageFailed))
}
