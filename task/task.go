package task

import (
	"context"
	"errors"
	"fmt"

	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/trycontainer"
)

var (
	// ErrNotStarted matches the error of a task whose body never began. The error also matches the
	// reason, which is usually a cancellation.
	ErrNotStarted = errNotStarted

	// ErrDiscarded matches the error in the [Task.Result] of a task whose value was discarded
	// instead of being returned to a caller, for example because the task lost a race.
	ErrDiscarded = errDiscarded

	// ErrTooDeep matches the error of a task that is nested too deeply: the task has 100,000
	// ancestors that are still running, or its goroutine is running out of stack. The error stops a
	// runaway recursion before it can crash the program.
	ErrTooDeep = errTooDeep

	// ErrNoTasks matches the error that [Race], [Any] and [Hedge] return when they are given no
	// tasks, and that [Quorum] returns when it is given fewer tasks than it needs.
	ErrNoTasks = errors.New("too few tasks")
)

// The engine makes these errors, and users should not have to look at its package.
var errNotStarted, errDiscarded, errTooDeep = sched.ErrNotStarted, sched.ErrDiscarded, sched.ErrTooDeep

// A Task is a named function that runs once and produces a value of type T or an error. Make a Task
// with [New] or [NewVoid]. After the task has run, the Task holds its result.
//
// A task does nothing until you run it, with [Task.Await], a combinator such as [Join],
// [Task.Start], [Task.Submit] or [Task.Detach]. The call that runs the task is its owner. Giving
// the task to a second owner panics. To let several goroutines wait for one result, start the task
// and share its [Future].
//
// Methods such as [Task.Timeout] change the task and return it, so that calls can be chained. They
// panic if the task already has an owner.
type Task[T any] struct {
	promise promise.TaskPromise[T]
}

// New returns a task that calls body when it is run. New itself runs nothing. The name identifies
// the task in trace spans, panics and timeouts, and when several errors are combined.
//
// The body must use the context that it is given, because timeouts and cancellation reach the body
// only through that context. New panics if body is nil.
func New[T any](name string, body func(context.Context) (T, error)) *Task[T] {
	if body == nil {
		panicNil("New", name, "body")
	}
	t := new(Task[T])
	t.promise.Init(name, body)
	return t
}

// NewVoid is like [New], for a body that returns only an error.
func NewVoid(name string, body func(context.Context) error) *Task[struct{}] {
	if body == nil {
		panicNil("NewVoid", name, "body")
	}
	t := new(Task[struct{}])
	t.promise.InitVoid(name, body)
	return t
}

func panicNilTask(call string) { (*sched.Task)(nil).MustBeMade(call) }

func panicNil(call, name, what string) {
	panic(fmt.Sprintf("task: %s for %q with a nil %s", call, name, what))
}

// Await runs the task on the calling goroutine and returns its value and error. Await returns only
// after the body and its cleanups have finished. If the body panics, Await panics with a
// [*trycontainer.PanicError] that has the original value and stack.
//
// Cancellation: if ctx is already cancelled, the body does not begin, and the error matches
// [ErrNotStarted]. If ctx is cancelled later, the body has to notice that and return. Await keeps
// waiting until it does.
func (t *Task[T]) Await(ctx context.Context) (T, error) {
	if t == nil {
		panicNilTask("Await")
	}
	return t.promise.Await(ctx).Raise()
}

// AwaitTry is like [Task.Await], but returns the result as a [trycontainer.Try]. If the body
// panics, AwaitTry stores the panic in the Try and does not panic itself. AwaitTry cannot stop
// [runtime.Goexit], because the body runs on the calling goroutine.
func (t *Task[T]) AwaitTry(ctx context.Context) trycontainer.Try[T] {
	if t == nil {
		panicNilTask("Await")
	}
	return t.promise.Await(ctx)
}

// Result returns the task's result without waiting. The result is empty until the task has
// finished.
//
// Once [Task.Await] or a combinator has returned, each of its tasks has a result, even if the body
// never began. So you can use Result to find out what happened to each task of a [Join] that
// failed.
func (t *Task[T]) Result() trycontainer.Try[T] {
	if t == nil {
		panicNilTask("Result")
	}
	return t.promise.Result()
}

// Value returns the value of a task that has succeeded. Call it after [Join] has returned nil.
//
// Value panics if the task has not finished, if it has failed, or if its value was discarded. If
// you do not know whether the task has succeeded, use [Task.Result].
func (t *Task[T]) Value() T {
	t.core().MustBeMade("Value")
	v, err := t.Result().Get()
	if err != nil {
		panic(fmt.Sprintf("task: Value of task %q, which has not succeeded: %s", t.core().Name, errtree.Text(err)))
	}
	return v
}

// Promise returns the low-level [promise.TaskPromise] that stores the task's state and result. Most
// programs do not need it.
func (t *Task[T]) Promise() *promise.TaskPromise[T] { return &t.promise }

// core returns the part of t that the engine works with, or nil if t is nil.
func (t *Task[T]) core() *sched.Task {
	if t == nil {
		return nil
	}
	return sched.TaskOf(&t.promise)
}
