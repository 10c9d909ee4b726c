package sched

import (
	"cmp"
	"context"
	"runtime/pprof"
	"sync/atomic"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/container"
	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/sched/gls"
)

// A Job is a task that gets a goroutine of its own, once it has a turn. Set the exported fields,
// and then call Start, or give the job to a Group.
type Job struct {
	Task    *Task // claimed
	Context context.Context
	Owner   Owner
	Ended   *Event // may be nil

	// Insist says that the task runs even if it is cancelled while it is queued.
	Insist bool
	// KeepsLabels says that the goroutine has the pprof labels of the one that starts it, and not
	// those of the context.
	KeepsLabels bool
	// KeepsSlot may be set by Settled. The slot of the job then stays taken until Limit.Take gives it back.
	KeepsSlot bool
	tookSlot  bool // it is counted in Limit.taken directly, because its group has no Slots

	state     *goroutine // ordinary, unless there is something to record
	gate      Gate
	unwatch   func() bool // nil unless the job has asked an executor for a turn
	endBranch func()      // nil unless hooks watch an item

	// These belong to the job's group.
	group       interface{ leave(*Job) }
	node        container.Node[Job]
	goroutineID atomic.Uintptr // zero until the job has begun, and also if finding it out would be slow
}

// An Owner is whoever has started a job.
type Owner interface {
	// Settled is called when the task has its result. The job still holds its turn and its slot,
	// so no queued sibling can begin before the owner has dealt with a failure.
	Settled(*Job)
}

// Start starts a job that belongs to no group. Unless the task is bound, it runs on the executor
// inherited. shared is the shared work that the job does, or nil.
func (j *Job) Start(inherited executor.Executor, shared SharedWork) {
	j.prepare(inherited, partOf{shared: shared}, false)
	j.launch()
}

// prepare decides where j runs. Set mayQueue if j may have to wait even on the default executor.
func (j *Job) prepare(inherited executor.Executor, whole partOf, mayQueue bool) {
	if j.Task.Err != nil { // it has been withdrawn, and needs no turn
		j.state = newGoroutine(nil, whole)
		return
	}
	on := cmp.Or(j.Task.takeBinding(), inherited)
	j.state = newGoroutine(newTurn(on), whole)
	hooks := frameOf(j.Context).env.hooks
	if hooks != nil && (mayQueue || j.state.turn != nil) && j.Task.Frame().IsTask() {
		j.Task.NeedOptions().Home = j.Task.Home(on) // for the Skip hook, which is called elsewhere
		hooks.Queue(j.Context, j.Task.Describe(on), on)
	}
}

// launch starts the goroutine, at once or when the executor grants a turn.
func (j *Job) launch() {
	j.gate = j.Task.gate(Locate(j.Context), opStart)
	t := j.state.turn
	if t == nil {
		go j.run()
		return
	}
	t.AskToStart(j.run)
	j.unwatch = AfterFunc(j.Context, func() {
		if j.Insist {
			t.Expedite()
		} else if t.Withdraw() {
			j.dismiss(cancelerr.Err(j.Context))
			j.run()
		}
	})
	t.call(executor.Executor.Add)
}

// dismiss readies a job that will never begin. The caller then runs it on a goroutine of its own, so
// that the task's Finally functions hold up nobody else.
func (j *Job) dismiss(why error) {
	if j.state.turn != nil {
		j.state.turn = nil
	}
	j.gate = j.Task.gate(Locate(j.Context), opStart)
	j.Task.Withdraw(why)
}

// run is the job's goroutine. Its stack frame stays under a task that is parked, so the rest is in arrive.
func (j *Job) run() {
	grow, stack := planStack(j.Task.Code)
	grow(false)
	defer stack.end()
	j.state.register()
	defer j.state.unregister()
	j.Task.Promise.Run(j.arrive(), j)
}

func (j *Job) arrive() Site {
	j.gate.Pass()
	t, site := j.Task, Site{j.Context, frameOf(j.Context), j.state}
	if !j.KeepsLabels {
		pprof.SetGoroutineLabels(j.Context)
	}
	if t.Err != nil { // it has been withdrawn
		return site
	}
	if gls.Fast || j.state != ordinary {
		j.goroutineID.Store(gls.ID())
	}
	if turn := j.state.turn; turn != nil {
		j.unwatch()
		j.state.accept(turn)
		if !j.Insist {
			t.Withdraw(site.Err()) // the grant may have been quicker than the withdrawal
		}
		t.Withdraw(j.state.takeRefusal())
	}
	j.state.awaitSlots(j.Context)
	j.endBranch = t.branch(site)
	return site
}

// IsQueued reports whether j is waiting for its first turn, or has been withdrawn meanwhile.
func (j *Job) IsQueued() bool { return j.unwatch != nil && j.goroutineID.Load() == 0 }

// Resume implements Parent. It tells the owner that the task has ended, and gives up the turn.
// Nobody wakes before that, so whoever was waiting finds the executor free.
func (j *Job) Resume() {
	if j.endBranch != nil {
		j.endBranch()
	}
	defer j.release() // the owner may call the user's code, and that may call runtime.Goexit
	j.Owner.Settled(j)
}

func (j *Job) release() {
	if j.Ended != nil {
		j.Ended.Announce()
		defer j.Ended.wake()
	}
	if j.group != nil {
		j.group.leave(j)
	} else {
		j.state.turn.end()
	}
}
