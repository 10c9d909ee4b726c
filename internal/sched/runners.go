package sched

import (
	"context"
	"runtime"
	"runtime/pprof"

	"github.com/cotask/cotask/executor"
)

// Runners runs the numbered tasks of a combinator or a stream in a Group.
//
// A runner is a goroutine that takes one task after another, and the owner can be the first. Any
// task may block, so while some are waiting to be taken, one spare runner is on its way. A spare
// that finds a task sends for the next spare. Thus short tasks cost no goroutine, and tasks that
// block get one each.
//
// Off the default executor each task is a job instead, and gets a goroutine once it has a turn.
type Runners struct {
	group     *Group
	work      Work
	code      uintptr
	inherited executor.Executor // nil unless the tasks are jobs

	// The group's mutex guards these.
	total    int
	admitted int   // how many have been given a place
	next     int   // the first that nobody has taken
	spares   int   // how many have been sent for
	spare    spare // the one that is on its way, or zero; it does not change until that arrives
}

// A spare is what a new runner needs to know before it has taken the group's mutex.
type spare struct {
	group   *Group
	counted bool // the group's member counts it as working
	code    uintptr
	gate    Gate
	yields  bool
}

// In a wide group, one spare in this many first lets other goroutines run. Runners whose tasks have
// been woken meanwhile can then take the next tasks, which is cheaper than a new goroutine for each.
const yieldEvery = 16

// Work is what Runners run.
type Work interface {
	// Worker returns what one runner, or one job, gets its tasks from.
	Worker() Worker
}

// A Worker is used by one goroutine at a time.
type Worker interface {
	// Begin returns task i, claimed, and the context to run it under.
	Begin(i int) Assignment
	// End says that task i has ended. It decides what that means for the other tasks.
	End(i int, t *Task)
}

// An Assignment is one task for a runner.
type Assignment struct {
	Task      *Task
	Context   context.Context
	Withdrawn error // if it is not nil, the task is skipped
	Insist    bool  // see Job
}

// A Plan says what Runners are to run.
type Plan struct {
	Work  Work
	Code  uintptr // of a typical body, by which to size the stacks
	Tasks int
	Limit int  // how many may be in flight
	Bound bool // some task has an executor of its own
	// OwnerRuns says that the owner's goroutine may run tasks, and so be ended by their runtime.Goexit.
	OwnerRuns bool
}

// Start starts the tasks in g, whose owner is at s. The owner must then join g.
func (r *Runners) Start(g *Group, s Site, plan Plan) {
	g.mu.Lock()
	g.size, g.running = plan.Limit, g.running+plan.Tasks
	r.group, r.work, r.code, r.inherited = g, plan.Work, plan.Code, nil
	r.total, r.admitted, r.next, r.spares = plan.Tasks, 0, 0, 0
	if plan.Bound || s.goroutine.turn != nil {
		r.inherited = s.Executor()
	}
	if plan.OwnerRuns && r.inherited == nil {
		r.admit()
		r.run(false)
	} else {
		r.dispatch()
	}
}

// Run is Start, and then joins g, even if a task ends this goroutine.
func (r *Runners) Run(g *Group, s Site, op string, plan Plan) {
	defer g.Join(s, op)
	r.Start(g, s, plan)
}

// MayRecycle reports whether the calling goroutine may use a Group and its Runners again once it
// has closed the group, or use those that another has left.
//
// A spare may still be on its way then. That is harmless, since it takes the mutex and looks
// only at the Runners unless there is a task to take. It even saves the next owner from sending for one.
func MayRecycle() bool { return current() == ordinary && !inBubble() }

// Add adds one more task.
func (r *Runners) Add() {
	r.group.mu.Lock()
	r.group.running++
	r.total++
	r.dispatch()
}

// Widen lets one more task be in flight.
func (r *Runners) Widen() {
	r.group.mu.Lock()
	r.group.size++
	r.dispatch()
}

// admit gives the free places to the tasks that are next. The mutex is held.
func (r *Runners) admit() {
	g := r.group
	if r.admitted < r.total { // else g may be being opened for its next use
		n := max(min(r.total-r.admitted, g.size-g.taken), 0)
		r.admitted, g.taken = r.admitted+n, g.taken+n
	}
}

// dispatch finds goroutines for the tasks that have a place. It unlocks the mutex.
func (r *Runners) dispatch() {
	r.admit()
	if r.inherited == nil {
		r.sendSpare()
		r.group.mu.Unlock()
		return
	}
	from, to := r.next, r.admitted
	r.next = to
	r.group.partOf.addWorking(to - from)
	r.group.mu.Unlock()
	for i := from; i < to; i++ {
		r.startJob(i)
	}
}

// sendSpare starts a spare runner if one is needed. The mutex is held.
func (r *Runners) sendSpare() {
	if r.spare.group != nil || r.next == r.admitted {
		return
	}
	g := r.group
	r.spares++
	r.spare = spare{group: g, counted: g.partOf.member != nil, code: r.code, yields: r.spares%yieldEvery == 0}
	if g.hooks() != nil {
		r.spare.gate = Locate(g.Context()).gate(opSpare, nil)
	}
	g.partOf.addWorking(1)
	go r.run(true)
}

