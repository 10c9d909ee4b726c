// Package unwind lets an error stand for a call that did not return, because it panicked or called
// runtime.Goexit. The engine can then pass on how any call has ended as one error.
//
// The mark tells a panic from a *trycontainer.PanicError that a body has merely returned. Users never
// see it: a marked error is raised again, put in a Try, or unmarked first.
package unwind

import "errors"

// Goexit stands for a call of runtime.Goexit. Unmarked, it is trycontainer.ErrGoexit.
var Goexit = Mark(errors.New("trycontainer: runtime.Goexit was called"))

type marked struct{ error }

// Mark returns the error that stands for a panic, given the *trycontainer.PanicError.
func Mark(caught error) error { return &marked{caught} }

// Unmark undoes Mark. It returns any other error as it is.
func Unmark(err error) error {
	if m, ok := err.(*marked); ok {
		return m.error
	}
	return err
}

// Is reports whether err stands for a panic or for runtime.Goexit.
func Is(err error) bool {
	_, ok := err.(*marked)
	return ok
}

// IsPanic reports whether err stands for a panic.
func IsPanic(err error) bool { return Is(err) && err != Goexit }
