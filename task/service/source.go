package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/task"
)

// withSource is for a part that this package has made. Hooks will see source, which is in the user's code,
// in place of the Run and the Stop that p has now. The user may still replace either.
func (p Part) withSource(source uintptr) Part {
	p.source, p.builtIn = source, []uintptr{callsite.Func(p.Run), callsite.Func(p.Stop)}
	return p
}

// sourceOf returns what hooks see for fn, which is the part's Run or Stop. It returns zero if the
// user has made the part and left fn nil.
func (p Part) sourceOf(fn any) uintptr {
	if code := callsite.Func(fn); !slices.Contains(p.builtIn, code) {
		return code
	}
	return p.source
}

func (p Part) runSource() uintptr  { return p.sourceOf(p.Run) }
func (p Part) stopSource() uintptr { return cmp.Or(p.sourceOf(p.Stop), p.runSource()) }

// newTask is task.NewVoid for a task that hooks see with that source.
func newTask(name string, source uintptr, body func(context.Context) error) *task.Task[struct{}] {
	t := task.NewVoid(name, body)
	sched.TaskOf(t.Promise()).Code = source
	return t
}

// spawn is Scope.Go for a task that hooks see with that source. body always runs.
func (s *service) spawn(name string, source uintptr, body func(context.Context) error) {
	t := newTask(name, source, body)
	sched.TaskOf(t.Promise()).Insists = true
	t.Start(s.scope)
}
