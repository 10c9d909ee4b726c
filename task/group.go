package task

import (
	"context"

	"github.com/cotask/cotask/internal/always"
	"github.com/cotask/cotask/promise"
)

// A group is a fanout whose pieces are tasks. As their owner it settles every
// one, and sees each value either delivered or discarded.
type group struct {
	fanout
	tasks   taskList
	tracer  *promise.Tracer
	claimed int      // how many of tasks are this group's
	bound   bool     // some task has an executor of its own
	contest *contest // nil unless racing
}

type taskList interface {
	at(i int) promise.Runnable // nil for a nil task
	forget()
}

// A groupOf is a group with its tasks, in one allocation.
type groupOf[J Joinable] struct {
	group
	list []J
}

func newGroup[J Joinable](tasks []J, p policy) *group {
	g := &groupOf[J]{list: tasks}
	g.tasks, g.work, g.policy = g, &g.group, p
	g.n, g.window = len(tasks), len(tasks)
	return &g.group
}

func (g *groupOf[J]) at(i int) promise.Runnable {
	if Joinable(g.list[i]) == nil {
		return nil
	}
	return g.list[i].runnable()
}

func (g *groupOf[J]) forget() { g.list = nil }

// await runs the tasks and returns the combinator's error, or raises its panic.
// If it returns nil, the caller delivers the values that were not discarded.
func (g *group) await(ctx context.Context, call string, op promise.Op) error {
	concluded := false
	defer func() {
		if !concluded {
			g.unwind(ctx)
		}
	}()
	for ; g.claimed < g.n; g.claimed++ {
		t := g.tasks.at(g.claimed)
		claim(call, t)
		g.bound = g.bound || t.Frame().Executor() != nil
	}
	site, err := promise.AwaitTransform(ctx, op)
	g.open(site)
	g.tracer = tracerAt(site)
	switch {
	case err != nil:
		g.refuse(err)
	case g.contest != nil:
		g.contest.run(g)
	default:
		g.execute(op, g.bound)
	}
	ended := g.conclude()
	concluded = true
	_, err = ended.Raise()
	return err
}

// refuse settles the tasks without running them.
func (g *group) refuse(why error) {
	ctx := g.outer.Context()
	g.needFailures().Add(ctx, promise.Real(errorOutcome(why), ctx))
	g.skipUnsettled(why)
}

func (g *group) skipUnsettled(why error) {
	failures, ctx := g.needFailures(), g.outer.Context()
	always.Each(g.claimed, func(i int) {
		if t := g.tasks.at(i); !t.Frame().Settled() {
			defer func() {
				if o := t.Outcome(); o.Unwound() { // in Finally
					failures.Add(ctx, o)
				}
			}()
			t.Skip(&g.outer, why)
		}
	})
}

func (g *group) conclude() promise.Outcome {
	succeeded := g.failures.Load() == nil || g.policy == (keepGoing{})
	if g.contest != nil {
		if succeeded = g.contest.won(); succeeded {
			g.discard(g.contest.isLoser)
			failures := g.failures.Load()
			succeeded = failures == nil || !failures.Unwound()
		}
	}
	if succeeded {
		if failures := g.failures.Load(); failures != nil {
			failures.Forget()
		}
		g.close()
		return errorOutcome(nil)
	}
	g.discard(nil)
	g.close()
	return g.failure()
}

// unwind is conclude for an owner that is panicking or exiting, and so can be
// told nothing.
func (g *group) unwind(ctx context.Context) {
	if g.outer.Context() == nil {
		if ctx == nil {
			ctx = context.Background()
		}
		g.open(promise.Locate(ctx))
	}
	failures := g.needFailures()
	defer failures.Log(g.outer.Context())
	defer g.close()
	defer g.discard(nil)
	g.skipUnsettled(promise.ErrInterrupted)
}

// discard discards the values of the chosen tasks, or of all if that is nil.
func (g *group) discard(chosen func(i int) bool) {
	always.Each(g.claimed, func(i int) {
		if chosen != nil && !chosen(i) {
			return
		}
		if o := g.tasks.at(i).Discard(); o.Err() != nil {
			g.needFailures().Add(g.outer.Context(), o)
		}
	})
}

func (g *group) close() {
	g.region.Close()
	if g.contest != nil {
		g.contest.close()
	}
	g.claimed = 0
	g.tasks.forget() // a context that was kept points into g
}

func (g *group) name(i int) string          { return g.frame(i).Name() }
func (g *group) frame(i int) *promise.Frame { return g.tasks.at(i).Frame() }

func (g *group) context(i int) context.Context { return g.siteOf(i).Context() }
func (g *group) run(i int) promise.Outcome     { return g.tasks.at(i).Run(g.siteOf(i), g.tracer) }

func (g *group) unwound(i int, recovered any) promise.Outcome {
	if recovered != nil {
		panic(recovered) // a task catches its own, so this is not a body's
	}
	return g.tasks.at(i).Outcome()
}

func (g *group) skip(i int, why error) promise.Outcome { return g.tasks.at(i).Skip(g.siteOf(i), why) }

func (g *group) siteOf(i int) *promise.Site {
	if g.contest != nil {
		return &g.contest.entrants[i].site
	}
	return &g.site
}
