package promise

import (
	"context"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/sched"
)

// Info describes a task.
type Info struct {
	// ID is random and not zero; a counter would be shared by every core.
	// ParentID is zero for a task with no ancestors.
	ID, ParentID uint64

	Name     string
	Executor executor.Executor

	// Depth is 1 for a task with no ancestors.
	Depth int

	// Unstarted is set for a task that is queued and has yet to begin, or is skipped.
	Unstarted bool

	// Body is the address of the task's source, for runtime.FuncForPC. That is the function of yours
	// that the task runs. If it runs none, as in stream.Merge or taskhttp.Request, it is your call that
	// made the task, or its stage or part. It is zero unless hooks watch the task.
	Body uintptr

	// Blocker is set only for Suspend, and only if the wait is for known tasks:
	// a Future's, the holder of a lock, or those of a group.
	Blocker Blocker
}

// A Blocker is something that a task waits for. If it has a String method, the debug page shows
// what that returns, and may call it as it does Holder.
type Blocker interface {
	// Holder returns the ID of the task that has to act for the wait to end, or
	// zero if that is unknown. It may be called at any time, from any goroutine.
	Holder() uint64
}

// Stack returns the innermost task in ctx and then its ancestors. It is task.Stack.
func Stack(ctx context.Context) (stack []Info) {
	for f := sched.Locate(ctx).Task(); f != nil; f = f.Parent() {
		stack = append(stack, infoOf(f, f.Executor()))
	}
	return stack
}

// infoAt describes the innermost task in ctx, as running on the caller's executor.
func infoAt(ctx context.Context) Info {
	site := sched.Locate(ctx)
	return infoOf(site.Task(), site.Executor())
}

// infoOf describes the task f, which may be nil.
func infoOf(f *sched.Frame, on executor.Executor) Info {
	if f == nil {
		return Info{Executor: on}
	}
	var body uintptr
	if seen := f.Observation(); seen != nil {
		body = seen.Body
	}
	return Info{ID: f.ID(), ParentID: f.Parent().ID(), Name: f.Name(), Executor: on, Depth: f.Depth(), Body: body}
}

// preview describes t as a child of the task in ctx.
func preview(ctx context.Context, t *sched.Unstarted) Info {
	parent := infoAt(ctx)
	return Info{ID: t.ID, ParentID: parent.ID, Name: t.Name, Executor: t.Executor, Depth: parent.Depth + 1, Unstarted: true, Body: t.Body}
}
