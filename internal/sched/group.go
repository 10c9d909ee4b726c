package sched

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/cotask/cotask/internal/cancelerr"
	"github.com/cotask/cotask/internal/errtree"
	"github.com/cotask/cotask/internal/lazyctx"
	"github.com/cotask/cotask/internal/report"
	"github.com/cotask/cotask/trycontainer"
)

// A Group is a region whose owner waits for all that is started in it. It is the one engine
// under every combinator, scope and stream. It either runs a fixed number of pieces (see
// Run), or is given jobs one by one (see Add).
type Group struct {
	Region
	Outer, Inner Site // the owner's, and the region's

	holder   *Holder                  // the owner's, if the work is part of that
	failures atomic.Pointer[Failures] // nil while everything has succeeded

	clock atomic.Pointer[lazyctx.Clock] // for the Timeouts of its pieces

	census  atomic.Int64
	mu      sync.Mutex
	joiners WaitList[struct{}]

	fanout
}

// The census is two counts in one word, so that a job can come and go without a lock: those
// that are unsettled, and may still run a user's code, and those that are present, and may
// still hold a turn.
const (
	present   int64 = 1
	unsettled int64 = 1 << 31
	awaited   int64 = 1 << 62 // somebody has joined, and countOut has to take the lock
)

// Open derives g's region from the owner's site. The work in it is part of whatever the
// owner is, unless it may outlive the call that started it.
func (g *Group) Open(outer Site, outlives bool) {
	g.Outer = outer
	g.Region.Open(&g.Outer)
	g.Inner, g.group = g.Site(), g
	if outlives {
		g.view.holder = g.view.holder.background()
	} else {
		g.holder = current().holder
	}
}

// Close is Region.Close, for an owner that has joined g.
func (g *Group) Close() {
	if clock := g.clock.Swap(&stopped); clock != nil && clock != &stopped {
		clock.Close()
	}
	g.Region.Close()
}

// stopped stands for the clock of a group that is closed.
var stopped lazyctx.Clock

// clockFor returns the clock for a Timeout of the task f, or nil unless that is one of the pieces
// of g, which may be nil. Any other may be in another synctest bubble, or another request.
func (g *Group) clockFor(f *Frame) *lazyctx.Clock {
	if g == nil || g.pieces == 0 || f.Parent() != g.Outer.frame {
		return nil
	}
	if g.clock.Load() == nil {
		g.clock.CompareAndSwap(nil, new(lazyctx.Clock))
	}
	if clock := g.clock.Load(); clock != &stopped {
		return clock
	}
	return nil
}

// Hold counts the owner in, so that jobs can be added until it calls Unhold.
func (g *Group) Hold() { g.census.Add(unsettled + present) }

// Unhold takes back Hold, or an Add whose job is not going to be started.
func (g *Group) Unhold() { g.countOut(unsettled + present) }

// Add counts a job in, unless nothing is unsettled any more.
func (g *Group) Add() bool {
	for {
		counts := g.census.Load()
		if counts&^awaited < unsettled {
			return false
		}
		if g.census.CompareAndSwap(counts, counts+unsettled+present) {
			return true
		}
	}
}

// Unsettled returns the number of unsettled jobs, plus one between Hold and Unhold.
func (g *Group) Unsettled() int { return int(g.census.Load() &^ awaited / unsettled) }

// countOut queues the joiners on their executors once nothing is unsettled, and wakes them
// once nothing is present.
func (g *Group) countOut(n int64) {
	if counts := g.census.Add(-n); counts < awaited || counts >= awaited+unsettled {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.joiners.QueueAll()
	if g.census.Load() == awaited {
		g.joiners.WakeAll()
	}
}

// Join parks until everything in g is wholly over, whether or not s is cancelled.
func (g *Group) Join(s Site, op Op) {
	if g.census.Load()&^awaited == 0 {
		return
	}
	w := Wait[struct{}]{Site: s, Op: op, Blocker: (*Members)(g), Insist: true}
	if g.holder != nil && current().holder == g.holder {
		w.Idle = g.holder
	}
	g.mu.Lock()
	if g.census.Or(awaited)&^awaited == 0 {
		g.mu.Unlock()
		return
	}
	_, _ = g.joiners.Wait(&g.mu, w)
}

// IsPartOf reports whether the work in g is part of h.
func (g *Group) IsPartOf(h *Holder) bool { return g.holder == h }

// Failures returns g's, which it makes if need be.
func (g *Group) Failures() *Failures {
	if g.failures.Load() == nil {
		g.failures.CompareAndSwap(nil, new(Failures))
	}
	return g.failures.Load()
}

// Flawless reports whether Failures has never been called.
func (g *Group) Flawless() bool { return g.failures.Load() == nil }

// Record keeps what is real of the failure of a task, or of its item counted from 1, that
// ran at s. It returns that, which may be a success.
func (g *Group) Record(task string, item int, o Outcome, s *Site) Outcome {
	// Each of a million cancelled tasks comes here, and going deeper would outgrow its stack.
	failures := g.Failures()
	if cancelerr.IsBare(o.Err()) && cancelerr.Is(&g.signal, o.Err()) {
		return Failed(nil)
	}
	return failures.Record(task, item, o, g.Outer.ctx, g.Inner.ctx, s.ctx)
}

// Failure returns how a group that has not succeeded ends: with its real failures or, only
// if there are none, with the cancellation.
func (g *Group) Failure() Outcome {
	if o := g.Failures().Outcome(g.Outer.ctx); o.Err() != nil {
		return o
	}
	return Failed(g.Failures().Cancellation(g.Outer.ctx))
}

// SiblingFailed is why a failure cancels the rest. It tells of the failure but does not
// match it: a sibling must not take sql.ErrNoRows for its own.
func SiblingFailed(task string, o Outcome) *lazyctx.Ending {
	return Because(&siblingError{task, o.Err()})
}

type siblingError struct {
	task string
	err  error
}

// CancellingTask is for package taskdebug.
func (e *siblingError) CancellingTask() string { return e.task }

func (e *siblingError) Error() string {
	err := e.err
	if p, ok := err.(*trycontainer.PanicError); ok && p != nil {
		err = errors.New("panic: " + errtree.Sprint(p.Value))
	}
	return fmt.Sprintf("task %q failed: %s", e.task, report.Quote(err))
}
