package sched

import (
	"context"
	"runtime/pprof"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/lazyctx"
	"github.com/cotask/cotask/trycontainer"
)

// A Job is a task that gets a goroutine of its own. Set the exported fields, and call
// Prepare and then Start or Dismiss.
type Job struct {
	Task  Runnable // claimed
	Site  *Site
	Owner Owner
	Group *Group // which has counted it in; may be nil

	// Insist says that the task runs even if it is cancelled while it waits for a turn.
	Insist bool

	Few            bool // it has no Group, and at most Narrow siblings
	InheritsLabels bool // its pprof labels are those of the goroutine that starts it, and not the context's

	state     goroutine
	queue     *queuedJob // nil on the default executor
	gate      Gate
	endBranch func()
}

// An Owner is whoever has started a job.
type Owner interface {
	// Settled is called when the task has its result, while it still holds its turn and
	// before anybody wakes. So no queued sibling begins after a failure.
	Settled(*Job)
}

// A Host is an Owner that wants to know a job's goroutine.
type Host interface {
	// Arrived is called on that goroutine, as is Settled then.
	Arrived()
}

// A queuedJob is what a job needs in order to wait for its first turn with no goroutine.
type queuedJob struct {
	turn   turnOn
	job    link[Job] // nil once it has ended, since a frame that is kept points here
	watch  lazyctx.Watch
	signal *lazyctx.Context // only to watch a site that is cancelled by a foreign context
	gate   Gate             // for the withdrawal
}

// Prepare decides where j runs: on the executor that its task is bound to, or else on
// inherited. Set mayQueue if it may have to wait even on the default one.
func (j *Job) Prepare(inherited executor.Executor, mayQueue bool) {
	on := j.Task.Core().TakeBinding()
	if on == nil {
		on = inherited
	}
	var turn *turnOn
	if on != executor.Default() {
		j.queue = new(queuedJob)
		j.queue.job.init(j)
		turn = &j.queue.turn
		turn.executor = on
	}
	j.Frame().runsOn(turn)
	if hooks := j.Site.hooks(); hooks != nil && (mayQueue || j.queue != nil) && !j.Frame().Is(Anonymous) {
		hooks.Queue(*j.Site, j.Task, on)
	}
}

// Frame returns the frame of j's task.
func (j *Job) Frame() *Frame { return j.Task.Core().Frame() }

// Hold makes j the first strand of h. Call it before Start. If the work in j's group is
// part of a holder, that follows h, using f.
func (j *Job) Hold(h *Holder, f *Follower) {
	h.busy, j.state.holder = 1, h
	switch g := j.Group; {
	case g == nil:
	case g.holder != nil:
		h.Run = g.holder.Run
		g.holder.Follow(f, h)
	case g.view.holder != nil:
		h.doubtIn(g.view.holder)
	}
}

// Start runs the task on a new goroutine. Off the default executor that is once it has a turn.
func (j *Job) Start() {
	j.begin()
	q := j.queue
	if q == nil {
		go j.run()
		return
	}
	signal, ours := signalOf(j.Site.ctx).(*lazyctx.Context)
	if !ours {
		signal = new(lazyctx.Context)
		signal.Init(j.Site.ctx)
		q.signal = signal
	}
	q.gate = j.Site.Gate(OpCallback, nil)
	q.turn.AskToStart(j.run)
	signal.Watch(&q.watch, q)
	if !q.turn.submit() {
		go j.skip(j.gate, q.turn.refusal.Load())
	}
}

// Dismiss is Start for a task that will never begin. It is settled on a new goroutine, where
// its Finally holds up no other.
func (j *Job) Dismiss(why error) {
	j.begin()
	go j.skip(j.gate, why)
}

// Refuse settles, on this goroutine, a task that was prepared but is in no group.
func (j *Job) Refuse(why error) { j.Task.Skip(j.Site, why, nil) }

func (j *Job) begin() {
	j.gate = j.Site.Gate(OpStart, j.Task)
	if j.Group != nil {
		j.Group.holder.Enter()
		if j.state.holder == nil {
			j.state.holder = j.Group.holder
		}
	}
}

// Ended withdraws a job that is cancelled while it is queued.
func (q *queuedJob) Ended(*lazyctx.Ending, bool) {
	j := q.job.load()
	if j == nil {
		return
	}
	go func() {
		q.gate.Pass()
		if j.Insist {
			q.turn.Expedite()
		} else if q.turn.Withdraw() {
			j.skip(nil, j.Site.Err())
		}
	}()
}

func (j *Job) skip(gate Gate, why error) {
	gate.Pass()
	j.queue.stopWatching()
	j.Task.Skip(j.Site, why, j)
}

func (q *queuedJob) stopWatching() {
	if q == nil {
		return
	}
	q.watch.Stop()
	if q.signal != nil {
		q.signal.Cancel(lazyctx.Canceled)
	}
}

func (j *Job) run() {
	var gauge stackGauge
	if j.Few || j.Group != nil && j.Group.Unsettled() <= Narrow {
		gauge = readyStack(j.Task)
	}
	hasState, why := j.arrive()
	if hasState {
		defer goroutines.Clear()
	}
	if why != nil {
		j.Task.Skip(j.Site, why, j)
	} else {
		j.Task.Run(j.Site, j)
		measureStack(gauge)
	}
}

// arrive readies the new goroutine. It reports whether it has given that a state, and why
// the task cannot begin after all. It is apart from run, whose frame stays on the stack of a
// task that is parked.
func (j *Job) arrive() (hasState bool, why error) {
	j.gate.Pass()
	if !j.InheritsLabels {
		pprof.SetGoroutineLabels(j.Site.ctx) // the goroutine was started by whoever granted the turn
	}
	if q := j.queue; q != nil {
		j.state.turn = &q.turn
		if !j.Insist {
			why = j.Site.Err() // the grant may have been quicker than the withdrawal
		}
		q.stopWatching()
	}

	if host, ok := j.Owner.(Host); ok {
		host.Arrived()
	}
	if hasState = j.state.turn != nil || j.state.holder != nil; hasState {
		goroutines.Set(&j.state)
	}
	if why == nil && j.Group != nil && j.Group.holder != nil {
		// An executor may panic as the job gets its turn back.
		why = trycontainer.Catch(func() (_ struct{}, _ error) { j.Group.holder.AwaitPlaces(*j.Site); return }).Err()
	}
	if why == nil && j.Frame().Is(Anonymous) {
		j.endBranch = j.Site.branch(j.Task)
	}
	return hasState, why
}

// Resume passes on the end of j's task, which is settled. Nobody wakes until its turn has
// been passed on, so that whoever returns finds the executor free.
func (j *Job) Resume() {
	if j.endBranch != nil {
		j.endBranch()
	}
	defer j.release(j.Frame()) // the owner may run users' code
	j.Owner.Settled(j)
}

func (j *Job) release(f *Frame) {
	if j.queue != nil {
		j.queue.job.store(nil)
	}
	leaving := unsettled + present
	if t := j.state.turn; t != nil {
		if j.Group != nil {
			j.Group.countOut(unsettled)
			leaving = present
		}
		j.state.turn = nil
		t.end()
	}
	f.WakeWaiters()
	if j.Group != nil {
		j.Group.countOut(leaving)
		j.Group.holder.Leave()
	}
}

// Context returns the context that j's task begins under.
func (j *Job) Context() context.Context { return j.Site.ctx }
