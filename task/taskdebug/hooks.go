package taskdebug

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/observe/outcome"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

func (m *Monitor) queued(ctx context.Context, t promise.Info) {
	if !t.Unstarted { // it has been woken
		m.change(activity{state: Queued}, 0)
		return
	}
	r := &record{course: course{born: m.now()}}
	r.describe(ctx, t)
	r.become(activity{state: Queued}, r.born)
	defer m.stir()
	sh := m.shard(t.ID)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if sh.queued == nil {
		sh.queued = make(map[uint64]*record)
	}
	sh.queued[t.ID] = r
}

// skipped adds a task to its request if it had been queued. One that was never needed, as a hedge
// may not be, would only be clutter.
func (m *Monitor) skipped(ctx context.Context, t promise.Info, err error) {
	parent := sched.Locate(ctx).Task()
	queued, q := m.dequeue(t.ID), m.requestOf(parent)
	m.stir()
	if queued == nil || q == nil {
		return
	}
	r, now := *queued, m.now() // a snapshot may be reading the other
	r.countTime(now)
	e := ending{course: r.course, at: now, kind: outcome.Canceled, err: err, cause: cancel.Err(ctx)}
	q.add(parent, &e, m.account(r.name, now), q.begun.Add(1) <= mostTasks, nil)
}

// dequeue returns the record of a task that was queued, or nil.
func (m *Monitor) dequeue(id uint64) *record {
	sh := m.shard(id)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	r := sh.queued[id]
	delete(sh.queued, id)
	return r
}

func (m *Monitor) started(ctx context.Context, t promise.Info) context.Context {
	m.push(ctx, t, false)
	return ctx
}

func (m *Monitor) branched(ctx context.Context, t promise.Info) (ended func()) {
	if s := m.mine.Get(); s != nil && s.top.id == t.ID {
		return nil // the task's own goroutine
	}
	m.push(ctx, t, true)
	return func() { m.finished(ctx, t, nil) }
}

func (m *Monitor) push(ctx context.Context, t promise.Info, isBranch bool) {
	now, s := m.now(), m.mine.Get()
	var r *record
	switch {
	case s == nil:
		s = spareStrands.Get().(*strand)
		r = &s.first
	case s.spare != nil:
		r, s.spare = s.spare, nil
	default:
		r = new(record)
	}
	r.describe(ctx, t)
	if isBranch {
		r.id, r.parent = max(rand.Uint64(), 1), t.ID
	}
	r.frame, r.isBranch, r.born, r.began = sched.Locate(ctx).Task(), isBranch, now, now
	if r == &s.first || t.Executor != executor.Default() || sched.CurrentExecutor() != executor.Default() {
		if waited := m.dequeue(r.id); waited != nil {
			r.born = waited.born
			r.become(activity{state: Queued}, r.born)
		}
	}
	r.become(activity{state: Running}, now)
	if !isBranch {
		m.join(r)
	}
	if r == &s.first {
		m.register(ctx, s, now)
	} else {
		s.mu.Lock()
		r.below, r.resume, r.depth, s.top = s.top, s.top.activity, s.watched.Depth, r
		s.awaits++
		r.below.become(activity{state: Parked, op: promise.OpAwait}, now)
		if r.hops() {
			s.move(now)
		}
		s.mu.Unlock()
	}
	s.watched.Task = r.frame
	m.stir()
}

// hops reports whether r holds another turn than the task below it does.
func (r *record) hops() bool {
	return r.resume.state != Running || !errtree.SameValue(r.executor, r.below.executor)
}

// register makes s, which has its first record, the strand of this goroutine.
func (m *Monitor) register(ctx context.Context, s *strand, now time.Duration) {
	m.mine.Set(s)
	s.watched = sched.WatchedGoroutines.Get()
	if s.watched == nil {
		s.ownSlot = takeSlot(s.first.id)
		s.watched, s.own = &s.own, sched.Watched{ID: s.first.id, Label: s.ownSlot.number}
		sched.WatchedGoroutines.Set(s.watched)
		s.ownSlot.setLabels(ctx)
	}
	s.first.depth = s.watched.Depth
	sh := m.shard(s.first.id)
	s.mu.Lock()
	s.top, s.turnSince, s.shard = &s.first, now, sh
	s.strandState = strandState{user: s.first.id, goroutine: s.watched.ID, slot: s.watched.Label}
	s.mu.Unlock()
	sh.mu.Lock()
	defer sh.mu.Unlock()
	sh.strands.Push(&s.node, s)
}

func (m *Monitor) finished(ctx context.Context, _ promise.Info, err error) {
	s, now := m.mine.Get(), m.now()
	s.mu.Lock()
	r := s.top
	s.top = r.below
	if s.top == nil {
		s.strandState = strandState{}
	} else {
		s.top.become(r.resume, now)
		if r.hops() {
			s.move(now)
		}
	}
	watch := r.cancellation
	s.mu.Unlock()

	m.stir()
	watch.stop()
	r.countTime(now)
	if !r.isBranch && !r.isOwnPage {
		m.conclude(ctx, r, err, now)
	}
	if r.below != nil {
		s.watched.Task = r.below.frame
		*r, s.spare = record{}, r
		return
	}
	if s.watched == &s.own {
		sched.WatchedGoroutines.Clear()
		relabel(ctx)
		s.ownSlot.free()
	}
	m.mine.Clear()
	sh := m.shard(r.id)
	sh.mu.Lock()
	sh.strands.Remove(&s.node)
	sh.mu.Unlock()
	s.first, s.own, s.watched, s.ownSlot = record{}, sched.Watched{}, nil, nil
	spareStrands.Put(s)
}

func (m *Monitor) suspended(ctx context.Context, t promise.Info, op promise.Op) {
	if op == promise.OpTurn || op == promise.OpYield {
		m.change(activity{state: Queued}, 1)
	} else {
		m.change(activity{state: Parked, op: op, blocker: t.Blocker, under: ctx}, 1)
	}
}

func (m *Monitor) resumed(context.Context, promise.Info) { m.change(activity{state: Running}, -1) }

// change sets the activity of the task that runs on this goroutine, if one does. waits is 1 if
// the task enters a wait, and -1 if it leaves one.
func (m *Monitor) change(a activity, waits int32) {
	s := m.mine.Get()
	if s == nil {
		return
	}
	now := m.now()
	s.mu.Lock()
	s.top.waits += waits
	if a.state == Running && s.top.waits > 0 { // it is back in task.Blocking, and has no turn
		a = activity{state: Parked, op: promise.OpBlocking}
	}
	s.top.become(a, now)
	s.move(now)
	s.mu.Unlock()
	m.stir()
}

func (m *Monitor) retried(ctx context.Context, t promise.Info, _ int, err error) {
	if q := m.requestOf(sched.Locate(ctx).Task()); q != nil {
		q.retried(t.ID, m.now(), err)
	}
}
