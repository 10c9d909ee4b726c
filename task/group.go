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

// A taskList is a group's work: a typedGroup or a mixedGroup. The first saves All
// two calls through an interface for each task. A nil task has a nil frame.
type taskList interface {
	work
	at(i int) promise.Runnable
	forget()
}

func (g *group) init(tasks taskList, n int, p policy) *group {
	g.tasks, g.work, g.policy, g.n, g.window = tasks, tasks, p, n, n
	return g
}

type typedGroup[T any] struct {
	group
	list []*Task[T]
}

func newGroup[T any](tasks []*Task[T], p policy) *group {
	g := &typedGroup[T]{list: tasks}
	return g.init(g, len(tasks), p)
}

func (g *typedGroup[T]) at(i int) promise.Runnable { return g.list[i].runnable() }
func (g *typedGroup[T]) forget()                   { g.list = nil }

func (g *typedGroup[T]) runner() {
	s := shift{fanout: &g.fanout}
	defer s.end()
	for s.next() {
		g.list[s.i].promise.Run(g.siteOf(s.i), g.tracer)
		s.finished(g.list[s.i].promise.Outcome())
	}
}

func (g *typedGroup[T]) frame(i int) *promise.Frame {
	if t := g.list[i]; t != nil {
		return t.promise.Frame()
	}
	return nil
}

type mixedGroup struct {
	group
	list []Joinable
}

func (g *mixedGroup) at(i int) promise.Runnable { return g.list[i].runnable() }
func (g *mixedGroup) forget()                   { g.list = nil }

func (g *mixedGroup) runner() {
	s := shift{fanout: &g.fanout}
	defer s.end()
	for s.next() {
		g.at(s.i).Run(g.siteOf(s.i), g.tracer)
		s.finished(g.at(s.i).Outcome())
	}
}

func (g *mixedGroup) frame(i int) *promise.Frame {
	if g.list[i] == nil || g.at(i) == nil {
		return nil
	}
	return g.at(i).Frame()
}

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
		f := g.tasks.frame(g.claimed)
		if f == nil || !f.Claim() {
			panicUnclaimable(call, f)
		}
		g.bound = g.bound || f.Executor() != nil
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

func (g *group) name(i int) (string, int)      { return g.tasks.frame(i).Name(), 0 }
func (g *group) context(i int) context.Context { return g.siteOf(i).Context() }

func (g *group) run(i int) promise.Outcome {
	g.tasks.at(i).Run(g.siteOf(i), g.tracer)
	return g.tasks.at(i).Outcome()
}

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
