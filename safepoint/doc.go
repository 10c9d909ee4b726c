// Package safepoint lets long-running code notice that it has been cancelled, and lets a step that
// must finish put a cancellation off.
//
// Cancellation is cooperative: code stops only when it checks its context. A call that makes this
// check is called a safe point. Every cotask function that can wait begins with a safe point. If the
// context is already cancelled, the function returns an error and has no effect. The few exceptions
// say so in their documentation. For example, a Future or a Promise that already has its result
// returns it.
//
// All the functions in this package work with any context, inside a task or not.
//
// # Adding safe points
//
// Code that computes or reads for a long time without calling a cotask function needs safe points of
// its own. Call [Check] in the loop:
//
//	for _, row := range rows {
//		if err := safepoint.Check(ctx); err != nil {
//			return err
//		}
//		index.Add(row)
//	}
//
// If the loop is in code that you cannot change, such as [io.Copy] or a decoder, wrap its input with
// [Reader], which calls Check before each Read.
//
// An executor limits how many tasks run code at the same moment. If the task runs on such an
// executor, call [Yield] in place of Check, so that the executor's other tasks get to run too. See
// https://github.com/cotask/cotask/blob/main/docs/executors.md.
//
// # Putting a cancellation off
//
// Some steps must not be left half done, such as crediting one account after debiting another.
// [Shield] returns a context that stays live for a limited time after the cancellation, so that the
// step can finish:
//
//	ctx, release := safepoint.Shield(ctx, 5*time.Second)
//	defer release()
//	return credit(ctx, account, amount)
package safepoint
