// Package executor decides which tasks may run now.
//
// An executor has no workers and needs no Close. It hands out turns: a task
// runs while it holds one, and gives it up whenever it waits in cotask, so that
// tasks which wait for each other cannot exhaust it. A task that is queued for
// its first turn has no goroutine.
//
// An executor therefore bounds running code, and nothing else. It is not a
// lock, since other tasks run during every wait, and it is no limit on work in
// flight: task.Map and task.Scope have those.
//
// # The executors
//
// [Default] is the Go scheduler. [NewParallel] lets n tasks run at once, and
// [NewSerial] one. [NewPriority] makes lanes that share a limit. [NewManual] runs a
// task only when a test says so. Bind a task with its On method; the tasks below it
// inherit the binding.
//
// # Your own policy
//
// Implement [Executor]: keep the turns that Add gives you, call [Turn.Grant] on
// each in the order that you like, and count the calls to Done.
package executor
