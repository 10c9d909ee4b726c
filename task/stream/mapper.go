package stream

import (
	"cmp"
	"context"
	"math"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/always"
	"github.com/cotask/cotask/internal/fifo"
	"github.com/cotask/cotask/internal/lazyctx"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/trycontainer"
)

// A mapper is one goroutine that reads the input, and workers that are started as
// they turn out to be needed. While an item waits, a worker is on its way to it, and
// that one sends for the next. So quick calls share a worker, and slow ones do not.
type mapper[A, B any] struct {
	mapSpec[A, B]
	out      *producer[B]
	team     *team
	stopFeed func()

	// Guarded by out.mu.
	calls    func() *sched.Region
	waiting  fifo.Queue[job[A]]
	inFlight int // waiting or running
	read     int
	allRead  bool
	failedAt int // the calls after this one are cancelled
	workers  []*worker
	summoned int // at most the number of workers on their way
}

type job[A any] struct {
	number int
	item   A
}

type worker struct {
	number int           // of its job
	call   *sched.Region // nil unless it has one
}

func (spec mapSpec[A, B]) run(ctx context.Context, out *producer[B]) error {
	site := sched.Locate(ctx)
	feeder, stopFeed := cancellable(site)
	m := &mapper[A, B]{mapSpec: spec, out: out, team: newTeam(site), stopFeed: stopFeed, calls: out.calls(site), failedAt: math.MaxInt}
	_, stop := out.watch(ctx)
	defer stop()
	cancelAll := func() { m.cancelAfter(-1) }
	defer sched.AfterFunc(ctx, cancelAll)()

	m.team.help(feeder, m.feed, m.fed)
	m.team.join()

	// After a cancellation no worker is sent for, and the items that are left come here.
	always.While(func() bool {
		left := m.hasWaiting()
		if left {
			m.work(new(worker))
		}
		return left
	})
	return m.team.result()
}

func (m *mapper[A, B]) hasWaiting() bool {
	m.out.mu.Lock()
	defer m.out.mu.Unlock()
	return m.waiting.Len() > 0
}

func (m *mapper[A, B]) feed(ctx context.Context) error {
	site, stop := m.out.watch(ctx)
	defer stop()
	return pull(ctx, m.in, func(item A) error {
		m.out.mu.Lock()
		m.add(item)
		m.out.mu.Unlock()
		return m.out.awaitRoom(site, m.hasPlace)
	})
}

// add makes a job of item. out.mu is held.
func (m *mapper[A, B]) add(item A) {
	if m.ordered {
		m.out.claim()
	}
	m.waiting.Push(job[A]{m.read, item})
	m.read++
	m.out.pending++
	m.inFlight++
	m.summon()
}

func (m *mapper[A, B]) hasPlace() bool { return m.inFlight < m.limit }

func (m *mapper[A, B]) fed(bool) {
	m.out.mu.Lock()
	defer m.out.mu.Unlock()
	m.allRead = true
	m.out.idle.WakeAll()
}

// summon sees to it that a worker is on its way, if an item waits. out.mu is held.
//
// Of the idle ones it wakes one for each item. A processor with nothing to do sleeps
// before it takes the goroutine that was woken last from a busy one, but not the others.
func (m *mapper[A, B]) summon() {
	for m.summoned < m.waiting.Len() && m.out.idle.WakeFront() {
		m.summoned++
	}
	if m.summoned > 0 || m.waiting.Len() == 0 || m.team.site.Context().Err() != nil {
		return
	}
	m.summoned++
	w := new(worker)
	m.workers = append(m.workers, w)
	m.team.help(m.team.site, func(context.Context) error { m.work(w); return nil }, nil)
}

// work makes calls until there are no more to make, or one fails.
func (m *mapper[A, B]) work(w *worker) {
	var result B
	var err error
	finished := false
	defer m.catch(w, &err, &finished)
	for err == nil {
		item, ok := m.trade(w, result)
		if finished = !ok; finished {
			break
		}
		result, err = m.fn(w.call.Context(), item)
	}
}

// catch must be deferred directly. It fails w if it ended with an error, a panic or Goexit.
func (m *mapper[A, B]) catch(w *worker, err *error, returned *bool) {
	switch {
	case *err != nil:
		m.failed(w, trycontainer.Of(struct{}{}, *err))
	case !*returned:
		m.failed(w, m.team.site.Frame().Recovered(recover()))
	}
}

// trade hands in the result of w's job, if it has one, and waits for the next.
// It returns false if there will be none.
func (m *mapper[A, B]) trade(w *worker, result B) (item A, ok bool) {
	m.out.mu.Lock()
	defer m.out.mu.Unlock()
	if w.call != nil {
		m.complete(w, result)
	} else {
		m.arrive()
	}
	for m.waiting.Len() == 0 {
		if m.allRead || m.out.idle.Await(&m.team.site, OpIdle, &m.out.mu) != nil {
			return item, false
		}
		m.arrive()
	}
	if item = m.take(w); m.team.site.Context().Err() != nil {
		m.cancel(w)
	}
	return item, true
}

// arrive records that a summoned worker is now running, so that summon may start another.
// out.mu is held.
func (m *mapper[A, B]) arrive() {
	m.summoned = max(m.summoned-1, 0) // WakeAll sends workers that were not counted
}

// take gives w the oldest job that waits, and returns its item. out.mu is held.
func (m *mapper[A, B]) take(w *worker) A {
	j := m.waiting.Pop()
	if w.number, w.call = j.number, m.calls(); j.number > m.failedAt {
		m.cancel(w)
	}
	m.summon()
	return j.item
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
func (m *mapper[A, B]) failed(w *worker, o sched.Outcome) {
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
	if w.call == nil {
		m.summoned = 0 // it may have been on its way
	}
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
	w.call.Cancel(lazyctx.Because(cmp.Or(cancel.Err(m.team.site.Context()), errStageFailed)))
}
