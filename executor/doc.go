// Package executor limits how many tasks run code at the same moment, and decides which task runs
// next. Use it to keep CPU-heavy work from starving requests, to give some tasks priority, or to
// run tasks one at a time. Most programs need only the default executor, which has no limit.
//
// Make an executor once, and put a task on it with the task's On method. The tasks that it awaits
// or starts inherit the executor.
//
//	var cpu = executor.NewParallel("cpu", runtime.GOMAXPROCS(0))
//
//	func thumbnail(ctx context.Context, image []byte) ([]byte, error) {
//		return task.New("resize", func(ctx context.Context) ([]byte, error) {
//			return resize(ctx, image)
//		}).On(cpu).Await(ctx)
//	}
//
// # The executors
//
//   - [Default] has no limit, and leaves the scheduling to Go.
//   - [NewParallel] lets n tasks run at once.
//   - [NewSerial] lets one task run at a time.
//   - [NewPriority] makes several executors of different priority that share one limit.
//   - [NewManual] runs a task only when a test says so.
//
// # Turns
//
// An executor has no worker goroutines, and you never close one. It only hands out turns. A turn is
// permission to run. A task that is waiting for its first turn has no goroutine yet, unless a
// modifier such as Timeout stands to the right of its On.
//
// A task gives up its turn whenever it waits in a cotask function, such as task.Sleep or task.Join,
// and gets a new turn before it continues. So tasks that wait for each other cannot use up all the
// turns and deadlock. A task keeps its turn when it blocks in any other way, such as in I/O,
// [time.Sleep] or a channel operation. Wrap such calls in task.Blocking.
//
// An executor therefore limits only running code. It is not a lock, because other tasks run
// whenever a task waits in cotask. It also does not limit how much work is in flight. For that, use
// task.Map, or a task.Scope with a limit.
//
// # Writing an executor
//
// To schedule tasks in some other way, implement [Executor]. Store each [Turn] that Add receives,
// call [Turn.Grant] when that task should run, and use the calls to Done to count the turns that
// have ended.
//
// For a longer guide, see https://github.com/cotask/cotask/blob/main/docs/executors.md
package executor
