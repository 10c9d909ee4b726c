package task

import (
	"context"

	"github.com/cotask/cotask/internal/always"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// A party is a group whose pieces are tasks. As their owner it settles every
// one, and sees each value either delivered or discarded.
type party struct {
	sched.Group
	tasks   taskList
	size    int
	claimed int  // how many of tasks are this party's
	bound   bool // some task has an executor of its own
	mode    failureMode
	contest *contest // nil unless racing, and then in place of mode
}

type taskList interface {
	at(i int) sched.Runnable // nil for a nil task
	forget()
}

type partyOf[J Joinable] struct {
	party
	list []J
}

func newParty[J Joinable](tasks []J, mode failureMode) *party {
	p := &partyOf[J]{list: tasks}
	p.tasks, p.size, p.mode = p, len(tasks), mode
	return &p.party
}

func (p *partyOf[J]) forget() { p.list = nil }

func (p *partyOf[J]) at(i int) sched.Runnable {
	if Joinable(p.list[i]) == nil {
		return nil
	}
	return p.list[i].runnable()
}

// await runs the tasks and returns the combinator's error, or raises its panic.
// If it returns nil, the caller delivers the values that were not discarded.
func (p *party) await(ctx context.Context, call string, op promise.Op) error {
	concluded := false
	defer func() {
		if !concluded {
			p.unwind(ctx)
		}
	}()
	p.claim(call)
	at, err := promise.AwaitTransform(ctx, op)
	p.Open(at.Site, false)
	switch {
	case err != nil:
		p.refuse(err)
	case p.contest != nil:
		p.contest.run()
	default:
		p.Plan(sched.Plan{Work: p, Pieces: p.size, Window: p.size, Bound: p.bound, OwnerRuns: p.mode.ownerRuns()})
		p.Run(op)
	}
	ended := p.conclude()
	concluded = true
	_, err = ended.Raise()
	return err
}

func (p *party) claim(call string) {
	var frames sched.Slab
	for ; p.claimed < p.size; p.claimed++ {
		t := p.tasks.at(p.claimed)
		if t == nil {
			panic("task: " + call + " of a nil task")
		}
		core := t.Core()
		core.Claim(call, frames.Next(p.size-p.claimed))
		p.bound = p.bound || core.Binding() != nil
	}
}

// These three are the sched.Work of a party that is not racing.

func (p *party) Worker() sched.Worker                      { return p }
func (p *party) Begin(i int) (sched.Runnable, *sched.Site) { return p.tasks.at(i), &p.Inner }

func (p *party) End(_ int, t sched.Runnable) {
	if o := t.Outcome(); o.Err() != nil {
		p.mode.failed(&p.Group, t.Core().Name(), 0, o)
	}
}

// refuse settles the tasks without running them.
func (p *party) refuse(why error) {
	ctx := p.Outer.Context()
	p.Failures().Add(ctx, sched.Real(sched.Failed(why), ctx))
	p.skipUnsettled(why)
}

func (p *party) skipUnsettled(why error) {
	always.Each(p.claimed, func(i int) {
		if t := p.tasks.at(i); !t.Core().Frame().Settled() {
			defer func() {
				if o := t.Outcome(); o.Unwound() { // in Finally
					p.Failures().Add(p.Outer.Context(), o)
				}
			}()
			t.Skip(&p.Outer, why, nil)
		}
	})
}

func (p *party) conclude() sched.Outcome {
	if p.contest != nil && p.contest.conclude() || p.contest == nil && p.mode.excuses(&p.Group) {
		p.close()
		return sched.Failed(nil)
	}
	p.discardAll()
	p.close()
	return p.Failure()
}

// unwind is conclude for an owner that is panicking or exiting, and so can be
// told nothing.
func (p *party) unwind(ctx context.Context) {
	if p.Above() == nil {
		if ctx == nil { // which is the panic
			ctx = context.Background()
		}
		p.Open(sched.Locate(ctx), false)
	}
	defer p.Failures().Log(p.Outer.Context())
	defer p.close()
	defer p.discardAll()
	p.skipUnsettled(sched.ErrInterrupted)
}

func (p *party) discardAll() {
	always.Each(p.claimed, func(i int) {
		if t := p.tasks.at(i); t.Outcome().Err() == nil {
			p.Failures().Record(t.Core().Name(), 0, t.Discard(), context.Background())
		}
	})
}

func (p *party) close() {
	p.Close()
	if p.contest != nil {
		p.contest.close()
	}
	p.claimed = 0
	p.tasks.forget() // a context that was kept points into p
}
