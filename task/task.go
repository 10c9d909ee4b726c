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
	// ErrNotStarted matches the error of a task whose body never began.
	// The error also matches the reason, which is usually a cancellation.
	ErrNotStarted = errNotStarted

	// ErrDiscarded matches the Result of a task whose value was not delivered.
	ErrDiscarded = errDiscarded

	// ErrTooDeep matches the error of a task that has 100,000 running ancestors, or whose
	// goroutine is running out of stack. It stops a runaway recursion.
	ErrTooDeep = errTooDeep

	// ErrNoTasks matches the error of a race with too few tasks to be won.
	ErrNoTasks = errors.New("too few tasks")
)

// The engine makes these errors, and users should not have to look at its package.
var errNotStarted, errDiscarded, errTooDeep = sched.ErrNotStarted, sched.ErrDiscarded, sched.ErrTooDeep

// A Task is work that has yet to run, and afterwards its result.
//
// It runs once, for its one owner: the first Await, combinator, Start or Detach
// that is given it. A second owner panics. To share work, share a Future.
type Task[T any] struct {
	promise promise.TaskPromise[T]
}

// New returns a task that will call body. Nothing runs until it has an owner.
// The name appears in spans, panics and errors.
func New[T any](name string, body func(context.Context) (T, error)) *Task[T] {
	if body == nil {
		panicNil("New", name, "body")
	}
	t := new(Task[T])
	t.promise.Init(name, body)
	return t
}

// NewVoid is New for a body that has no value.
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

// Await runs the task on this goroutine, and returns what the body did once the
// body and its cleanups have ended. A panic is raised again as a
// *trycontainer.PanicError.
//
// Cancellation: if ctx is cancelled already, the body does not begin. Later, it
// is up to the body to notice, and Await still waits for it.
func (t *Task[T]) Await(ctx context.Context) (T, error) {
	if t == nil {
		panicNilTask("Await")
	}
	return t.promise.Await(ctx).Raise()
}

// AwaitTry is Await, but returns a panic in the Try. It cannot stop
// runtime.Goexit, since the body runs on this goroutine.
func (t *Task[T]) AwaitTry(ctx context.Context) trycontainer.Try[T] {
	if t == nil {
		panicNilTask("Await")
	}
	return t.promise.Await(ctx)
}

// Result returns the task's result, which is empty until the task is settled.
// Its owner settles it before returning, even if the body never began.
func (t *Task[T]) Result() trycontainer.Try[T] {
	if t == nil {
		panicNilTask("Result")
	}
	return t.promise.Result()
}

// Value returns the value of a task that has succeeded, as after a Join that
// returned nil. Otherwise it panics.
func (t *Task[T]) Value() T {
	t.core().MustBeMade("Value")
	v, err := t.Result().Get()
	if err != nil {
		panic(fmt.Sprintf("task: Value of task %q, which has not succeeded: %s", t.core().Name, errtree.Text(err)))
	}
	return v
}

// Promise returns the promise that t wraps. It is low-level.
func (t *Task[T]) Promise() *promise.TaskPromise[T] { return &t.promise }

// core returns the part of t that the engine works with, or nil if t is nil.
func (t *Task[T]) core() *sched.Task {
	if t == nil {
		return nil
	}
	return sched.TaskOf(&t.promise)
}
