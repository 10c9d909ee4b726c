package task

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/failure/unwind"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// A party is the group of a combinator that is given tasks. As their owner it gives every task a
// result, and sees each value either delivered or discarded.
type party struct {
	sched.Runners
	rule
	tasks []*sched.Task // those that it has claimed
	contest
}

// A rule is what sets one combinator apart from another.
type rule struct {
	mode failureMode

	// These are for the racing forms.
	need    int           // how many values win
	mayFail int           // how many more tasks may fail before the race is lost
	delay   time.Duration // between starts; the tasks all start at once unless it is positive
}

var parties = sync.Pool{New: func() any { return new(party) }}

// maxRecycled keeps the pool from holding on to the slices of a wide party.
const maxRecycled = 128

// framesAtOnce is how many frames share an allocation. A context that is kept holds on to them all.
const framesAtOnce = 6

// await runs the tasks by a rule. It returns the combinator's error, or raises its panic. If it
// returns nil, the caller delivers the values. In a race, await calls won with each winner's index.
func await[J Joinable](ctx context.Context, call string, tasks []J, r rule, won func(i int)) error {
	if len(tasks) == 0 && r.mode != racing {
		return nil
	}
	recycles := len(tasks) <= maxRecycled && sched.MayRecycle()
	var p *party
	if recycles {
		p = parties.Get().(*party)
	} else {
		p = new(party)
	}
	p.rule, p.tasks = r, slices.Grow(p.tasks, len(tasks))
	concluded := false
	defer func() {
		if !concluded {
			p.giveUp(ctx)
		}
	}()
	var frames []sched.Frame
	for i, t := range tasks {
		if i%framesAtOnce == 0 {
			frames = make([]sched.Frame, min(len(tasks)-i, framesAtOnce))
		}
		p.claim(call, t, &frames[i%framesAtOnce])
	}
	err := p.run(ctx)
	concluded = true
	p.close()

	if err == nil {
		for _, i := range p.winners {
			won(i)
		}
	}
	if recycles && !p.hedgeFired {
		p.recycle()
	}
	return sched.Raise(err)
}

func (p *party) claim(call string, t Joinable, f *sched.Frame) {
	var core *sched.Task
	if t != nil {
		core = t.core()
	}
	core.Claim(call, f)
	p.tasks = append(p.tasks, core)
}

// run runs the tasks, and discards the values that are not going to be delivered.
func (p *party) run(ctx context.Context) error {
	op, role := promise.OpJoin, sched.JoinRole
	if p.delay > 0 {
		op, role = promise.OpRace, sched.HedgeRole
	} else if p.mode == racing {
		op, role = promise.OpRace, sched.RaceRole
	}
	at, err := promise.AwaitTransform(ctx, op)
	site, n := sched.Site(at), len(p.tasks)
	p.Open(site, role)
	plan := sched.Plan{Work: p, Tasks: n, Limit: n, Bound: slices.ContainsFunc(p.tasks, (*sched.Task).IsBound), OwnerRuns: p.mode != keepGoing}
	if n > 0 {
		plan.Code = p.tasks[n-1].Code
	}
	switch {
	case err != nil:
		p.refuse(err)
	case p.mode == racing:
		p.race(site, plan)
	default:
		p.Run(site, string(op), plan)
	}
	if p.verdict == errLost && p.discardLosers() || p.mode.conclude(&p.Group) {
		return nil
	}
	discardAll(p.tasks, p.Failures())
	return p.TakeError()
}

// Worker, Begin and End make a party its own sched.Work.

func (p *party) Worker() sched.Worker { return p }

func (p *party) Begin(i int) (*sched.Task, context.Context) {
	if p.mode == racing {
		return p.tasks[i], p.enter(i)
	}
	return p.tasks[i], p.Context()
}

func (p *party) End(i int, t *sched.Task) {
	if p.mode == racing {
		p.judge(i, t)
	} else if t.Err != nil && !p.excuses(t) {
		p.mode.failed(&p.Group, t.Name, 0, t.Err)
	}
}

// excuses reports whether the error of t is no failure, because it only says that Until has closed a
// stream.Pipe whose loop runs in the party. A task that should have returned a value is never excused.
func (p *party) excuses(t *sched.Task) bool {
	_, isVoid := t.Promise.(interface{ Value() *struct{} })
	return isVoid && sched.IsDrainIn(p.Context(), t.Err)
}

func (p *party) close() {
	for _, e := range p.entrants {
		if e.region != nil {
			e.region.Close()
		}
	}
	p.Close()
}

func (p *party) recycle() {
	clear(p.tasks)
	clear(p.entrants)
	p.tasks, p.entrants, p.winners, p.verdict = p.tasks[:0], p.entrants[:0], p.winners[:0], nil
	p.Reset()
	parties.Put(p)
}

// refuse ends the tasks without running them.
func (p *party) refuse(why error) {
	p.Failures().Add(p.Outer, cancelerr.WithoutEchoes(why, p.Outer))
	p.skipRest(why)
}

func (p *party) skipRest(why error) {
	unwind.AlwaysEach(len(p.tasks), func(i int) {
		if t := p.tasks[i]; !t.Ended() {
			defer func() {
				if unwind.Is(t.Err) { // in a Finally function
					p.Failures().Add(p.Outer, t.Err)
				}
			}()
			t.Skip(p.Outer, why)
		}
	})
}

// giveUp tidies up for an owner that is panicking or exiting, and so can be told nothing.
func (p *party) giveUp(ctx context.Context) {
	if p.Region == nil {
		p.Open(sched.Locate(cmp.Or(ctx, context.Background())), sched.JoinRole) // a nil context may be what has panicked
	}
	defer p.LogFailures()
	defer p.close()
	defer discardAll(p.tasks, p.Failures())
	p.skipRest(sched.ErrInterrupted)
}

// discardAll discards the values of tasks that have ended, and adds whatever goes wrong to failures.
func discardAll(tasks []*sched.Task, failures *sched.Failures) {
	unwind.AlwaysEach(len(tasks), func(i int) {
		failures.Record(tasks[i].Name, 0, tasks[i].Discard(), context.Background())
	})
}
