package main

import "github.com/cotask/cotask/task"

const none = task.NoLimit

// against returns a row for a fan-out with no limit, beside every peer.
func against(name string, ours fanOut, n int, newJob func(int) job, floor float64) row {
	return row{name, fanning(ours, n, none, newJob), []peer{
		{"errgroup", fanning(withErrgroup, n, none, newJob), floor},
		{"goroutines", fanning(withGoroutines, n, none, newJob), 0},
		{"conc", fanning(withConcPool, n, none, newJob), 0},
		{"pond", fanning(withPond, n, none, newJob), 0},
		{"ants", fanning(withAnts, n, none, newJob), 0},
	}}
}

// speedRows guard against regressions. They say little about a service, so the floor of a row whose
// tasks do nothing leaves room to trade a third of the speed for simpler code.
func speedRows() []row {
	return []row{
		{"await a trivial child", inATask(awaitingPlain), []peer{{"goroutine + channel", goAndReceive, 2.65}}},
		against("`All` of 10,000 trivial tasks", withAll, 10_000, trivial, 1.45),
		against("`All` of 3", withAll, 3, trivial, 0.55),
		{"`Map` of 10,000, limit 2", fanning(withMap, 10_000, 2, trivial), []peer{
			{"pond", fanning(withPond, 10_000, 2, trivial), 2.3},
			{"conc `iter.MapErr`", fanning(withConcIter, 10_000, 2, trivial), 0},
			{"errgroup", fanning(withErrgroup, 10_000, 2, trivial), 0},
			{"ants", fanning(withAnts, 10_000, 2, trivial), 0},
		}},
		{"skynet, 1,000,000 leaves", skynetting(withAll, 1_000_000), []peer{{"errgroup", skynetting(withErrgroup, 1_000_000), 2.65}}},
		against("`All` of 10,000 that sleep 1 ms", withAll, 10_000, sleeping, 0.9),
		against("`All` of 50,000 that wait for the last", withAll, 50_000, waitingForTheLast, 0.6),
		against("`All` of 1,000 that compute for 15 µs", withAll, 1000, computing, 0.95),
		against("`Scoped`, 10,000 × `Go`", withScoped, 10_000, trivial, 0.4),
		{"`task/errgroup`, 10,000 × `Go`", fanning(withDropIn, 10_000, none, trivial), []peer{{"errgroup", fanning(withErrgroup, 10_000, none, trivial), 0.5}}},
		{"`task/errgroup`, 3 × `Go`", fanning(withDropIn, 3, none, trivial), []peer{{"errgroup", fanning(withErrgroup, 3, none, trivial), 0.33}}},
		{"`task/errgroup`, 10,000 × `Go`, limit 2", fanning(withDropIn, 10_000, 2, trivial), []peer{{"errgroup", fanning(withErrgroup, 10_000, 2, trivial), 0.3}}},
		{"`Yield`, 100 tasks on a serial executor", yielding, []peer{{"x/sync semaphore", passingASemaphore, 0.8}}},
		{"move to an idle executor and back", inATask(hopping), []peer{{"worker goroutine", askingAWorker, 0.8}}},
		{"`safepoint.Check` in a task", inATask(checking), []peer{{"`ctx.Err`", askingErr, 0.28}}},
		{"traced await", traced(awaitingPlain), []peer{{"SDK span", spanning, 0.4}}},
	}
}

// featureRows show what the modifiers and the other packages cost.
func featureRows() []row {
	return []row{
		{"await, outside any task", awaitingPlain, []peer{{"goroutine + channel", goAndReceive, 0}}},
		{"await with `Timeout`", awaiting(timed(one)), []peer{{"`context.WithTimeout`", withTimeout(one), 0}}},
		{"the same, and the body calls `Done`", awaiting(timed(selecting)), []peer{{"`context.WithTimeout`", withTimeout(selecting), 0}}},
		{"await with `Defer`", awaiting(deferring), []peer{{"`WithoutCancel` + `WithTimeout`", cleaningUp, 0}}},
		{"await with one hook", hooked(awaitingPlain), []peer{{"goroutine + channel", goAndReceive, 0}}},
		{"await under `taskdebug.Watch`", watched(inATask(awaitingPlain)), []peer{{"unwatched", inATask(awaitingPlain), 0}}},
		{"`All` of 10,000 under `Watch`", watched(fanning(withAll, 10_000, none, trivial)), []peer{{"unwatched", fanning(withAll, 10_000, none, trivial), 0}}},
		{"`Race` of 3", racing, []peer{{"errgroup", racingWithErrgroup, 0}}},
		{"`safepoint.Check` outside a task", checking, []peer{{"`ctx.Err`", askingErr, 0}}},
		{"`safepoint.Check` in a task in `All`", inAll(checking), []peer{{"`ctx.Err`", askingErr, 0}}},
	}
}
