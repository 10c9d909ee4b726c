package task

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/errtree"
	"github.com/cotask/cotask/internal/report"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/trycontainer"
)

// A fanout runs n pieces of work concurrently and waits for them all. It is the
// engine of every combinator, each of which supplies the work and a policy.
//
// On the default executor, runners take the pieces in order (see crew). Otherwise,
// and under a test scheduler, each piece is handed to its executor (see dispatcher).
type fanout struct {
	work   work
	policy policy
	n      int
	window int  // how many pieces may be in flight
	racing bool // the policy has to hear of successes too

	site     promise.Site // inside region
	region   promise.Region
	failures atomic.Pointer[promise.Failures] // nil while every piece has succeeded

	// Every runner writes next, so it sits between fields that none of them reads.
	outer promise.Site // the owner's
	owner promise.Waiter
	next  atomic.Int64 // the first piece that nobody has taken
	left  atomic.Int64 // the pieces that the owner still waits for
	staffing
}

// work is the pieces of a fanout: tasks, or the items of a Map.
type work interface {
	name(i int) (task string, item int) // as in errlist.Member
	frame(i int) *promise.Frame         // nil for an item
	context(i int) context.Context

	runner() // runs pieces until none is left to take: see shift
	run(i int) promise.Outcome
	unwound(i int, recovered any) promise.Outcome // follows a run that did not return
	skip(i int, why error) promise.Outcome
}

// A policy decides what the end of one piece means for the others.
type policy interface {
	settled(g *fanout, i int, o promise.Outcome)

	// cancel cancels the pieces that do not use the fanout's own context.
	cancel(cause error)
}

// failFast cancels the rest at the first failure.
type failFast struct{}

func (failFast) cancel(error) {}

func (failFast) settled(g *fanout, i int, o promise.Outcome) {
	if o.Err() != nil && g.record(i, o) {
		g.cancelAll(g.failedCause(i, o))
	}
}

// keepGoing cancels nobody.
type keepGoing struct{}

func (keepGoing) cancel(error) {}

func (keepGoing) settled(g *fanout, i int, o promise.Outcome) {
	if o.Unwound() {
		g.record(i, o) // so that it is logged if a sibling never ends
	}
}

// open derives the pieces' context from the owner's site.
func (g *fanout) open(outer promise.Site) {
	g.outer = outer
	g.site = g.region.Open(&g.outer)
	g.left.Store(int64(g.n))
}

// execute returns, or exits the goroutine, only when every piece has ended.
// Set bound if any piece has an executor of its own.
func (g *fanout) execute(op promise.Op, bound bool) {
	if on := promise.CurrentExecutor(); bound || on != executor.Default() || g.outer.Scheduled() {
		g.dispatch(on).join(op)
		return
	}
	defer g.join(op)
	if g.policy == (keepGoing{}) {
		go g.lead() // a Goexit must not take the owner's goroutine with it
	} else {
		g.lead()
	}
}

func (g *fanout) join(op promise.Op) {
	g.owner.Blocker = &g.region
	g.owner.Join(&g.outer, op, func() { g.cancelAll(errOwnerUnwound) })
}

func (g *fanout) cancelAll(cause error) {
	g.region.Signal().Cancel(cause)
	g.policy.cancel(cause)
}

// take returns a piece that nobody has, and whether there was one.
func (g *fanout) take() (int, bool) {
	i := g.next.Add(1) - 1
	return int(i), i < int64(g.n)
}

func (g *fanout) untaken() int { return int(max(int64(g.n)-g.next.Load(), 0)) }

// ended counts pieces that are wholly over, and wakes the owner after the last.
func (g *fanout) ended(pieces int) {
	if pieces > 0 && g.left.Add(-int64(pieces)) == 0 {
		g.owner.Wake()
	}
}

// record keeps what is real of a piece's failure, and reports whether any was.
func (g *fanout) record(i int, o promise.Outcome) bool {
	task, item := g.work.name(i)
	return g.needFailures().Record(task, item, o, g.outer.Context(), g.site.Context(), g.work.context(i)).Err() != nil
}

func (g *fanout) failedCause(i int, o promise.Outcome) error {
	task, _ := g.work.name(i)
	return siblingFailed(task, o)
}

func (g *fanout) needFailures() *promise.Failures {
	if g.failures.Load() == nil {
		g.failures.CompareAndSwap(nil, new(promise.Failures))
	}
	return g.failures.Load()
}

// failure returns how a fanout that has not succeeded ends: with its real
// failures or, only if there are none, with the cancellation.
func (g *fanout) failure() promise.Outcome {
	ctx := g.outer.Context()
	if o := g.needFailures().Outcome(ctx); o.Err() != nil {
		return o
	}
	return errorOutcome(g.needFailures().Cancellation(ctx))
}

var errOwnerUnwound = cancel.Reason(context.Canceled, errors.New("the owner panicked or called runtime.Goexit"))

// siblingFailed is the cause with which a failure cancels the rest. It tells of
// the failure but does not match it: a sibling must not take sql.ErrNoRows for
// its own.
func siblingFailed(name string, o promise.Outcome) error {
	return cancel.Reason(context.Canceled, &siblingError{name, o.Err()})
}

type siblingError struct {
	task string
	err  error
}

func (e *siblingError) Error() string {
	err := e.err
	if p, ok := err.(*trycontainer.PanicError); ok && p != nil {
		err = errors.New("panic: " + errtree.Sprint(p.Value))
	}
	return fmt.Sprintf("task %q failed: %s", e.task, report.Quote(err))
}