func (r *Runners) tell(worker Worker, i int, ended *Task) {
	ended.Frame().HoldBack(&r.group.Frame)
	worker.End(i, ended)
}

// vacate frees the place of a task that has ended. It locks the mutex.
func (r *Runners) vacate() {
	r.group.mu.Lock()
	r.group.taken--
	r.admit()
	r.group.admit()
}

// A runner is the progress of one goroutine through the tasks.
type runner struct {
	*Runners
	worker    Worker // nil until it has taken a task
	i         int
	task      *Task // task i, until the worker has been told of its end
	stack     stackUse
	endBranch func()

	isSpare, hasPlace, registered, counted bool
}

// arrive locks the mutex for a spare, and lets the next spare be sent for.
func (me *runner) arrive() {
	s := me.spare
	s.gate.Pass()
	if s.yields {
		runtime.Gosched()
	}
	s.group.mu.Lock()
	me.spare, me.counted = spare{}, s.counted
}

// run makes the calling goroutine a runner, until no task is left to take. The owner calls it
// with the mutex held, and a spare without. It returns without the mutex.
//
// This frame stays on the stack of every task that is parked, so all the rest is in methods of runner.
func (r *Runners) run(isSpare bool) {
	me := runner{Runners: r, isSpare: isSpare}
	if isSpare {
		var grow func(bool)
		grow, me.stack = planStack(r.spare.code)
		grow(false)
		me.arrive()
	}
	defer me.stop()
	for me.take() {
		site := me.begin()
		me.task.Promise.Run(site, nil)
		me.tellWorker()
		me.countOut()
	}
}

// take takes the next task if there is one. It unlocks the mutex.
func (me *runner) take() bool {
	me.i, me.hasPlace = me.next, me.next < me.admitted
	if me.hasPlace {
		me.next++
		me.sendSpare()
	}
	me.group.mu.Unlock()
	return me.hasPlace
}

// begin readies the task that take has found.
func (me *runner) begin() Site {
	g, isFirst := me.group, me.worker == nil
	if isFirst {
		me.worker = me.work.Worker()
	}
	a := me.worker.Begin(me.i)
	me.task = a.Task
	a.Task.Withdraw(a.Withdrawn)
	if isFirst && me.isSpare {
		me.joinIn()
	}
	site := Locate(a.Context)
	if site.Hooks() != nil {
		if isFirst && !a.Task.Frame().IsTask() {
			g.change(func() { g.running++ }) // the owner has to wait for the end of the branch too
			me.endBranch = a.Task.branch(Locate(g.Context()))
		}
		a.Task.gate(a.Context, opBegin).Pass()
	}
	return site
}

// joinIn makes a spare that has found a task part of the group's work.
func (me *runner) joinIn() {
	g := me.group
	pprof.SetGoroutineLabels(g.Context())
	if state := newGoroutine(nil, g.partOf); state != ordinary {
		goroutines.Set(state)
		me.registered = true
		state.awaitPlaces(g.Context())
	}
}

func (me *runner) tellWorker() {
	if t := me.task; t != nil {
		me.task = nil
		me.tell(me.worker, me.i, t)
	}
}

// countOut frees the place of the task that has ended, and counts it out. It locks the mutex.
func (me *runner) countOut() {
	me.vacate()
	me.group.finishOne()
}

// stop ends the runner. If runtime.Goexit has cut it short, a spare takes over.
func (me *runner) stop() {
	defer me.leave()
	if me.hasPlace {
		defer me.dispatch()
		defer me.countOut()
		me.tellWorker()
	}
}

func (me *runner) leave() {
	if me.endBranch != nil {
		me.endBranch()
		me.group.change(me.group.finishOne)
	}
	if me.registered {
		goroutines.Clear()
	}
	if me.worker != nil || !me.stack.measures { // a spare that has found no task has nothing to measure
		me.stack.end()
	}
	if me.counted {
		me.group.partOf.addWorking(-1)
	}
}

// A numberedJob is one task of Runners, off the default executor.
type numberedJob struct {
	Job
	runners *Runners
	worker  Worker
	i       int
}

func (r *Runners) startJob(i int) {
	j := &numberedJob{runners: r, worker: r.work.Worker(), i: i}
	a := j.worker.Begin(i)
	j.Task, j.Context, j.Insist, j.Owner = a.Task, a.Context, a.Insist, j
	j.group = r.group
	if a.Withdrawn != nil {
		j.state = newGoroutine(nil, r.group.partOf)
		j.dismiss(a.Withdrawn)
		go j.run()
		return
	}
	j.prepare(r.inherited, r.group.partOf, false)
	j.launch()
}

// Settled implements Owner. The next task asks for its turn before this one has given up its own.
func (j *numberedJob) Settled(*Job) {
	defer j.runners.dispatch()
	defer j.runners.vacate()
	j.runners.tell(j.worker, j.i, j.Task)
}
