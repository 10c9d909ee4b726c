package sched

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/failure/unwind"
	"github.com/cotask/cotask/trycontainer"
)

// A Frame is a context that cotask has made: for a task's body, for a group, or for a modifier.
// Users may keep one for ever, so it is never reused and points to no result. Apart from its
// extras and the field withdrawn, it does not change once others can see it.
type Frame struct {
	// A frame copies these two from the frame above it, and does not wrap that. So Err, Done and
	// Value cost the same at any depth, and a job that reschedules itself leaves no chain behind.
	signal context.Context // answers Deadline, Done, Err and context.Cause
	values context.Context // answers Value

	outer *Frame // nil in root
	env   *env   // nil until the frame is linked
	extrasRef

	name  string // of the task, unless it has been renamed
	depth int32  // how many tasks there are from the root to here

	Role      Role // set before the frame is linked
	wrapped   bool // a context that is no frame lies between this one and outer
	inRetry   bool // its task, or one above it, has a Retry
	withdrawn bool // see Began
}

// A Role says what a frame is the context of.
type Role uint8

// The roles. Frame's methods depend on their order.
const (
	TaskRole   Role = iota
	ServerRole      // a task that serves a request from another process; see Task.Serve
	MemberRole      // a task in a scope
	ItemRole        // a call that has cleanups of its own, but no span, hooks or line in a Stack
	proxyRole       // stands for a task further up, and passes its cleanups on to that

	// These are groups.
	ScopeRole // a scope, or a stage of a stream
	JoinRole
	RaceRole
	HedgeRole

	regionRole // any other region

	layerRole   // only changes what the frames below it inherit
	handOffRole // the tasks below it have no ancestors
)

// IsTask reports whether f is the context of a task, and not of an item or a region.
func (f *Frame) IsTask() bool  { return f.Role <= MemberRole }
func (f *Frame) isGroup() bool { return f.Role >= ScopeRole && f.Role <= HedgeRole }

// canBeKept reports whether f is going to end. A Keep passes over the frames that never do.
func (f *Frame) canBeKept() bool { return f.Role < layerRole && f.Role != proxyRole }

// root stands for the frame above a context that has none, so that nobody has to test for nil.
var root = &Frame{Role: handOffRole, env: new(env)}

// link makes f behave as ctx does. outer is the nearest frame in ctx.
func (f *Frame) link(ctx context.Context, outer *Frame) {
	_, isFrame := ctx.(*Frame)
	if isFrame {
		f.signal, f.values = outer.signal, outer.values
	} else {
		f.signal, f.values, f.wrapped = ctx, ctx, true
	}
	f.outer, f.env, f.depth, f.inRetry = outer, outer.env, outer.depth, outer.inRetry
}

// changeEnv gives f a changed copy of its env. Nobody may be using f yet.
func (f *Frame) changeEnv(change func(*env)) {
	e := *f.env
	change(&e)
	f.env = &e
}

// nearest returns the first of f and the frames above it whose role is at most role. It returns
// nil if there is none before ancestry stops. f may be nil.
func (f *Frame) nearest(role Role) *Frame {
	for ; f != nil && f.Role != handOffRole; f = f.outer {
		if f.Role <= role {
			return f
		}
	}
	return nil
}

// Task returns the innermost task at or above f, or nil. f may be nil.
func (f *Frame) Task() *Frame { return f.nearest(MemberRole) }

// Parent returns the task that f was begun under, or nil.
func (f *Frame) Parent() *Frame { return f.outer.Task() }

// InItem reports whether the task f was begun by an item of its parent, and not by the parent's own code.
func (f *Frame) InItem() bool { return f.outer.nearest(ItemRole) != f.Parent() }

// Group returns the group that the task f was begun in, or nil if f was simply awaited.
func (f *Frame) Group() *Frame {
	for f = f.outer; f != nil && !f.IsTask(); f = f.outer {
		if f.isGroup() {
			return f
		}
	}
	return nil
}

// contains reports whether inner, which may be nil, is f or is below it.
func (f *Frame) contains(inner *Frame) bool {
	for inner != nil && inner != f {
		inner = inner.outer
	}
	return inner != nil
}

// Name returns the name of the task or item. f may be nil.
func (f *Frame) Name() string {
	if f == nil {
		return ""
	}
	if x := f.ownExtras(); x != nil && x.name.Load() != nil {
		return *x.name.Load()
	}
	return f.name
}

// Depth returns how many tasks there are from the root to f.
func (f *Frame) Depth() int { return int(f.depth) }

// Executor returns the executor that the body of f runs on.
func (f *Frame) Executor() executor.Executor { return cmp.Or(f.env.executor, executor.Default()) }

// Began reports whether the latest attempt of f's task reached the body. Only the task's own
// goroutine may ask before the task has ended.
func (f *Frame) Began() bool { return !f.withdrawn }

// Recovered returns the error that stands for a call in f that did not return, given the result of
// recover. f may be nil.
func (f *Frame) Recovered(recovered any) error {
	if recovered == nil {
		return unwind.Goexit
	}
	return unwind.Mark(trycontainer.Recovered[struct{}](recovered, func() (names []string) {
		for f := f.Task(); f != nil; f = f.Parent() {
			names = append(names, f.Name())
		}
		return names
	}).Err())
}

// Catch calls fn, which is the user's code in f. If fn returns an error, panics or calls
// runtime.Goexit, Catch tells failed. f may be nil.
func (f *Frame) Catch(fn func() error, failed func(error)) {
	err := unwind.Goexit // unless fn returns or panics
	defer func() {
		if err == unwind.Goexit {
			err = f.Recovered(recover())
		}
		if err != nil {
			failed(err)
		}
	}()
	err = fn()
}

// Deadline implements context.Context.
func (f *Frame) Deadline() (time.Time, bool) { return f.signal.Deadline() }

// Done implements context.Context.
func (f *Frame) Done() <-chan struct{} { return f.signal.Done() }

// Err implements context.Context.
func (f *Frame) Err() error {
	if merged := f.env.merged; merged != nil {
		merged.Poll()
	}
	return f.signal.Err()
}

// Value implements context.Context.
func (f *Frame) Value(key any) any {
	switch key {
	case frameKey{}:
		return f
	case cancelKey:
		if answer := f.signal.Value(key); answer != nil {
			return answer
		}
		return true // descends takes nil to mean WithoutCancel, and package context ignores any type but its own
	}
	return f.values.Value(key)
}

func (f *Frame) String() string { return fmt.Sprintf("task(%q)", f.Task().Name()) }

// frameKey finds the nearest frame.
type frameKey struct{}

// frameOf returns the nearest frame in ctx, or else root.
func frameOf(ctx context.Context) *Frame {
	if f, ok := ctx.(*Frame); ok {
		return f
	}
	if ctx == nil {
		panic("cotask: nil context")
	}
	if f, ok := ctx.Value(frameKey{}).(*Frame); ok {
		return f
	}
	return root
}

// cancelKey is the key with which package context asks a context for its cause, and for the
// parent that a new child attaches to. A frame has to send that question to its signal.
var cancelKey = func() any {
	var probe keyProbe
	_ = context.Cause(&probe)
	return probe.asked
}()

type keyProbe struct {
	context.Context
	asked any
}

func (*keyProbe) Err() error          { return context.Canceled }
func (p *keyProbe) Value(key any) any { p.asked = key; return nil }
