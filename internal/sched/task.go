package sched

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/sealed"
	"github.com/cotask/cotask/trycontainer"
)

// A Task is the part of a task's promise that does not depend on the type of its value.
//
// Its owner claims it, and then has the promise run it. If the task succeeds, the owner ends with
// Deliver or Discard.
type Task struct {
	Promise   Promise // nil in a Task that was not made by task.New
	Name      string
	Outermost Step // the last modifier, or else the body
	// Outcome is final once the frame has ended, and others may then read it. Until then it is that of
	// the attempt which is ending, or why the task has been withdrawn, or else empty.
	Outcome Outcome
	Options *Options // nil if none is set

	frame   atomic.Pointer[Frame] // nil until the task has an owner
	fate    atomic.Uint32
	Retries bool // it has a Retry
	// Piecemeal is set for the tasks of a stream, which deliver values before they end. So their
	// failure releases no Keep.
	Piecemeal bool
}

// TaskOf returns the Task in a *promise.TaskPromise.
func TaskOf(promise sealed.Pointer[Task]) *Task { return sealed.Open(promise) }

// A Promise is a promise.TaskPromise of any type.
type Promise interface {
	// Run runs the task on this goroutine, unless it has been withdrawn. Then it gives the task its
	// result, and resumes parent unless that is nil. It does all that even if the body calls
	// runtime.Goexit.
	Run(at Site, parent Parent)
	// Drop is for modifiers. It discards the value of an attempt that has succeeded, and
	// returns why, joined with any failure in doing so.
	Drop(ctx context.Context, why Outcome) Outcome

	// Deliver says that the value has reached somebody. It reports false if the value had been
	// discarded first.
	Deliver() bool
	// Discard gives a value that has not been delivered to the OnDiscard and Undo functions, and
	// returns how they ended. It may be repeated.
	Discard() Outcome
	// Discardable reports whether Discard would have anything to call.
	Discardable() bool

	// Code returns the address of the user's function, until the task has ended.
	Code() uintptr
}

// Typed is a Promise with the methods that depend on the type of its value.
type Typed[T any] interface {
	Promise
	Finally(func(trycontainer.Try[T]))
	OnDiscard(func(T))
	// SetValue is for a modifier that replaces the value.
	SetValue(T)
	// Ended returns the result of a task that has ended, even if its value was discarded.
	Ended() trycontainer.Try[T]
	// Fork returns a new task with the same body and OnDiscard functions.
	Fork() *Task
}

// A Parent is told when a task that has a goroutine of its own has ended.
type Parent interface{ Resume() }

// Options are the settings that few tasks have. They do not change once the task has begun.
type Options struct {
	Span    SpanOptions
	Code    uintptr           // stands for the body's, if the body is cotask's own wrapper
	Home    executor.Executor // where the body runs, if the task is bound
	IsHedge bool              // see Observation
	// OnRead is set for a task that has a Future. Anybody who reads its value has taken
	// delivery of it, and the first of them calls OnRead.
	OnRead func()

	id atomic.Uint64 // see Task.Holder
}

var noOptions = new(Options)

// NeedOptions returns the options of t, for the caller to change.
func (t *Task) NeedOptions() *Options {
	if t.Options == nil {
		t.Options = new(Options)
	}
	return t.Options
}

// Home returns the executor that the body of t runs on, if t is started on e.
func (t *Task) Home(e executor.Executor) executor.Executor {
	if t.Options != nil && t.Options.Home != nil {
		return t.Options.Home
	}
	return e
}

// Frame returns the context of the task, or nil if the task has no owner.
func (t *Task) Frame() *Frame { return t.frame.Load() }

// MustBeMade panics, with a message that names call, if t is nil or zero.
func (t *Task) MustBeMade(call string) {
	if t == nil {
		panic("task: " + call + " of a nil task")
	}
	if t.Promise == nil {
		panic("task: " + call + " of a Task not made by New")
	}
}

// Claim makes the caller the one owner of t, with the new frame f. If t has an owner already, it
// panics with a message that names call.
func (t *Task) Claim(call string, f *Frame) {
	t.MustBeMade(call)
	f.name = t.Name
	if !t.frame.CompareAndSwap(nil, f) {
		panic(fmt.Sprintf("task: %s of task %q, which already has an owner", call, t.Name))
	}
}

// Withdraw has Run skip the body, for the reason why. It does nothing if why is nil.
func (t *Task) Withdraw(why error) {
	if why != nil {
		t.Outcome = withdrawnBy(why)
	}
}

// isWithdrawn is for a task that has yet to begin, and so has an outcome for no other reason.
func (t *Task) isWithdrawn() bool { return t.Outcome != Outcome{} }

// Skip gives its result to a task that will never begin.
func (t *Task) Skip(ctx context.Context, why error) {
	t.Withdraw(why)
	t.Promise.Run(Locate(ctx), nil)
}

// End publishes the outcome of t.
func (t *Task) End() {
	t.Outermost = nil
	t.Frame().End(nil)
}

// A Step is a modifier, or the body of a task with its clean-ups.
type Step interface {
	// Attempt makes one attempt. A panic in the body or in a clean-up is in the outcome, and
	// runtime.Goexit passes through.
	Attempt(ctx context.Context, t *Task) Outcome
}

// A Modifier is embedded in each Step that runs in place of another, and runs that as it sees fit.
type Modifier struct{ Inner Step }

func (m *Modifier) modifier() *Modifier { return m }

// Wrap puts m around all that t runs so far.
func (t *Task) Wrap(m interface {
	Step
	modifier() *Modifier
},
) {
	m.modifier().Inner, t.Outermost = t.Outermost, m
}

// InnerOf returns what step wraps, or nil if step is the body.
func InnerOf(step Step) Step {
	if m, ok := step.(interface{ modifier() *Modifier }); ok {
		return m.modifier().Inner
	}
	return nil
}
