package sched

import (
	"context"
	"math"
	"sync/atomic"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/container"
)

// A Group is a region whose owner waits for everything that is started in it. Every combinator,
// scope and stage of a stream has one. Its work is either jobs, which Go and Submit add one by one,
// or numbered tasks that Runners take.
type Group struct {
	*Region
	Outer context.Context // the owner's
	Limit

	partOf   partOf
	failures atomic.Pointer[Failures] // nil while nothing has failed

	// The Limit's mutex guards these, once work has been added.
	sealed  bool
	jobs    container.List[Job] // those that Go and Submit have added
	joiners WaitList[struct{}]
}

// Open readies g for an owner at s, with no limit. role is one of the roles of a group. The owner
// must call Join and then Close.
//
// In a race each task has a region of its own, so that the winner is not cancelled with the
// losers. The group itself then needs no cancellation, and has none.
func (g *Group) Open(s Site, role Role) {
	g.Region, g.Outer, g.partOf = new(Region), s.ctx, s.goroutine.partOf
	if role == RaceRole || role == HedgeRole {
		g.linkRegion(s)
	} else {
		g.Region.Open(s)
	}
	g.Role = role
	g.size, g.running, g.sealed = math.MaxInt, 1, false // the owner counts as running until Seal
}

// Reset makes a group that has been closed let go of its context and its failures, for the sake of
// whoever recycles it.
func (g *Group) Reset() {
	g.Region, g.Outer, g.joiners.noBubble = nil, nil, true
	g.ForgetFailures()
}

// Outlive says that the work in g may outlive the call that opened it, and so does not count
// as work of the member or the shared work which that call is in. Call it straight after Open.
func (g *Group) Outlive() {
	g.partOf = partOf{}
	g.changeEnv(func(e *env) { e.shared, e.earlyHolds = nil, true }) // the frames around g may end before its work does
}

// Go starts a job in g, or queues it if g has no slot for it. Unless the task is bound, it runs on
// the executor inherited. Go reports false, and does nothing, if g has finished.
func (g *Group) Go(j *Job, inherited executor.Executor) bool {
	p := g.prepare(j, inherited)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.running == 0 {
		return false
	}
	g.accept(j, p)
	return true
}

// prepare readies j to run in g. It returns the job's Slot, or nil if g's tasks have none.
func (g *Group) prepare(j *Job, inherited executor.Executor) (p *Slot) {
	j.group = g
	whole := g.partOf
	if g.hasSlots() {
		p = &Slot{limit: &g.Limit, job: j, state: gone, atWork: true, working: 1}
		whole.member = p
		if site := Locate(j.Context); site.Hooks() != nil {
			j.Context = site.with(func(e *env) { e.slot = p })
		}
	}
	j.prepare(inherited, whole, p != nil)
	return p
}

// accept counts j in, and starts or queues it. The mutex is held.
func (g *Group) accept(j *Job, p *Slot) {
	g.running++
	g.jobs.Push(&j.node, j)
	if p != nil {
		p.seat()
		g.admit()
		return
	}
	g.taken++
	j.tookSlot = true
	g.partOf.addWorking(1)
	j.launch()
}

// leave counts out a job that has ended.
func (g *Group) leave(j *Job) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.jobs.Remove(&j.node)
	if g.running == 1 {
		g.joiners.readyAll()
	}
	if p := g.slotOf(j); p != nil {
		p.become(gone)
	} else {
		if j.tookSlot {
			g.taken--
		}
		j.state.addWorking(-1)
	}
	if j.KeepsSlot {
		g.taken++
	}
	g.admit()
	j.state.turn.end()
	g.finishOne()
}

// slotOf returns the Slot of j under g's limit, or nil.
func (g *Group) slotOf(j *Job) *Slot {
	if p, ok := j.state.member.(*Slot); ok && p.limit == &g.Limit {
		return p
	}
	return nil
}

// finishOne counts out one piece of work, and wakes the joiners if it was the last. The mutex is held.
func (g *Group) finishOne() {
	g.running--
	if g.running == 0 {
		g.joiners.WakeAll()
	}
}

// Seal says that the owner will add no more work. The work in g may still add more.
func (g *Group) Seal() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.seal()
}

func (g *Group) seal() {
	if g.sealed {
		return
	}
	g.sealed = true
	if g.lines != nil {
		for p := range g.byState[submitting].All {
			if !p.isInsider {
				p.become(gone)
			}
		}
	}
	g.finishOne()
}

// Join seals g, and parks until everything in it has ended, whether or not s is cancelled.
func (g *Group) Join(s Site, op string) {
	g.mu.Lock()
	g.seal()
	if g.running == 0 {
		g.mu.Unlock()
		return
	}
	_, _ = g.joiners.Wait(&g.mu, Wait[struct{}]{Site: s, Op: op, Blocker: (*Members)(&g.Frame), Insist: true, Idle: true})
}

// Members is the frame of a group, as the Blocker of the owner's wait.
type Members Frame

// Holder implements Blocker. No one task holds up the wait.
func (*Members) Holder() uint64 { return 0 }

// Failures returns the failures of g's tasks. The first call marks g as failed.
func (g *Group) Failures() *Failures {
	if g.failures.Load() == nil {
		g.failures.CompareAndSwap(nil, new(Failures))
	}
	return g.failures.Load()
}

// Failed reports whether any task in g has failed or been cancelled.
func (g *Group) Failed() bool { return g.failures.Load() != nil }

// Record is Failures.Record for a task that ran in g, under ctx.
func (g *Group) Record(ctx context.Context, task string, item int, err error) (isReal bool) {
	failures := g.Failures()
	if err == context.Canceled && g.Err() == err { // by far the commonest echo
		return false
	}
	return failures.Record(task, item, err, g.Outer, g.Context(), ctx)
}

// LogFailures logs the failures that nobody has taken. It is for an owner that may be panicking or exiting.
func (g *Group) LogFailures() {
	if g.Failed() {
		g.Failures().Log(g.Outer)
	}
}

// ForgetFailures is for failures that have been delivered in some other way. g has then not failed.
func (g *Group) ForgetFailures() {
	if failures := g.failures.Swap(nil); failures != nil {
		failures.overdue.Stop()
	}
}

// TakeError returns how a group that has failed ends: with its real failures, which it removes, or,
// only if there are none, with the cancellation.
func (g *Group) TakeError() error {
	if err := g.Failures().Take(g.Outer); err != nil {
		return err
	}
	return g.Failures().Cancellation(g.Outer)
}
