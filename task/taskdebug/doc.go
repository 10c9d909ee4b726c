// Package taskdebug shows what a running program's tasks are doing.
//
//	ctx, monitor := taskdebug.Watch(ctx)
//	adminMux.Handle("/debug/tasks", monitor)
//
// A [Monitor] keeps track of the tasks below that context. Its [Snapshot] is the tree
// of those that are live, with findings that name the likely cause of a hang. It also has
// the findings that are over, figures for each name and its children, the failures by kind,
// and the latest requests that failed, panicked or were slowest. [Monitor.SnapshotWithStacks]
// adds the line that each live task is at. As an http.Handler, a Monitor serves the same as
// a page, as text and as JSON.
//
// [Profile] puts task names into pprof profiles and execution traces, and [LogHandler]
// puts them into log records.
//
// All of it is opt-in. Importing the package registers nothing and opens no port, and
// tasks under other contexts pay nothing. Names, causes and stacks can be sensitive, so
// serve the page only where you would serve net/http/pprof.
package taskdebug
