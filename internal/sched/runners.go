package sched

import (
	"context"
	"runtime"
	"runtime/pprof"

	"github.com/cotask/cotask/executor"
)

// Runners is a Group that runs the numbered tasks of a combinator or a stream.
//
// A runner is a goroutine that takes one task after another, and the owner can be the first. Any
// task may block, so while some are waiting to be taken, one spare runner is on its way. A spare
// that finds a task sends for the next spare. Thus short tasks cost no goroutine, and tasks that
// block get one each.
//
// Off the default executor each task is a job instead, and gets a goroutine once it has a turn.
type Runners struct {
	Group

	// The group's mutex guards these.
	plan      Plan
	inherited executor.Executor // nil unless the tasks are jobs
	admitted  int               // how many tasks have been given a slot
	next      int               // the first that nobody has taken
	spare     spare
}

// A spare is the runner that is on its way. The new goroutine reads these fields without the
// mutex, so they must not change while isComing is set.
type spare struct {
	isComing  bool
	stack     stackUse
	gate      Gate
	isCounted bool // the group's member counts it as working
}

// In a wide group, the spare for one task in this many first lets other goroutines run. Runners whose
// tasks have been woken meanwhile can then take the next tasks, which is cheaper than a new goroutine for each.
const yieldEvery = 16

// A Plan says what Runners are to run.
type Plan struct {
	Work   Work
	Code   uintptr // of a typical body, by which to size the stacks
	Tasks  int
	Limit  int  // how many may be in flight
	Bound  bool // some task has an executor of its own
	Insist bool // see Job
	// OwnerRuns says that the owner's goroutine may run tasks, and so be ended by their runtime.Goexit.
	OwnerRuns bool
}

// Work is what Runners run.
type Work interface {
	// Worker returns what one runner, or one job, gets its tasks from.
	Worker() Worker
}

// A Worker is used by one goroutine at a time.
type Worker interface {
	// Begin returns task i, claimed and perhaps withdrawn, and the context to run it under.
	Begin(i int) (*Task, context.Context)
	// End says that task i has ended. It decides what that means for the other tasks.
	End(i int, t *Task)
}

// Start starts the tasks, for an owner at s. The owner must then call Join, even if a task has ended its goroutine.
func (r *Runners) Start(s Site, plan Plan) {
	r.mu.Lock()
	r.size, r.running = plan.Limit, r.running+plan.Tasks
	r.plan, r.inherited, r.admitted, r.next = plan, nil, 0, 0
	if plan.Bound || s.goroutine.turn != nil {
		r.inherited = s.Executor()
	}
	if plan.OwnerRuns && r.inherited == nil {
		r.admitTasks()
		r.run(false)
	} else {
		r.dispatch()
	}
}

// Run is Start and Join.
func (r *Runners) Run(s Site, op string, plan Plan) {
	defer r.Join(s, op)
	r.Start(s, plan)
}

// MayRecycle reports whether the calling goroutine may use Runners again once it has closed them, or
// use those that another has left.
//
// A spare may still be on its way then. That is harmless, since it takes the mutex and looks
// no further unless there is a task to take. It even saves the next owner from sending for one.
func MayRecycle() bool { return current() == ordinary && !inBubble() }

// Add adds one more task.
func (r *Runners) Add() {
	r.mu.Lock()
	r.running++
	r.plan.Tasks++
	r.dispatch()
}

// AddFromEnd is Add for a Worker's End. It starts no goroutine, since the one that has called End is
// about to look for the next task. So unlike Add, it may be called under a lock that Begin takes.
func (r *Runners) AddFromEnd() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running++
	r.plan.Tasks++
}

// Widen lets one more task be in flight.
func (r *Runners) Widen() {
	r.mu.Lock()
	r.size++
	r.dispatch()
}

// admitTasks gives the free slots to the tasks that are next. The mutex is held.
func (r *Runners) admitTasks() {
	for r.admitted < r.plan.Tasks && r.hasFree() {
		r.admitted++
		r.taken++
	}
}

// dispatch finds goroutines for the tasks that have a slot. It unlocks the mutex.
func (r *Runners) dispatch() {
	r.admitTasks()
	if r.inherited == nil {
		r.sendSpare()
		r.mu.Unlock()
		return
	}
	from, to := r.next, r.admitted
	r.next = to
	r.partOf.addWorking(to - from)
	r.mu.Unlock()
	for i := from; i < to; i++ {
		r.startJob(i)
	}
}

