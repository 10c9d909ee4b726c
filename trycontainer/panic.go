package trycontainer

import (
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/failure/unwind"
)

// A PanicError is a panic that has been caught, together with where it happened.
//
// PanicError has no Unwrap method, even when Value is an error. Otherwise, code that handles an
// expected error with [errors.Is] could swallow a bug whose panic happens to match that error.
type PanicError struct {
	// Value is the value that was passed to panic.
	Value any

	// Stack is the stack trace of the goroutine at the point where it panicked.
	Stack []byte

	// Tasks has the name of the task that panicked, then the name of the task that started it, and
	// so on. Tasks is empty for a new panic that [Catch] has caught.
	Tasks []string
}

// tasksShown keeps the message of a runaway recursion readable.
const tasksShown = 50

// Error returns a message of several lines, with the panic's value, the names of up to 50 tasks and
// the stack trace.
func (e *PanicError) Error() string {
	var b strings.Builder
	fmt.Fprintf(&b, "panic: %s\n", errtree.Sprint(e.Value))
	for i, name := range e.Tasks {
		if i == tasksShown {
			fmt.Fprintf(&b, "\tand %d more tasks\n", len(e.Tasks)-i)
			break
		}
		fmt.Fprintf(&b, "\tin task %q\n", name)
	}
	fmt.Fprintf(&b, "\n%s", e.Stack)
	return b.String()
}

// Recovered returns the Try of a function that did not return, given the result of recover. It is
// for code that has its own deferred call of recover; most code should use [Catch].
//
// Call Recovered from the deferred function, while the stack still shows where the panic began, and
// only if the function did not return. A nil value of recovered is taken to mean that the function
// called [runtime.Goexit].
//
// If recovered is already a [*PanicError], the Try holds that PanicError and does not wrap it again.
// Otherwise Recovered makes a new PanicError and, if tasks is not nil, calls tasks to fill in the
// PanicError's Tasks field.
func Recovered[T any](recovered any, tasks func() []string) Try[T] {
	if recovered == nil {
		return Try[T]{state: unwind.Goexit}
	}
	caught, ok := recovered.(*PanicError)
	if !ok || caught == nil {
		caught = &PanicError{Value: recovered, Stack: debug.Stack()}
		if tasks != nil {
			caught.Tasks = tasks()
		}
	}
	return Try[T]{state: unwind.Mark(caught)}
}
