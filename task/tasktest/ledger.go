package tasktest

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cotask/cotask/internal/ambient"
	"github.com/cotask/cotask/internal/bubble"
	"github.com/cotask/cotask/internal/callsite"
	"github.com/cotask/cotask/promise"
)

// A ledger is what has begun in a run and has yet to end.
type ledger struct {
	tasks      []liveTask          // in the order in which they began
	goroutines []*bubble.Goroutine // that instrumented code has started
	threads    map[*bubble.Goroutine]*thread
	keeps      []*point
}

type liveTask struct {
	promise.Info
	goroutine *bubble.Goroutine
}

func (s *scheduler) started(ctx context.Context, t promise.Info) context.Context {
	g := s.enter(ctx)
	th := s.threadOf(g)
	s.mail.Post(func() { s.tasks, s.threads[g] = append(s.tasks, liveTask{t, g}), th })
	return ctx
}

func (s *scheduler) finished(_ context.Context, t promise.Info, _ error) {
	s.leave()
	s.mail.Post(func() { s.tasks = slices.DeleteFunc(s.tasks, func(live liveTask) bool { return live.ID == t.ID }) })
}

// enter is for a goroutine that begins a task, or part of one. It lets a zero errgroup.Group there find the
// hooks, which are in ctx.
func (s *scheduler) enter(ctx context.Context) *bubble.Goroutine {
	g := s.self()
	g.Enter()
	(&ambient.Task{Context: ctx}).Enter()
	return g
}

func (s *scheduler) leave() {
	ambient.Current().Leave()
	s.self().Leave()
}

func (s *scheduler) suspended(_ context.Context, t promise.Info, op promise.Op) {
	g, at := s.self(), point{task: t.Name, op: op, site: callsite.Here()}
	th := s.threadOf(g)
	s.mail.Post(func() {
		if at.task == "" {
			at.goroutine = th.ordinal
		}
		s.threads[g], th.at, th.parked, th.waits = th, at, true, t.Blocker
	})
}

func (s *scheduler) resumed(context.Context, promise.Info) {
	th := s.threadOf(s.self())
	s.mail.Post(func() { th.parked, th.waits = false, nil })
}

func (s *scheduler) kept(_ context.Context, t promise.Info) (released func()) {
	keep := &point{task: t.Name, site: callsite.Here()}
	s.mail.Post(func() { s.keeps = append(s.keeps, keep) })
	return func() {
		s.mail.Post(func() { s.keeps = slices.DeleteFunc(s.keeps, func(other *point) bool { return other == keep }) })
	}
}

// The rest is for the loop.

func (l *ledger) innermost(g *bubble.Goroutine) (liveTask, bool) {
	for _, t := range slices.Backward(l.tasks) {
		if t.goroutine == g {
			return t, true
		}
	}
	return liveTask{}, false
}

// leftovers says what a test that has ended has left behind.
func (s *scheduler) leftovers() string {
	switch threads := s.describeThreads(); {
	case len(s.tasks) > 0:
		return "tasks are left over:" + threads
	case threads != "":
		return "goroutines are left over:" + threads
	}
	var b strings.Builder
	for _, keep := range s.keeps {
		fmt.Fprintf(&b, "\n  task %q never released the Keep%s", keep.task, keep.where(" at "))
	}
	if b.Len() == 0 {
		return ""
	}
	return "a context is still kept:" + b.String()
}

// threadsShown is how many threads a report describes.
const threadsShown = 30

// describeThreads says who waits for what, a line for each thread.
func (s *scheduler) describeThreads() string {
	var live []thread
	for g, th := range s.threads {
		task, inTask := s.innermost(g)
		if inTask || th.parked || th.stop != nil || slices.Contains(s.goroutines, g) { // items have no task of their own
			live = append(live, *th)
		}
		if inTask {
			live[len(live)-1].at.task, live[len(live)-1].at.goroutine = task.Name, 0
		}
	}
	slices.SortFunc(live, func(a, b thread) int { return a.number - b.number })
	var b strings.Builder
	for _, th := range live[:min(len(live), threadsShown)] {
		fmt.Fprintf(&b, "\n  %s", th.at.who())
		if origin := th.origin.String(); origin != "" && th.at.goroutine != 0 {
			fmt.Fprintf(&b, ", started at %s,", origin)
		}
		switch {
		case th.parked && th.stop != nil && th.stop.lock != nil:
			fmt.Fprintf(&b, " waits in %s%s%s", th.at.op, th.at.where(" at "), s.describeLock(th.stop.lock))
		case th.parked:
			fmt.Fprintf(&b, " waits in %s%s%s", th.at.op, th.at.where(" at "), s.describeHolder(th.waits))
		case th.stop != nil:
			fmt.Fprintf(&b, " is running%s", th.at.where(" at "))
		default:
			fmt.Fprintf(&b, " is blocked out of sight%s", th.at.where(", after "))
		}
	}
	if len(live) > threadsShown {
		fmt.Fprintf(&b, "\n  and %d more", len(live)-threadsShown)
	}
	return b.String()
}

func (s *scheduler) describeHolder(blocker promise.Blocker) string {
	for _, t := range s.tasks {
		if blocker != nil && t.ID == blocker.Holder() {
			return fmt.Sprintf(", for task %q", t.Name)
		}
	}
	return ""
}

func (p *point) where(preposition string) string {
	if site := p.site.String(); site != "" {
		return preposition + site
	}
	return ""
}
