// Package tasktest finds cancellation and ordering bugs on purpose, and replays them.
//
// [Explore] runs a test under many schedules, one task at a time, switching at safe
// points. [CancelEverywhere] runs it once for each safe point, cancelling exactly
// there. Both use testing/synctest's fake time.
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
// # What it cannot see
//
// It controls tasks only at the library's safe points and waits. It does not switch
// between two of those, so it does not find data races: use -race as well. Goroutines
// started with go, and code woken by a bare channel operation or time.Sleep, run
// uncontrolled until their next safe point. Fake time moves only when every task is
// blocked, so a timeout never overtakes a task that could run.
//
// The function must set up its own state each time, must not call synctest.Wait or do
// real I/O, and must not hold a sync.Mutex across a safe point.
//
// A pass is no proof, except of the schedules that were run.
//
// # Flags
//
// -tasktest.seed and -tasktest.runs override [Seed] and [Runs], as for a nightly job.
// -tasktest.replay is what a failure prints.
package tasktest
