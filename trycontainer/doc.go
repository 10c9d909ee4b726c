// Package trycontainer holds the outcome of a function call as a value.
//
// A Go function ends in one of three ways: it returns, it panics, or it calls [runtime.Goexit]. A
// [Try] records which of the three happened, together with the results or the panic. You can store a
// Try or send it to another goroutine, and the outcome is not lost.
//
// Most programs meet a Try as the result of a function in package task, such as AllTry, which runs
// several tasks and reports the outcome of each:
//
//	for i, result := range task.AllTry(ctx, tasks...) {
//		user, err := result.Get()
//		if err != nil {
//			log.Printf("lookup %d failed: %v", i, err)
//			continue
//		}
//		users = append(users, user)
//	}
//
// To make a Try yourself, call a function through [Catch], or wrap its results with [Of].
//
// # Reading a Try
//
// The ways to read a Try differ in what they do with a panic.
//
// [Try.Get] and [Try.Err] report every kind of failure as an error. A panic becomes a [*PanicError],
// and a call of Goexit becomes [ErrGoexit]. Use these methods when you want to handle a panic
// yourself, for example to log the panic and carry on.
//
// [Try.Raise], [Try.ValueOr] and [Collect] are for code that handles only ordinary errors. If the Try
// holds a panic, they panic again, so that a fallback value never hides a bug. If the Try holds a
// Goexit, they call Goexit.
//
// # A PanicError that is returned
//
// If a function returns a *PanicError as its error, the Try holds an ordinary error and not a panic,
// so reading the Try never panics. The function that returned the error has already chosen to handle
// the panic.
package trycontainer
