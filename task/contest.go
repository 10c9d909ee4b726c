package task

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cotask/cotask/internal/always"
	"github.com/cotask/cotask/internal/report"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// A contest is the state of a party in Race, Any, Quorum or Hedge.
type contest struct {
	mu       sync.Mutex
	entrants []entrant
	winners  []int // in finishing order
	verdict  error // why the rest must stop; once it is set, winners does not change

	hedge        *time.Timer // starts one more task
	hedgeFired   bool        // the callback of hedge may come late, so the party cannot be recycled
	hedgeStopped func()      // tells a test scheduler
}

// An entrant is one task's part in a contest. It has a region of its own, so that a winner which
// keeps its context is not cancelled with the losers.
type entrant struct {
	region *sched.Region // nil until the task begins
	won    bool
}

var errLost = sched.Because(errors.New("the race is over, and another task has won"))

// race runs the tasks, and returns when all have ended.
func (p *party) race(at sched.Site, plan sched.Plan) {
	n := len(p.tasks)
	switch {
	case n < p.need:
		p.refuse(fmt.Errorf("%w: %d given, %d needed", ErrNoTasks, n, p.need))
		return
	case p.need == 0:
		p.verdict = errLost
		p.skipRest(errLost)
		return
	case p.delay > 0 && n > 1:
		plan.Limit = 1
		defer p.stopHedge()
	}
	p.entrants, plan.Work = slices.Grow(p.entrants, n)[:n], (*racers)(p)
	p.runners.Run(&p.Group, at, string(promise.OpRace), plan)
}

// startHedge has one more task start after the delay. p.mu is held.
func (p *party) startHedge(at sched.Site) {
	if p.hedge == nil || at.Scheduled() {
		p.hedge = time.AfterFunc(p.delay, at.Callback(p.runners.Widen))
	} else {
		p.hedge.Reset(p.delay)
	}
	p.hedgeStopped = at.Timer(p.delay)
}

func (p *party) stopHedge() {
	p.hedgeFired = !p.hedge.Stop() || p.hedgeFired
	p.hedgeStopped()
}

// racers is a party as the sched.Work of a race.
type racers party

func (r *racers) Worker() sched.Worker { return r }

func (r *racers) Begin(i int) sched.Assignment {
	p := (*party)(r)
	a, at := sched.Assignment{Task: p.tasks[i], Context: p.Context()}, sched.Locate(p.Context())
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.delay > 0 && i > 0 {
		a.Withdrawn = cmp.Or(p.verdict, at.Err())
		if a.Withdrawn != nil {
			return a
		}
		a.Task.NeedOptions().IsHedge = true
		p.stopHedge()
	}
	if p.delay > 0 && len(p.tasks) > 1 {
		p.startHedge(at)
	}
	region := new(sched.Region)
	region.Open(at)
	if p.verdict != nil {
		region.Cancel(p.verdict)
	}
	p.entrants[i].region, a.Context = region, region.Context()
	return a
}

func (r *racers) End(i int, t *sched.Task) {
	p := (*party)(r)
	p.mu.Lock()
	defer p.mu.Unlock()
	e, o := &p.entrants[i], t.Outcome
	switch {
	case o.Err() == nil && p.verdict == nil:
		e.won, p.winners = true, append(p.winners, i)
		if len(p.winners) == p.need {
			p.decide(errLost)
		}
	case o.Err() == nil, !o.Unwound() && (p.verdict == errLost || e.region == nil && p.verdict != nil):
		// It comes too late to matter, or the verdict has withdrawn it.
	case p.Record(t.Frame(), t.Name, 0, o).Err() != nil && p.verdict == nil:
		p.mayFail--
		if p.mayFail < 0 || o.Unwound() {
			p.decide(sched.SiblingFailed(t.Name, o))
		}
	}
}

// decide cancels all but the winners. p.mu is held.
func (p *party) decide(why error) {
	p.verdict = why
	for _, e := range p.entrants {
		if e.region != nil && !e.won {
			e.region.Cancel(why)
		}
	}
}

// concludeRace reports whether the race has been won. If so, it discards the values of the losers.
func (p *party) concludeRace() bool {
	if p.verdict != errLost {
		return false
	}
	always.Each(len(p.entrants), func(i int) {
		if p.entrants[i].won {
			return
		}
		if o := p.tasks[i].Promise.Discard(); o.Unwound() {
			p.Failures().Add(p.Outer, o)
		} else if o.Err() != nil { // an Undo's, which must not cost the caller the winner's value
			report.Failure(p.Outer, p.tasks[i].Name, o.Err())
		}
	})
	return !p.Failed() || !p.Failures().Unwound()
}
