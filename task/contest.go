package task

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/internal/always"
	"github.com/cotask/cotask/internal/cancelerr"
	"github.com/cotask/cotask/internal/lazyctx"
	"github.com/cotask/cotask/internal/report"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// A contest decides the racing forms, and is the sched.Work of their party.
type contest struct {
	party *party
	need  int
	delay time.Duration // between starts; they all start at once unless it is positive
	won   atomic.Bool   // so the losers' errors are of no interest

	mu       sync.Mutex
	entrants []*entrant      // nil for one that has not begun
	spare    int             // how many more may fail without losing
	winners  []int           // in finishing order
	verdict  *lazyctx.Ending // why the rest must stop; after that, winners does not change
	hedge    *time.Timer     // starts one more task; nil when it is not running
	pending  sched.Pending
}

// An entrant has a region of its own, so that a winner which keeps its context
// is not cancelled with the losers.
type entrant struct {
	region sched.Region
	site   sched.Site
	won    bool
}

var (
	errLost = errors.New("the race is over, and another task has won")
	lost    = sched.Because(errLost)
)

func (c *contest) run() {
	p := c.party
	switch {
	case p.size < c.need:
		p.refuse(fmt.Errorf("%w: %d given, %d needed", ErrNoTasks, p.size, c.need))
		return
	case c.need == 0:
		c.verdict = lost
		p.skipUnsettled(cancelerr.Reason(context.Canceled, errLost))
		return
	}
	c.entrants = make([]*entrant, p.size)
	if p.Outer.Observers() != nil {
		c.markFrames()
	}
	plan := sched.Plan{Work: c, Pieces: p.size, Window: p.size, Bound: p.bound, OwnerRuns: true}
	if c.delay > 0 {
		plan.Window = 1
	}
	p.Plan(plan)
	if plan.Window < p.size {
		c.startHedge()
		defer c.stopHedge()
	}
	p.Run(promise.OpRace)
}

// markFrames lets hooks tell which tasks are racing.
func (c *contest) markFrames() {
	kind := sched.Racing
	if c.delay > 0 {
		kind |= sched.Hedging
	}
	for i := range c.party.size {
		c.party.tasks.at(i).Core().Frame().Kind |= kind
		if c.delay > 0 {
			kind |= sched.Hedged
		}
	}
}

func (c *contest) startHedge() {
	gate := c.party.Outer.Gate(promise.OpCallback, nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending = c.party.Outer.Pending(c.delay)
	c.hedge = time.AfterFunc(c.delay, func() {
		gate.Pass()
		c.party.Widen()
	})
}

func (c *contest) stopHedge() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hedge.Stop()
	c.pending.Stop()
	c.hedge = nil
}

func (c *contest) Worker() sched.Worker { return c }

func (c *contest) Begin(i int) (sched.Runnable, *sched.Site) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.verdict != nil {
		return c.party.tasks.at(i), &c.party.Inner // it has lost, and is cancelled with the party
	}
	e := new(entrant)
	e.region.OpenBeside(&c.party.Group)
	e.site, c.entrants[i] = e.region.Site(), e
	if c.hedge != nil && i > 0 {
		c.hedge.Reset(c.delay)
		c.pending.Stop()
		c.pending = c.party.Outer.Pending(c.delay)
	}
	return c.party.tasks.at(i), &e.site
}

func (c *contest) End(i int, t sched.Runnable) {
	name, o, e := t.Core().Name(), t.Outcome(), c.entrants[i]
	if c.won.Load() && !o.Unwound() {
		return
	}
	site := &c.party.Inner
	if e != nil {
		site = &e.site
	}
	failed := o.Err() != nil && c.party.Record(name, 0, o, site).Err() != nil
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.verdict != nil:
	case o.Err() == nil:
		e.won, c.winners = true, append(c.winners, i)
		if len(c.winners) == c.need {
			c.won.Store(true)
			c.decide(lost)
		}
	case failed:
		c.spare--
		if c.spare < 0 || o.Unwound() {
			c.decide(sched.SiblingFailed(name, o))
		}
	}
}

// decide cancels all but the winners. c.mu is held.
func (c *contest) decide(why *lazyctx.Ending) {
	c.verdict = why
	c.party.Cancel(why)
	for _, e := range c.entrants {
		if e != nil && !e.won {
			e.region.Cancel(why)
		}
	}
}

// conclude reports whether the contest is won, and has then discarded the losers' values.
func (c *contest) conclude() bool {
	p := c.party
	if c.verdict != lost {
		return false
	}
	always.Each(len(c.entrants), func(i int) {
		t := p.tasks.at(i)
		if e := c.entrants[i]; e != nil && e.won {
			return
		}
		if o := t.Discard(); o.Unwound() {
			p.Failures().Add(p.Outer.Context(), o)
		} else if o.Err() != nil { // an Undo's, which must not cost the caller the winner's value
			report.Failure(p.Outer.Context(), t.Core().Name(), o.Err())
		}
	})
	if p.Flawless() {
		return true
	}
	if p.Failures().Unwound() {
		return false
	}
	p.Failures().Forget()
	return true
}

func (c *contest) close() {
	for _, e := range c.entrants {
		if e != nil {
			e.region.Close()
		}
	}
}
