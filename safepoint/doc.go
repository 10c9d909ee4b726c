// Package safepoint marks the places where a task may be stopped or set aside.
//
// Cancellation is cooperative. Every wait in cotask is a safe point on entry: it
// fails if the context is cancelled, and then has had no effect. Code that
// computes or reads for long without waiting needs safe points of its own:
//
//   - [Check] is one, and nothing more.
//   - [Yield] also lets the other tasks on the executor run.
//   - [Reader] puts one before each Read.
//
// [Shield] is the opposite: it holds cancellation off for a bounded time, so
// that a step which must not be left half done can finish.
//
// All of them work with any context, inside a task or not.
package safepoint
