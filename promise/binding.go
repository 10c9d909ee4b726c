package promise

import (
	"context"
	"runtime/pprof"

	"github.com/cotask/cotask/executor"
)

// A Binding says where a task with a goroutine of its own runs, and who goes on
// when it ends. It is low-level.
type Binding struct {
	spare extras
	job   Job            // the continuation
	turn  *executor.Turn // nil on the default executor
}

// A Job is work that gets a goroutine of its own. Its methods are called in
// order: Run or Skip, then Settled, then Released. It is low-level.
type Job interface {
	// Context returns the job's cancellation and pprof labels.
	Context() context.Context

	// Frame returns the frame of the promise that the job settles, or nil.
	Frame() *Frame

	Run()
	Skip(why error)

	// Settled is called while the turn is still held.
	Settled()

	// Released is called once the turn has been passed on.
	Released()
}

// Job returns the job that runs f, or nil if f is called.
func (f *Frame) Job() Job {
	if f.binding() == nil {
		return nil
	}
	return f.binding().job
}

// Launched returns the nearest frame, at or above f, that has a Job or no parent.
// f may be nil.
func (f *Frame) Launched() *Frame {
	const worthRemembering = 16 // or asking at each level would be quadratic
	found, steps := f, 0
	for ; found != nil && found.parent != nil && found.Job() == nil; steps++ {
		if r := found.rare(); r != nil && r.launched.Load() != nil {
			found = r.launched.Load()
		} else {
			found = found.parent
		}
	}
	if steps >= worthRemembering {
		f.needRare().launched.Store(found)
	}
	return found
}

// Init prepares b to run job on the executor that its frame is bound to, or else
// on the inherited one.
func (b *Binding) Init(job Job, inherited executor.Executor) {
	b.job = job
	on := inherited
	if f := job.Frame(); f != nil {
		if pinned := f.Executor(); pinned != nil {
			on = pinned
		}
		f.attach(&b.spare).binding = b
	}
	if on != executor.Default() {
		b.turn = executor.NewTurn(on)
		b.Announce()
	}
}

// Announce tells the Queue hooks that the job may have to wait. Init does so for one
// that needs a turn.
func (b *Binding) Announce() {
	if f := b.job.Frame(); f != nil {
		f.announce(Locate(b.job.Context()), executorOf(b.turn))
	}
}

func (f *Frame) announce(s Site, on executor.Executor) {
	if s.hooks != nil && s.hooks.parking && f.Task() == f {
		s.queueHooks(f.preview(s, on))
	}
}

// work runs the job. Unless that is a task, it is a branch of one.
func (b *Binding) work() {
	if f := b.job.Frame(); f == nil || f.Task() != f {
		if ended := Locate(b.job.Context()).Branch(); ended != nil {
			defer ended()
		}
	}
	b.job.Run()
}

// HasTurn reports whether the job runs off the default executor.
func (b *Binding) HasTurn() bool { return b.turn != nil }

// Start runs the job on a new goroutine. Off the default executor that is once
// it has a turn, and until then it waits in lobby.
func (b *Binding) Start(lobby *Lobby) {
	gate := b.gate()
	switch {
	case b.turn == nil && gate == nil:
		go b.run()
		return
	case b.turn == nil:
		go func() { gate(); b.run() }()
		return
	}
	g := &guest{binding: b, lobby: lobby, gate: gate}
	lobby.mu.Lock()
	defer lobby.mu.Unlock()
	b.turn.Start(g.run)
	if b.turn.Granted() {
		return
	}
	lobby.queued.Push(&g.node, g)
	if lobby.stop == nil {
		lobby.stop = AfterFunc(lobby.ctx, lobby.withdrawAll)
	}
}

func (b *Binding) gate() Gate {
	return Locate(b.job.Context()).startGate(b.job.Frame())
}

func (b *Binding) run() {
	pprof.SetGoroutineLabels(b.job.Context())
	defer b.resume(false)
	b.work()
}

// Skip ends, on this goroutine, a job that will not be started.
func (b *Binding) Skip(why error) {
	defer b.resume(false)
	b.job.Skip(why)
}

// Dismiss is Skip on a new goroutine, where users' code holds up no other job.
func (b *Binding) Dismiss(why error) {
	gate := b.gate()
	go func() {
		gate.Pass()
		b.Skip(why)
	}()
}
