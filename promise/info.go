package promise

import (
	"context"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/sched"
)

// An Info describes a task. Every function in [Hooks] receives one, and [Stack] returns one for a
// task and for each of its ancestors.
type Info struct {
	// ID identifies the task, and is never zero for a task. IDs are random rather than sequential,
	// because every core would contend for a shared counter. ParentID is the ID of the task's
	// parent, or zero if the task has no parent.
	ID, ParentID uint64

	// Name is the name that the task was given when it was made.
	Name string

	// Executor is the executor that the task is running on or is queued for.
	Executor executor.Executor

	// Depth is 1 for a task with no parent, 2 for a child of such a task, and so on.
	Depth int

	// Unstarted is true if the task's body has not started, either because the task is still queued
	// or because the task is being skipped.
	Unstarted bool

	// Body is a program counter that locates the task in your source code. Pass it to
	// [runtime.FuncForPC]. Body is zero unless the task runs under a context that has hooks.
	//
	// Body is normally the address of the function of yours that the task runs. Some tasks run no
	// function of yours, such as those of stream.Merge and taskhttp.Request. Body is then the
	// address of your call that made the task, the stream's stage or the part of the service.
	Body uintptr

	// Blocker is what the task is about to wait for. It is set only in calls of the Suspend hook,
	// and only if cotask knows which tasks the call depends on: the task behind a Future, the
	// holder of a lock, or the tasks of a group. It is also set for an [Awaiter] that implements
	// [Blocker].
	Blocker Blocker
}

// A Blocker is something that a task can wait for, such as a lock. Package taskdebug uses Blockers
// to show which task is waiting for which, and to find deadlocks.
//
// If a Blocker also has a String method, the page of package taskdebug shows the result next to the
// waiting task. Like Holder, String may then be called at any time and from any goroutine.
type Blocker interface {
	// Holder returns the ID of the task that must act before the waiting task can continue, or zero
	// if that task is unknown. Holder may be called at any time and from any goroutine.
	Holder() uint64
}

// Stack describes the task that ctx belongs to, followed by its parent and its other ancestors. It
// returns nil if ctx does not belong to a task. task.Stack does the same, so you need not import
// this package to get a stack.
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
