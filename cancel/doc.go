// Package cancel adds three things to the cancellation that package [context] provides: a way to
// cancel work for a second reason, an error that says why work was cancelled, and a test for errors
// that only repeat a cancellation.
//
// Cancellation in cotask is ordinary context cancellation. Every task receives an ordinary context,
// and any context can cancel a task. The functions in this package work with any context, inside a
// task or not.
//
// # Cancelling work for a second reason
//
// A request may have to stop when its client leaves, and also when the server shuts down. The
// request's context covers the first reason. For the second, make a [Source], and give its [Token]
// to the code that serves the request. The holder of a Token can watch for the cancellation, but
// only the holder of the Source can cause it. [Merge] combines a context with tokens:
//
//	shutdown := cancel.NewSource()
//
//	// For each request:
//	ctx, release := cancel.Merge(r.Context(), shutdown.Token())
//	defer release()
//
//	// At shutdown:
//	shutdown.Cancel(errors.New("server is draining"))
//
// A token only adds a reason to stop. The merged context is still cancelled when the original
// context is.
//
// # Finding out why work was cancelled
//
// ctx.Err reports that a context was cancelled, and [context.Cause] reports why. [Err] returns a
// single error that matches both under [errors.Is], so you can return that error without losing
// either fact.
//
// # Telling a cancellation from a failure
//
// When one task in a group fails, the other tasks are cancelled, and most of them return errors
// too. An error that only repeats the cancellation of a context in this way is called an echo.
// Reporting the echoes would bury the failure that caused them. Use [Is] to recognise an echo:
//
//	if err != nil && !cancel.Is(ctx, err) {
//		slog.ErrorContext(ctx, "request failed", "error", err)
//	}
//
// errors.Is(err, context.Canceled) is not a substitute, because it is also true of a real failure
// that has been joined with a cancellation. If a library reports a cancellation in a way that Is
// does not recognise, mark the library's error with [Echo].
//
// For how groups of tasks treat echoes, see
// https://github.com/cotask/cotask/blob/main/docs/errors.md.
package cancel