// sendSpare starts a spare runner if one is needed. The mutex is held.
func (r *Runners) sendSpare() {
	if r.spare.isComing || r.next == r.admitted {
		return
	}
	r.spare = spare{isComing: true, isCounted: r.partOf.member != nil}
	if r.env.hooks != nil {
		r.spare.gate = Locate(r.Context()).gate(opSpare, nil)
	}
	if r.spare.gate == nil && r.next%yieldEvery == yieldEvery-1 {
		r.spare.gate = runtime.Gosched
	}
	r.partOf.addWorking(1)
	grow, stack := planStack(r.plan.Code)
	r.spare.stack = stack
	go func() {
		grow(false)
		r.run(true)
	}()
}

// run makes the calling goroutine a runner, until no task is left to take. The owner calls it
// with the mutex held, and a spare without. It returns without the mutex.
//
// Its stack frame stays under every task that is parked, so the details are in methods of runner.
func (r *Runners) run(isSpare bool) {
	me := runner{Runners: r, state: ordinary}
	if isSpare {
		me.arrive()
	}
	defer me.stop()
	for me.take() {
		site := me.begin()
		me.task.Promise.Run(site, nil)
		me.end()
	}
}

// A runner is the progress of one goroutine through the tasks.
type runner struct {
	*Runners
	worker  Worker // nil until it has taken a task
	i       int
	task    *Task // task i, until it has ended
	hasSlot bool  // it has taken task i, and has yet to look for the next

	isNew     bool       // it is a spare, and has yet to take a task
	isCounted bool       // it is a spare that the group's member counts as working
	state     *goroutine // what a spare has registered
	stack     stackUse
	endBranch func() // nil unless hooks watch it run items
}

// arrive locks the mutex for a spare, and lets the next spare be sent for.
func (me *runner) arrive() {
	me.isNew, me.isCounted, me.stack = true, me.spare.isCounted, me.spare.stack
	me.spare.gate.Pass()
	me.mu.Lock()
	me.spare.isComing = false
}

// take takes the next task, if there is one. It unlocks the mutex.
func (me *runner) take() bool {
	me.i, me.hasSlot = me.next, me.next < me.admitted
	if me.hasSlot {
		me.next++
		me.sendSpare()
	}
	me.mu.Unlock()
	return me.hasSlot
}

// begin readies the task that take has found.
func (me *runner) begin() Site {
	if me.worker == nil {
		me.worker = me.plan.Work.Worker()
	}
	t, ctx := me.worker.Begin(me.i)
	me.task = t
	if me.isNew { // the goroutine becomes part of the group's work
		me.isNew = false
		pprof.SetGoroutineLabels(me.Context())
		me.state = newGoroutine(nil, me.partOf)
		me.state.register()
		me.state.awaitSlots(me.Context())
	}
	site := Locate(ctx)
	if site.Hooks() != nil && me.endBranch == nil && !t.Frame().IsTask() {
		me.change(func() { me.running++ }) // the owner has to wait for the end of the branch too
		me.endBranch = t.branch(Locate(me.Context()))
	}
	t.gate(site, opBegin).Pass()
	return site
}

// end counts out task i, which has ended. It locks the mutex.
func (me *runner) end() {
	t := me.task
	me.task = nil
	defer me.finishOne()
	me.endTask(me.worker, me.i, t)
}

// stop ends the runner. If runtime.Goexit has cut it short, a spare takes over.
func (me *runner) stop() {
	defer me.leave()
	if me.hasSlot {
		defer me.dispatch()
	}
	if me.task != nil {
		me.end()
	}
}

func (me *runner) leave() {
	if me.endBranch != nil {
		me.endBranch()
		me.change(me.finishOne)
	}
	me.state.unregister()
	if !me.isNew || !me.stack.measures { // a spare that has found no task has nothing to measure
		me.stack.end()
	}
	if me.isCounted {
		me.partOf.addWorking(-1)
	}
}

// endTask tells the worker that task i has ended, and then frees its slot. It locks the mutex.
func (r *Runners) endTask(worker Worker, i int, t *Task) {
	defer func() { // the worker may call the user's code, and that may call runtime.Goexit
		r.mu.Lock()
		r.taken--
		r.admitTasks()
		r.admit()
	}()
	t.Frame().HoldBack(&r.Frame)
	worker.End(i, t)
}

// A numberedJob is one task of Runners, off the default executor.
type numberedJob struct {
	Job
	runners *Runners
	worker  Worker
	i       int
}

func (r *Runners) startJob(i int) {
	j := &numberedJob{runners: r, worker: r.plan.Work.Worker(), i: i}
	j.Task, j.Context = j.worker.Begin(i)
	j.Insist, j.Owner, j.group = r.plan.Insist, j, &r.Group
	j.prepare(r.inherited, r.partOf, false)
	j.launch()
}

// Settled implements Owner. The next task asks for its turn before this one has given up its own.
func (j *numberedJob) Settled(*Job) {
	defer j.runners.dispatch()
	j.runners.endTask(j.worker, j.i, j.Task)
}
