package trycontainer

import (
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/failure/unwind"
)

// A PanicError is a panic that was caught.
//
// It has no Unwrap method, even when Value is an error: code that handles an
// expected error must not swallow a bug that happens to match it.
type PanicError struct {
	Value any      // what was passed to panic
	Stack []byte   // the stack of the goroutine, where it panicked
	Tasks []string // the task that panicked, then its ancestors
}

// tasksShown keeps the message of a runaway recursion readable.
const tasksShown = 50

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

// Recovered returns the Try of a function that did not return, given the
// result of recover: nil stands for runtime.Goexit. Call it from the deferred
// function, while the stack still shows where the panic began.
//
// A *PanicError is not wrapped again. Otherwise tasks, if not nil, is called
// for [PanicError.Tasks].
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
