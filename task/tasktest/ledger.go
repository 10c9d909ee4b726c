package tasktest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cotask/cotask/internal/callsite"
	"github.com/cotask/cotask/internal/gls"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// A ledger is what has begun in a run and has yet to end.
type ledger struct {
	tasks []liveTask // in the order in which they began
	keeps []*point
}

type liveTask struct {
	promise.Info
	goroutine uintptr
	leave     func()
}

func (s *scheduler) started(ctx context.Context, t promise.Info) context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tasks = append(s.tasks, liveTask{Info: t, goroutine: gls.ID(), leave: enter(ctx)})
	s.self() // so that its goroutine has a thread
	return ctx
}

func (s *scheduler) finished(_ context.Context, t promise.Info, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.tasks, func(live liveTask) bool { return live.ID == t.ID })
	s.tasks[i].leave()
	s.tasks = slices.Delete(s.tasks, i, i+1)
}

// enter lets a zero errgroup.Group on this goroutine find the hooks, which are in ctx.
func enter(ctx context.Context) (leave func()) {
	if a := sched.CurrentAmbient(); a != nil && sched.Locate(a.Task).Frame() == sched.Locate(ctx).Frame() {
		return func() {} // it is a function of a group, which has seen to that
	}
	a := &sched.Ambient{Task: ctx}
	a.Enter()
	return a.Leave
}

func (s *scheduler) suspended(_ context.Context, t promise.Info, op promise.Op) {
	at := point{t.Name, op, callsite.Here()}
	s.mu.Lock()
	defer s.mu.Unlock()
	th := s.self()
	th.at, th.parked, th.waits = at, true, t.Blocker
}

func (s *scheduler) resumed(context.Context, promise.Info) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.self().parked = false
}

func (s *scheduler) kept(_ context.Context, t promise.Info) (released func()) {
	keep := &point{task: t.Name, site: callsite.Here()}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keeps = append(s.keeps, keep)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.keeps = slices.DeleteFunc(s.keeps, func(other *point) bool { return other == keep })
	}
}

// leftovers says what a test that has ended has left behind. s.mu is held.
func (s *scheduler) leftovers() string {
	if len(s.tasks) > 0 {
		return "tasks are left over:" + s.describeTasks()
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

// describeTasks says who waits for what, a line for each thread. s.mu is held.
func (s *scheduler) describeTasks() string {
	innermost := map[*thread]string{}
	for _, th := range s.byGoroutine {
		if th.parked || slices.Contains(s.ready, th) { // items have no task of their own
			innermost[th] = th.at.task
		}
	}
	for _, t := range s.tasks {
		innermost[s.byGoroutine[t.goroutine]] = t.Name
	}
	var b strings.Builder
	for _, th := range slices.SortedFunc(maps.Keys(innermost), func(a, b *thread) int { return a.number - b.number }) {
		fmt.Fprintf(&b, "\n  task %q ", innermost[th])
		switch {
		case slices.Contains(s.ready, th):
			fmt.Fprintf(&b, "is running%s", th.at.where(" at "))
		case th.parked:
			fmt.Fprintf(&b, "waits in %s%s%s", th.at.op, th.at.where(" at "), s.describeHolder(th.waits))
		default:
			fmt.Fprintf(&b, "is blocked outside cotask%s", th.at.where(", after "))
		}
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
