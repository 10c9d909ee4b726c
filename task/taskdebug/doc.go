// Package taskdebug shows what the tasks of a running program are doing. Use it to find out why a
// service hangs, which step has become slow, and what has been failing. It needs no collector or
// other infrastructure.
//
// # Setting up
//
// [Watch] returns a context and a [Monitor], which records every task that runs under that context.
// A Monitor is also a [net/http.Handler] that serves what it has recorded as a web page, as text or as
// JSON:
//
//	ctx, monitor := taskdebug.Watch(ctx)
//	adminMux.Handle("/debug/tasks", monitor)
//	server.BaseContext = func(net.Listener) context.Context { return ctx }
//
// Task names, errors and stacks can be sensitive, so serve the page only where you would serve
// net/http/pprof.
//
// Everything in this package is opt-in. Importing it registers no handler and opens no port, and
// tasks that run under other contexts pay nothing.
//
// # What a Monitor records
//
// [Monitor.Snapshot] returns the same information as the page:
//
//   - the tree of live tasks, which are the tasks that are queued or have started and not yet ended
//     ([Task]);
//   - findings, which are problems that the Monitor has detected, such as a deadlock, each with the
//     task that is most likely to blame ([Finding]);
//   - findings that are over ([PastFinding]);
//   - the rate, failures and latency of each task name, and how its time divides among its children
//     ([Name]);
//   - failures, grouped by kind ([Failure]);
//   - the latest requests that failed or panicked, and the slowest requests ([Request]).
//
// [Monitor.SnapshotWithStacks] also returns the stack of each live task.
//
// # Profiles and logs
//
// [Profile] puts task names into pprof profiles and execution traces. [LogHandler] puts task names
// into log records. Neither function needs a Monitor.
//
// # Terms
//
// A task's body is the function that was given to task.New. An executor limits how many tasks run
// code at the same moment, and a turn is the executor's permission to run. A task gives up its turn
// while it waits in a cotask function, but not while it blocks anywhere else. The default executor
// has no limit. A scope is a group of tasks, and a scope with a Limit of n has n slots, of which a
// task needs one to start.
//
// For a guide to reading the page, and for what a Monitor cannot detect, see
// https://github.com/cotask/cotask/blob/main/docs/debugging.md.
package taskdebug
