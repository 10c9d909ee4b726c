// Package explore runs a test under a schedule of its own choosing. It is the scheduler behind both
// package tasktest and tasktest -explore.
//
// A run takes place in a testing/synctest bubble. Its goroutines stop at points, which are the places
// where one can notice another. The scheduler's loop waits until all have stopped or blocked, picks one,
// and lets it go on to its next point. That is a step.
//
// Points come from two sources. Package tasktest reports the safe points and waits of tasks, through the
// methods in tasks.go. Under the tasktest command the runtime reports channels, locks, atomics and go
// statements too, through the methods in patched.go.
//
// In the plain schedule a thread goes on until it blocks or yields. A detour is a step that differs from
// that. A preemption is a detour away from a thread that could have gone on. An unchanged test is one that
// does not use package tasktest. Such a test escapes when it does what a run cannot control, such as opening
// a socket, and is then not explored.
//
// The command compiles this package into the standard library, for modules that do not use cotask. So it
// must import nothing else, and must define no flags.
//
// # The race detector
//
// If the race detector saw the hand-offs between goroutines, it would take every access to be ordered, and
// find no race. So they are hidden from it. All that it sees is that what a goroutine did before it wrote
// to the mailbox happens before the loop reads that. The loop may therefore read what the test's
// goroutines have written, but they must not read what the loop writes, except in code that is hidden
// from the detector.
package explore
