package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cotask/cotask/internal/failure/report"
	"github.com/cotask/cotask/internal/failure/unwind"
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
	p.entrants = slices.Grow(p.entrants, n)[:n]
	p.Run(at, string(promise.OpRace), plan)
}

// startHedge has one more task start after the delay. p.mu is held.
func (p *party) startHedge(at sched.Site) {
	if p.hedge == nil || at.Scheduled() {
		p.hedge = time.AfterFunc(p.delay, at.Callback(p.Widen))
	} else {
		p.hedge.Reset(p.delay)
	}
	p.hedgeStopped = at.Timer(p.delay)
}

func (p *party) stopHedge() {
	p.hedgeFired = !p.hedge.Stop() || p.hedgeFired
	p.hedgeStopped()
}

// enter returns the context for task i of a race. It withdraws a hedge that is no longer of use.
func (p *party) enter(i int) context.Context {
	t, at := p.tasks[i], sched.Locate(p.Context())
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.delay > 0 && i > 0 {
		t.Withdraw(cmp.Or(p.verdict, at.Err()))
		if t.Err != nil {
			return p.Context()
		}
		t.NeedOptions().IsHedge = true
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
	p.entrants[i].region = region
	return region.Context()
}

// judge decides what the end of task i means for the race.
func (p *party) judge(i int, t *sched.Task) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := &p.entrants[i]
	switch {
	case t.Err == nil && p.verdict == nil:
		e.won, p.winners = true, append(p.winners, i)
		if len(p.winners) == p.need {
			p.decide(errLost)
		}
	case t.Err == nil, !unwind.Is(t.Err) && (p.verdict == errLost || e.region == nil && p.verdict != nil):
		// It comes too late to matter, or the verdict has withdrawn it.
	case p.Record(t.Frame(), t.Name, 0, t.Err) && p.verdict == nil:
		p.mayFail--
		if p.mayFail < 0 || unwind.Is(t.Err) {
			p.decide(sched.SiblingFailed(t.Name, t.Err))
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

// discardLosers is for a race that has been won. It reports whether the win stands, which it does
// unless some task has panicked or called runtime.Goexit.
func (p *party) discardLosers() bool {
	unwind.AlwaysEach(len(p.entrants), func(i int) {
		if p.entrants[i].won {
			return
		}
		if err := p.tasks[i].Discard(); unwind.Is(err) {
			p.Failures().Add(p.Outer, err)
		} else if err != nil { // an Undo's, which must not cost the caller the winner's value
			report.Failure(p.Outer, p.tasks[i].Name, err)
		}
	})
	return !p.Failed() || !p.Failures().Unwound()
}
