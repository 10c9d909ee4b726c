package promise

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/trycontainer"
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

	// Body is the address of the body's code, for runtime.FuncForPC.
	// It is zero unless hooks watch the task.
	Body uintptr

	// Blocker is set only for Suspend, and only if the wait is for known tasks:
	// a Future's, the holder of a lock, or those in a *Region.
	Blocker Blocker
}

// A Blocker is something that a task waits for.
type Blocker interface {
	// Holder returns the ID of the task that has to act for the wait to end, or
	// zero if that is unknown. It may be called at any time, from any goroutine.
	Holder() uint64
}

// Holder returns the ID of f if hooks watch it and it has begun, or else zero.
// f may be nil.
func (f *Frame) Holder() uint64 {
	if f == nil || f.seen() == nil {
		return 0
	}
	return f.seen().id
}

// TaskID returns the ID of the innermost task at s if hooks watch it, or else zero.
func (s Site) TaskID() uint64 {
	if s.hooks == nil {
		return 0
	}
	return s.frame.Task().Holder()
}

// Stack is task.Stack. It is low-level.
func Stack(ctx context.Context) []Info {
	site := Locate(ctx)
	var frames []*Frame
	for f := site.frame; f != nil; f = f.parent {
		frames = append(frames, f)
	}
	innermost := site.frame.Task()
	if innermost == nil {
		return nil
	}
	// Executors are inherited, so go from the root down.
	stack, on := make([]Info, innermost.depth), executor.Default()
	for _, f := range slices.Backward(frames) {
		if e := f.executor(); e != nil {
			on = e
		}
		if f.Task() == f {
			stack[innermost.depth-f.depth] = f.info(on)
		}
	}
	return stack
}

// executor returns where f's body runs, or nil if that is where its parent's does.
func (f *Frame) executor() executor.Executor {
	if r := f.rare(); r != nil && r.home != nil {
		return r.home
	}
	if b := f.binding(); b != nil {
		return executorOf(b.turn)
	}
	return f.Executor()
}

// info describes the task f, which may be nil.
func (f *Frame) info(on executor.Executor) Info {
	if f == nil {
		return Info{Executor: on}
	}
	info := Info{ID: f.id(), ParentID: f.parent.Task().id(), Name: f.name, Executor: on, Depth: int(f.depth)}
	if seen := f.seen(); seen != nil {
		info.Body = seen.body
	}
	return info
}

// preview describes f, which has yet to begin, as a child of the task at s.
func (f *Frame) preview(s Site, on executor.Executor) Info {
	parent := s.frame.Task().info(on)
	if r := f.rare(); r != nil && r.home != nil {
		on = r.home
	}
	return Info{ID: f.id(), ParentID: parent.ID, Name: f.name, Executor: on, Depth: parent.Depth + 1, Unstarted: true, Body: f.code()}
}

// code must be called before the body has ended.
func (f *Frame) code() uintptr {
	if r := f.rare(); r != nil && r.body != 0 {
		return r.body
	}
	return f.stage.code()
}

// Info describes the task f, as running on the caller's executor. f may be nil.
func (f *Frame) Info() Info { return f.info(CurrentExecutor()) }

// BodyContext returns the context that the body of f has, with what its modifiers added.
// Between attempts, or unless hooks watch f, it returns f.
func (f *Frame) BodyContext() context.Context {
	if seen := f.seen(); seen != nil {
		if ctx := seen.inner.Load(); ctx != nil {
			return *ctx
		}
	}
	return f
}

// id returns the ID of f, which an unobserved task gets when first asked.
func (f *Frame) id() uint64 {
	switch {
	case f == nil:
		return 0
	case f.seen() != nil:
		return f.seen().id
	}
	r := f.needRare()
	if r.id.Load() == 0 {
		r.id.CompareAndSwap(0, newID())
	}
	return r.id.Load()
}

func newID() uint64 { return max(rand.Uint64(), 1) }

// taskNames returns PanicError.Tasks for a panic in f, which may be nil.
func (f *Frame) taskNames() []string {
	var names []string
	for f = f.Task(); f != nil; f = f.parent.Task() {
		names = append(names, f.name)
	}
	return names
}

// Recovered is trycontainer.Recovered for a call made at s.
func (s *Site) Recovered(recovered any) Outcome {
	return trycontainer.Recovered[struct{}](recovered, s.frame.taskNames)
}
