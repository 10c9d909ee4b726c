package sched

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"sync/atomic"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/observe/spans"
	"github.com/cotask/cotask/trycontainer"
)

// A Task is the part of a task's promise that does not depend on the type of its value.
//
// Its owner claims it, and then has the promise run it. If the task succeeds, the owner ends with
// Deliver or Discard.
type Task struct {
	Promise   Promise // nil in a Task that was not made by task.New
	Name      string
	Code      uintptr // the address of the user's function, or else of the user's call that made the task
	Outermost Step    // the last modifier, or else the call of the body
	// Err is final once the task has ended, and others may then read it. Until then it is that of
	// the attempt which is ending, or why the task has been withdrawn. Package unwind may have marked it.
	Err     error
	Options *Options // nil if none is set

	frame   atomic.Pointer[Frame] // nil until the task has an owner
	fate    atomic.Uint32
	Value   ValueState // only the task's own goroutine changes it
	Retries bool       // it has a Retry
	// Piecemeal is set for the tasks of a stream, which deliver values before they end. So their
	// failure releases no Keep.
	Piecemeal bool
	Insists   bool // if it is given a Future, its Job has Insist set
}

// A ValueState says what has become of the value of a task's latest attempt.
type ValueState uint8

// The states of a value. After the last two, it has been discarded.
const (
	NoValue ValueState = iota
	Made               // the body has returned it with a nil error, or a modifier has supplied it
	Dropped            // a modifier has turned it down
	Spoiled            // a cleanup has failed; the body must not be run again
)

// The fates of a task, which say what has become of its result.
const (
	running uint32 = iota // it has no result yet
	undecided
	delivered
	discarded
)

// TaskOf returns the Task in a *promise.TaskPromise.
func TaskOf(promise SealedPointer[Task]) *Task { return Unseal(promise) }

// A Promise is a promise.TaskPromise of any type.
type Promise interface {
	// Run runs the task on this goroutine, unless it has been withdrawn. Then it gives the task its
	// result, and resumes parent unless that is nil. It does all that even if the body calls
	// runtime.Goexit.
	Run(at Site, parent Parent)
	// ClearValue makes the value zero.
	ClearValue()
}

// ValueOf returns the address of the value of t, which must be a T.
func ValueOf[T any](t *Task) *T { return t.Promise.(interface{ Value() *T }).Value() }

// ResultOf returns the value and the error that t has now, even if its owner has discarded the value.
func ResultOf[T any](t *Task) trycontainer.Try[T] { return trycontainer.Of(*ValueOf[T](t), t.Err) }

// A Parent is told when a task that has a goroutine of its own has ended.
type Parent interface{ Resume() }

// Options are the settings that few tasks have. Once the task has begun, the only change to them
// is that its callbacks are cleared when they are no longer needed.
type Options struct {
	Home         executor.Executor // where the body runs, if the task is bound
	Span         spans.Options
	IsHedge      bool // see Observation
	Finally      []Callback
	OnDiscard    []Callback
	HasOnDiscard bool // unlike OnDiscard, which is cleared in the end, anybody may read it
	// OnRead is set for a task that has a Future. Anybody who reads its value has taken
	// delivery of it, and the first of them calls OnRead. It is also called if the value is
	// discarded or the task fails.
	OnRead func()

	id atomic.Uint64 // see Task.Holder
}

// A Callback gives the value of t, and perhaps err, to a function of the user's.
type Callback func(t *Task, err error)

var noOptions = new(Options)

// options returns the options of t, for the caller to read.
func (t *Task) options() *Options { return cmp.Or(t.Options, noOptions) }

// NeedOptions returns the options of t, for the caller to change.
func (t *Task) NeedOptions() *Options {
	if t.Options == nil {
		t.Options = new(Options)
	}
	return t.Options
}

// Home returns the executor that the body of t runs on, if t is started on e.
func (t *Task) Home(e executor.Executor) executor.Executor { return cmp.Or(t.options().Home, e) }

// Init readies the Task in promise. body must be a function.
func (t *Task) Init(promise Promise, name string, body Step) {
	t.Promise, t.Name, t.Outermost, t.Code = promise, name, body, reflect.ValueOf(body).Pointer()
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
		t.Err = withdrawnBy(why)
	}
}

// Skip gives its result to a task that will never begin.
func (t *Task) Skip(ctx context.Context, why error) {
	t.Withdraw(why)
	t.Promise.Run(Locate(ctx), nil)
}

// Ended reports whether t has its result.
func (t *Task) Ended() bool { return t.fate.Load() != running }

// A Step is a modifier, or the body of a task with its cleanups.
type Step interface {
	// Attempt makes one attempt. A panic in the body or in a cleanup is in the error, and
	// runtime.Goexit passes through.
	Attempt(ctx context.Context, t *Task) error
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
