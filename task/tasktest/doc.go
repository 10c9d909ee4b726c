// Package tasktest finds bugs that appear only when tasks run in an unlucky order, or when a
// cancellation or a timeout comes at an unlucky moment.
//
// An ordinary test sees one order and one timing, and nearly always the same ones. This package
// runs a function of yours many times, and changes the order or the timing for each run. In the
// function, create the state that you need, run the code under test, and assert what must be true
// however that code ends:
//
//	func TestTransfer(t *testing.T) {
//		tasktest.CancelEverywhere(t, func(t *testing.T, ctx context.Context) {
//			bank := newBank(100)
//			_ = bank.Transfer(ctx, "a", "b", 10) // the transfer may fail,
//			if bank.Total() != 100 {             // but must never stop half way
//				t.Error("money was lost")
//			}
//		})
//	}
//
// # Safe points and schedules
//
// A safe point is a call at which cotask checks whether the context has been cancelled. Every
// cotask function that can wait, such as [task.Task.Await] or [task.Sleep], begins with a safe
// point. This package lets only one task run at a time, and at each safe point it chooses which
// task runs next. The choices of one run are called a schedule. A preemption is a switch away from
// a task that could have continued. The default schedule has no preemptions.
//
// There are three ways to run a function:
//
//   - [Explore] runs the function under many schedules.
//   - [CancelEverywhere] runs the function once for each safe point, and cancels the function's
//     context at that safe point.
//   - [TimeOutEverywhere] runs the function once for each safe point and pending timer, and makes
//     the timer fire at that safe point.
//
// All three use the fake clock of [testing/synctest], so sleeps and timeouts take no real time.
//
// # Failures
//
// A run fails if one of your assertions fails. It also fails on a deadlock, a livelock, a panic, a
// task or goroutine that is left over, or a [task.Keep] that is not released. The report has the
// shortest failing schedule that could be found, and a go test command that replays the schedule.
//
// # Goroutines, channels and locks
//
// Under go test, this package has control only where a task reaches a safe point or waits in a
// cotask function. A goroutine that a go statement starts runs uncontrolled until its next safe
// point. So does code that wakes from a plain channel operation or from [time.Sleep]. The code under
// test must not hold a lock from package sync while it passes a safe point.
//
// To remove those limits, run the same tests with the tasktest command in place of go test:
//
//	go install github.com/cotask/cotask/cmd/tasktest@latest
//	tasktest -race ./...
//
// Under the command, this package also controls go statements, channels, select, package sync,
// atomics and contexts. The function may then use t.Run and testing/synctest too. The command can
// also explore tests that do not use this package.
//
// # Limits
//
// This package does not switch tasks at a plain read or write of memory, so use -race as well. The
// package hides its own synchronization from the race detector, and so does not mask a race.
//
// The function must create its own state on every run, including its channels and WaitGroups, and
// must not do real I/O. If a run is stuck on I/O, or on a channel or WaitGroup from outside the
// function, the test fails with a report within ten seconds.
//
// A test that passes proves nothing about the schedules that were not run.
//
// # Flags
//
// The package adds these flags to the test binary:
//
//	-tasktest.seed N        use this seed in every test, whatever the Seed option says
//	-tasktest.runs N        run this many schedules, whatever the Runs option says
//	-tasktest.replay TOKEN  run only the schedule that a failure has printed
//
// Use the first two to search more widely, as in a nightly build. They widen a [CancelEverywhere]
// or [TimeOutEverywhere] test only if the test already has an option that asks for many schedules,
// such as [Runs].
//
// For more, see https://github.com/cotask/cotask/blob/main/docs/testing.md.
package tasktest
