// Package cancel adds to [context] the parts of cancellation that it lacks.
//
// Cancellation in cotask is context's own: every task has an ordinary context,
// and any context can cancel a task. This package supplies three things more.
//
// # A signal without a context
//
// A [Source] is a stop button. Its [Token] can be handed to work that has a
// context of its own, and [Merge] makes one context of the two. Cancellation
// only adds up: a token never shields work from its context.
//
// # One error for both questions
//
// ctx.Err says that a context was cancelled, and [context.Cause] says why.
// [Err] returns one error that matches both under [errors.Is].
//
// # Telling an echo from a failure
//
// When one task fails, its siblings are cancelled and return errors too.
// Those are echoes, and reporting them would bury the failure. errors.Is cannot
// tell them apart, because it is also true of a real failure joined with a
// cancellation. [Is] can, and [Echo] marks an error that it does not know.
package cancel
