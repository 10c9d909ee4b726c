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
	// ErrEmpty is the error of a Try that holds no outcome yet.
	ErrEmpty = errors.New("trycontainer: no result yet")

	// ErrGoexit is the error of a Try whose function called runtime.Goexit,
	// as t.FailNow does.
	ErrGoexit = errGoexit
)

var errGoexit = unwind.Unmark(unwind.Goexit)

// A Try is what a function returned, or how it failed to return.
// The zero value is empty.
type Try[T any] struct {
	value T

	// state is nil when empty, succeeded, a panic or Goexit as package unwind marks them, or the returned error.
	// A separate tag would add a word to every task.
	state error
}

type succeeded struct{}

func (succeeded) Error() string { return "ok" }

// Of returns the Try of a function that returned v and err.
func Of[T any](v T, err error) Try[T] {
	if err == nil {
		return Try[T]{v, succeeded{}}
	}
	return Try[T]{v, err}
}

// Catch calls fn and returns its results, or its panic.
// It cannot stop runtime.Goexit.
func Catch[T any](fn func() (T, error)) (t Try[T]) {
	defer func() {
		if t.state == nil {
			t = Recovered[T](recover(), nil)
		}
	}()
	return Of(fn())
}

// Get returns what the function returned. If it did not return, the error is
// a *PanicError or ErrGoexit; if t is empty, it is ErrEmpty.
func (t Try[T]) Get() (T, error) { return t.value, t.Err() }

// Err returns the error that Get does.
func (t Try[T]) Err() error {
	switch t.state.(type) {
	case succeeded:
		return nil
	case nil:
		return ErrEmpty
	}
	return unwind.Unmark(t.state)
}

// String returns the value as fmt prints it, or else the error.
func (t Try[T]) String() string {
	if err := t.Err(); err != nil {
		return "error: " + errtree.Text(err)
	}
	return fmt.Sprint(t.value)
}

// ValueOr returns the value, or fallback if t is empty or holds an error.
// It raises a stored panic or Goexit.
func (t Try[T]) ValueOr(fallback T) T {
	if v, err := t.Raise(); err == nil {
		return v
	}
	return fallback
}

// Unwound reports whether the function panicked or called runtime.Goexit.
func (t Try[T]) Unwound() bool { return unwind.Is(t.state) }

// Panicked reports whether the function panicked.
func (t Try[T]) Panicked() bool { return unwind.IsPanic(t.state) }

// Raise ends the way the function did: it returns the same results, panics
// with the *PanicError, or calls runtime.Goexit. A panic with http.ErrAbortHandler is
// raised as itself, since net/http compares it with ==.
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

// WithValue returns a Try that ended as t did, but holds v.
func WithValue[T, U any](t Try[T], v U) Try[U] { return Try[U]{v, t.state} }
