// Package tasktest finds cancellation and ordering bugs on purpose, and replays them.
//
// [Explore] runs a test under many schedules, one task at a time, switching at safe
// points. [CancelEverywhere] runs it once for each safe point, cancelling exactly
// there, and [TimeOutEverywhere] does the same for timers. All use testing/synctest's
// fake time.
//
//	func TestTransfer(t *testing.T) {
//		tasktest.CancelEverywhere(t, func(t *testing.T, ctx context.Context) {
//			bank := newBank(100)
//			_ = bank.Transfer(ctx, "a", "b", 10) // it may fail,
//			assert.Equal(t, 100, bank.Total())   // but never half way
//		})
//	}
//
// Beside the test's own assertions, each run is checked for a deadlock, a livelock, a
// panic, a task or goroutine that is left over, and a task.Keep that is not released.
// A failure prints the shortest schedule that could be found, and the go test command
// that replays it.
//
// # Plain Go
//
// Under go test it controls tasks only at the library's safe points and waits. Goroutines
// started with go, and code woken by a bare channel operation or time.Sleep, run uncontrolled
// until their next safe point, and no sync lock may be held across one.
//
// Under the command in cmd/tasktest it also controls go statements, channels, select, package
// sync, atomics and contexts, and the function may use t.Run and testing/synctest. That command can
// also explore tests that do not use this package. See docs/testing.md.
//
// # What it cannot see
//
// It does not switch between two points, so use -race as well. Its own hand-offs are hidden
// from the race detector.
//
// The function must set up its own state each time, its channels and WaitGroups too, and must
// not do real I/O. A run that is stuck on such a thing ends in a report within ten seconds.
//
// A pass is no proof, except of the schedules that were run.
//
// # Flags
//
// -tasktest.seed and -tasktest.runs override [Seed] and [Runs], as for a nightly job.
// -tasktest.replay is what a failure prints.
package tasktest
