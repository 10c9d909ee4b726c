package trycontainer

import (
	"errors"
	"fmt"
	"net/http"
	"runtime"

	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/failure/unwind"
)

var (
	// ErrEmpty is the error of a Try that holds no outcome yet, such as the zero Try or the result of
	// a task that has not finished.
	ErrEmpty = errors.New("trycontainer: no result yet")

	// ErrGoexit is the error of a Try whose function called [runtime.Goexit], as t.FailNow does in a
	// test.
	ErrGoexit = errGoexit
)

var errGoexit = unwind.Unmark(unwind.Goexit)

// A Try holds the outcome of one call of a function: the value and error that the function returned,
// the panic that ended it, or the fact that it called [runtime.Goexit].
//
// The zero Try is empty: it holds no outcome, and its error is [ErrEmpty].
type Try[T any] struct {
	value T

	// state is nil when empty, succeeded, a panic or Goexit as package unwind marks them, or the returned error.
	// A separate tag would add a word to every task.
	state error
}

type succeeded struct{}

func (succeeded) Error() string { return "ok" }

// Of returns the Try of a function that returned v and err. The Try keeps v even if err is not nil.
func Of[T any](v T, err error) Try[T] {
	if err == nil {
		return Try[T]{v, succeeded{}}
	}
	return Try[T]{v, err}
}

// Catch calls fn and returns a Try that holds fn's results. If fn panics, Catch recovers and returns a
// Try that holds the panic.
//
// Catch cannot stop [runtime.Goexit]. If fn calls Goexit, the goroutine ends and Catch does not
// return.
func Catch[T any](fn func() (T, error)) (t Try[T]) {
	defer func() {
		if t.state == nil {
			t = Recovered[T](recover(), nil)
		}
	}()
	return Of(fn())
}

// Get returns the value and the error that the function returned. Get never panics: the error is a
// [*PanicError] if the function panicked, [ErrGoexit] if the function called [runtime.Goexit], and
// [ErrEmpty] if t is empty.
func (t Try[T]) Get() (T, error) { return t.value, t.Err() }

// Err returns the same error as [Try.Get]. The error is nil only if the function returned a nil error.
func (t Try[T]) Err() error {
	switch t.state.(type) {
	case succeeded:
		return nil
	case nil:
		return ErrEmpty
	}
	return unwind.Unmark(t.state)
}

// String returns the value as [fmt.Sprint] formats it. If [Try.Err] is not nil, String returns
// "error: " followed by the error's message instead.
func (t Try[T]) String() string {
	if err := t.Err(); err != nil {
		return "error: " + errtree.Text(err)
	}
	return fmt.Sprint(t.value)
}

// ValueOr returns the value if the function succeeded. It returns fallback if the function returned an
// error, or if t is empty.
//
// ValueOr does not cover up a bug. If the function panicked or called [runtime.Goexit], ValueOr does
// the same, as [Try.Raise] does.
func (t Try[T]) ValueOr(fallback T) T {
	if v, err := t.Raise(); err == nil {
		return v
	}
	return fallback
}

// Unwound reports whether the function ended without returning, because it panicked or called
// [runtime.Goexit].
func (t Try[T]) Unwound() bool { return unwind.Is(t.state) }

// Panicked reports whether the function panicked. It is false if the function returned a
// [*PanicError] as its error.
func (t Try[T]) Panicked() bool { return unwind.IsPanic(t.state) }

// Raise repeats the function's outcome in the calling goroutine. If the function returned, Raise
// returns the same value and error. If the function panicked, Raise panics with the [*PanicError]. If
// the function called [runtime.Goexit], Raise calls Goexit. If t is empty, Raise returns [ErrEmpty].
//
// If the function panicked with [http.ErrAbortHandler], Raise panics with that value and not with a
// PanicError, because net/http recognises the value by comparing it with ==.
func (t Try[T]) Raise() (T, error) {
	if unwind.Is(t.state) {
		raise(t.Err())
	}
	return t.value, t.Err()
}

func raise(caught error) {
	if caught == ErrGoexit {
		runtime.Goexit()
	}
	if caught.(*PanicError).Value == http.ErrAbortHandler {
		panic(http.ErrAbortHandler)
	}
	panic(caught)
}

// WithValue returns a Try that holds the value v, and the same success, error, panic or Goexit as t.
// Use WithValue to convert a Try to another type without turning its panic into an ordinary error,
// as passing the results of [Try.Get] to [Of] would.
func WithValue[T, U any](t Try[T], v U) Try[U] { return Try[U]{v, t.state} }
