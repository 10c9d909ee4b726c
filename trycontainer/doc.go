// Package trycontainer holds the outcome of a call as a value.
//
// A Go function ends in one of three ways: it returns, it panics, or it calls
// [runtime.Goexit]. A [Try] records which, so that the outcome can be stored or
// moved to another goroutine and none of the three is lost.
//
// # Reading a Try
//
// [Try.Get] and [Try.Err] present everything as an error: a panic is a
// [*PanicError] and Goexit is [ErrGoexit]. Use them to handle a panic as data.
//
// [Try.ValueOr] and [Collect] are for code that handles only ordinary errors.
// They raise a stored panic again, so that a fallback never hides a bug.
//
// A *PanicError that a function returns is an ordinary error: whoever returns
// it has already chosen to handle the panic.
package trycontainer
