package task_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/testkit"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
)

// A tangle makes random members that wait for each other, for shared runs and for another scope.
type tangle struct {
	*rand.Rand
	workshop
	limited, other *task.Scope
	executors      []executor.Executor
	flight         tasksync.Flight[int, struct{}]
	runs           []waitFn // each may ask for the earlier ones

	troubled   bool // its steps may fail or be cancelled
	goroutines bool // its steps may wait on goroutines of their own, and for shared runs
}

// A step is a member's body, or a part of one.
type step struct {
	run  waitFn
	text string
}

func (s step) String() string { return s.text }
func (s step) task() voidTask { return task.NewVoid("step", s.run) }

func memberOf(s *task.Scope, fn waitFn) waitFn {
	return func(ctx context.Context) error { return errOf(task.NewVoid("member", fn).Start(s).Await(ctx)) }
}

func (g *tangle) leaf() step {
	switch kind := g.IntN(10); {
	case kind < 2:
		return step{memberOf(g.limited, g.work), "await"}
	case kind == 2:
		return step{func(ctx context.Context) error { return g.limited.Submit(ctx, "submitted", g.work) }, "submit"}
	case kind == 3 && g.troubled:
		return step{sleeping(time.Second, errBoom), "fail"}
	case kind == 4 && g.troubled:
		return step{func(context.Context) error { runtime.Goexit(); return nil }, "exit"}
	case kind == 5:
		return step{memberOf(g.other, sleeping(time.Second, nil)), "other"}
	case kind > 5 && len(g.runs) > 0 && g.goroutines:
		key := g.IntN(len(g.runs))
		run := func(ctx context.Context) (struct{}, error) { return struct{}{}, g.runs[key](ctx) }
		return step{func(ctx context.Context) error { return errOf(g.flight.Do(ctx, "run", key, run)) }, fmt.Sprint("run", key)}
	}
	return step{sleeping(time.Duration(g.IntN(2))*time.Second, nil), "sleep"}
}

func (g *tangle) step(depth int) step {
	if depth == 0 {
		return g.leaf()
	}
	a, b := g.step(depth-1), g.step(g.IntN(depth))
	e, limit := g.executors[g.IntN(len(g.executors))], []int{task.NoLimit, 1}[g.IntN(2)]
	one := func(name string, fn waitFn) step { return step{fn, fmt.Sprintf("%s(%s)", name, a)} }
	two := func(name string, fn waitFn) step { return step{fn, fmt.Sprintf("%s(%s, %s)", name, a, b)} }
	switch kind := g.IntN(12); {
	case kind < 2:
		return two("join", func(ctx context.Context) error { return task.Join(ctx, a.task(), b.task().On(e)) })
	case kind == 2:
		return two("try", func(ctx context.Context) error { task.AllTry(ctx, a.task(), b.task()); return nil })
	case kind == 3:
		return one("member", memberOf(g.limited, a.run))
	case kind == 4:
		return two("scoped", func(ctx context.Context) error {
			return task.Scoped(ctx, func(ctx context.Context, inner *task.Scope) error {
				inner.Go("submitter", func(ctx context.Context) error { return inner.Submit(ctx, "submitted", b.run) })
				return memberOf(inner, a.run)(ctx)
			}, task.Limit(limit))
		})
	case kind == 5 && g.goroutines:
		return one("go", func(ctx context.Context) error {
			return task.Blocking(ctx, func() error { return testkit.Ending(func() error { return a.run(ctx) }).Err() })
		})
	case kind == 6:
		return one("abandon", func(ctx context.Context) error { return errOf(a.task().Abandon().Await(ctx)) })
	case kind == 7 && g.troubled:
		return two("hedge", func(ctx context.Context) error { return errOf(task.Hedge(ctx, time.Second, a.task(), b.task().On(e))) })
	case kind == 8 && g.troubled:
		return one("timeout", func(ctx context.Context) error { return errOf(a.task().Timeout(time.Second).Await(ctx)) })
	case kind == 9 && g.troubled:
		return two("race", func(ctx context.Context) error { return errOf(task.Race(ctx, a.task(), b.task())) })
	}
	return two("then", func(ctx context.Context) error { return cmp.Or(a.run(ctx), b.run(ctx)) })
}

func TestTangledMembersNeverHangAndKeepTheLimitUnlessCancelledOrOutOfSight(t *testing.T) {
	testkit.Logs(t)
	for seed := range uint64(1000) {
		testkit.Bubble(t, func(t *testing.T, ctx context.Context) {
			g := &tangle{Rand: rand.New(rand.NewPCG(seed, 0)), troubled: seed&1 != 0, goroutines: seed&2 != 0}
			limit := 1 + g.IntN(2)
			g.limited = task.NewScope(ctx, func(string, error) {}, task.Limit(limit), task.Backlog(g.IntN(2)))
			g.other = task.NewScope(ctx, nil)
			g.executors = []executor.Executor{executor.Default(), executor.NewSerial("serial"), executor.NewParallel("parallel", 2)}

			var runs, members []step
			for range 3 {
				run := g.step(g.IntN(3))
				runs, g.runs = append(runs, run), append(g.runs, run.run)
			}
			for range 4 {
				members = append(members, g.step(g.IntN(4)))
			}
			for _, m := range members {
				g.limited.Go("member", func(ctx context.Context) error { return cmp.Or(m.run(ctx), g.work(ctx)) })
			}
			time.Sleep(1000 * time.Hour)

			plan := fmt.Sprintf("seed %d, limit %d, runs %v, members %v", seed, limit, runs, members)
			assert.Zero(t, g.limited.Stats(), "it hung: %s", plan)
			if !g.troubled && !g.goroutines {
				assert.LessOrEqual(t, g.Peak(), limit, plan)
			}
			now, stop := context.WithCancel(ctx)
			stop()
			_, _ = g.limited.Wait(now), g.other.Wait(now)
			time.Sleep(time.Hour) // for what was abandoned
		})
	}
}
