package taskdebug

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/callsite"
	"github.com/cotask/cotask/internal/list"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

func (m *Monitor) queued(ctx context.Context, t promise.Info) {
	if !t.Unstarted { // it has been woken
		m.change(activity{state: Queued})
		return
	}
	r := &record{born: m.now()}
	r.describe(ctx, t)
	r.state, r.since = Queued, r.born
	sh := m.shard(t.ID)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if sh.queued == nil {
		sh.queued = make(map[uint64]*record)
	}
	sh.queued[t.ID] = r
}

func (m *Monitor) skipped(_ context.Context, t promise.Info, _ error) { m.dequeue(t.ID) }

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
		s = new(strand)
		r = &s.first
	case s.spare != nil:
		r, s.spare = s.spare, nil
	default:
		r = new(record)
	}
	if r.describe(ctx, t); isBranch {
		r.id, r.parent = max(rand.Uint64(), 1), t.ID
	}
	r.isBranch, r.born, r.state, r.since = isBranch, now, Running, now
	if r == &s.first || t.Executor != executor.Default() || sched.CurrentExecutor() != executor.Default() {
		if waited := m.dequeue(r.id); waited != nil {
			r.born, r.queued = waited.born, now-waited.born
		}
	}
	if r == &s.first {
		s.top, s.turnSince = r, now
		m.register(s)
	} else {
		s.mu.Lock()
		r.below, r.resume, s.top = s.top, s.top.activity, r
		r.below.become(activity{state: Parked, op: promise.OpAwait}, now)
		if r.hops() {
			s.turnSince = now
		}
		s.mu.Unlock()
	}
	if t.Executor != executor.Default() {
		pushLabels(ctx, t)
	}
	if !m.sweeping.Load() && !m.sweeping.Swap(true) {
		time.AfterFunc(sweepAfter, m.sweep)
	}
}

// hops reports whether r holds another turn than the task below it does.
func (r *record) hops() bool {
	return r.resume.state != Running || !sched.SameExecutor(r.executor, r.below.executor)
}

func (m *Monitor) register(s *strand) {
	m.mine.Set(s)
	sh := m.shard(s.first.id)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	sh.strands.Push(&s.node, s)
}

func (m *Monitor) finished(context.Context, promise.Info, error) {
	s := m.mine.Get()
	s.mu.Lock()
	r := s.top
	if s.top = r.below; s.top != nil {
		now := m.now()
		s.top.become(r.resume, now)
		if r.hops() {
			s.turnSince = now
		}
	}
	watch := r.cancellation
	s.mu.Unlock()

	watch.stop()
	if r.executor != executor.Default() {
		popLabels(r.ctx)
	}
	if r.below != nil {
		*r, s.spare = record{}, r
		return
	}
	m.mine.Clear()
	sh := m.shard(r.id)
	sh.mu.Lock()
	sh.strands.Remove(&s.node)
	sh.mu.Unlock()
}

func (m *Monitor) suspended(_ context.Context, t promise.Info, op promise.Op) {
	if op == promise.OpTurn || op == promise.OpYield {
		m.change(activity{state: Queued})
	} else {
		m.change(activity{state: Parked, op: op, blocker: t.Blocker})
	}
}

func (m *Monitor) resumed(context.Context, promise.Info) { m.change(activity{state: Running}) }

// change sets the activity of the task that runs on this goroutine, if one does.
func (m *Monitor) change(a activity) {
	if s := m.mine.Get(); s != nil {
		now := m.now()
		s.mu.Lock()
		s.top.become(a, now)
		s.turnSince = now
		s.mu.Unlock()
	}
}

// A keep is a task.Keep that has yet to be released.
type keep struct {
	node  list.Node[keep]
	task  string
	id    uint64
	site  callsite.Site
	since time.Duration
}

func (m *Monitor) kept(_ context.Context, t promise.Info) (released func()) {
	k, sh := &keep{task: t.Name, id: t.ID, site: callsite.Here(), since: m.now()}, m.shard(t.ID)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	sh.keeps.Push(&k.node, k)
	return func() {
		sh.mu.Lock()
		defer sh.mu.Unlock()
		sh.keeps.Remove(&k.node)
	}
}
