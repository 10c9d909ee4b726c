package promise

import (
	"cmp"
	"context"
	"runtime/pprof"
	"sync"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/list"
)

// A Binding says where a task runs and, if it gets a goroutine of its own, who
// goes on when it ends. It is low-level.
type Binding struct {
	job    Job     // the continuation; nil for a task that is called
	ticket *ticket // nil on the default executor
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

// A ticket is a Turn, and its place in a Lobby.
type ticket struct {
	executor.Turn
	lobby *Lobby
	node  list.Node[Binding] // guarded by lobby.mu
}

func newBinding(e executor.Executor) *Binding {
	if e == executor.Default() {
		return new(Binding)
	}
	both := new(struct {
		Binding
		storage ticket
	})
	both.ticket = &both.storage
	both.ticket.Init(e)
	return &both.Binding
}

func (b *Binding) turn() *executor.Turn {
	if b.ticket == nil {
		return nil
	}
	return &b.ticket.Turn
}

// Executor returns the executor that f's owner must start it on, or nil if it
// inherits the owner's.
func (f *Frame) Executor() executor.Executor {
	if f.binding == nil {
		return nil
	}
	return executorOf(f.binding.turn())
}

// Job returns the job that runs f, or nil if f is called.
func (f *Frame) Job() Job {
	if f.binding == nil {
		return nil
	}
	return f.binding.job
}

// Launched returns the nearest frame, at or above f, that has a Job or no parent.
// f may be nil.
func (f *Frame) Launched() *Frame {
	const worthRemembering = 16 // or asking at each level would be quadratic
	found, steps := f, 0
	for ; found != nil && found.parent != nil && found.Job() == nil; steps++ {
		if r := found.rare.Load(); r != nil && r.launched.Load() != nil {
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
	f := job.Frame()
	switch {
	case f != nil && f.binding != nil:
		b.ticket = f.binding.ticket
	case inherited != executor.Default():
		b.ticket = new(ticket)
		b.ticket.Init(inherited)
	}
	if f != nil {
		f.binding = b
	}
}

// Start runs the job on a new goroutine. Off the default executor that is once
// it has a turn, and until then it waits in lobby.
func (b *Binding) Start(lobby *Lobby) {
	if b.ticket == nil {
		go b.run()
		return
	}
	lobby.mu.Lock()
	defer lobby.mu.Unlock()
	b.ticket.lobby = lobby
	b.ticket.Start(b.run)
	if b.ticket.Granted() {
		return
	}
	lobby.queued.Push(&b.ticket.node, b)
	if lobby.stop == nil {
		lobby.stop = context.AfterFunc(lobby.ctx, lobby.withdrawAll)
	}
}

func (b *Binding) run() {
	ctx := b.job.Context()
	pprof.SetGoroutineLabels(ctx) // this goroutine was started by whoever granted the turn
	defer b.resume(b.ticket != nil)
	if b.ticket != nil {
		held.Set(&b.ticket.Turn)
		b.ticket.lobby.leave(b)
		if err := cancel.Err(ctx); err != nil {
			b.job.Skip(err) // the grant was quicker than the withdrawal
			return
		}
	}
	b.job.Run()
}

// Skip ends, on this goroutine, a job that will not be started.
// That runs users' code, which must not hold up the other jobs.
func (b *Binding) Skip(why error) {
	defer b.resume(false)
	b.job.Skip(why)
}

// A Lobby withdraws the jobs that are queued on executors when its context is
// cancelled. It watches once for them all, and only if one has to queue.
// It is low-level.
type Lobby struct {
	ctx context.Context

	mu     sync.Mutex
	queued list.List[Binding]
	stop   func() bool // not nil while watching
}

// Init sets the context to watch.
func (l *Lobby) Init(ctx context.Context) { l.ctx = ctx }

// Close stops watching. Every job must have begun or been skipped.
func (l *Lobby) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stop != nil {
		l.stop()
		l.stop = nil
	}
}

func (l *Lobby) leave(b *Binding) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queued.Remove(&b.ticket.node)
}

func (l *Lobby) withdrawAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stop = nil // a latecomer starts a new watch, which fires at once
	for b := l.queued.Pop(); b != nil; b = l.queued.Pop() {
		if b.ticket.Withdraw() {
			// The cancellation may have yet to reach the job's own context.
			go b.Skip(cmp.Or(cancel.Err(b.job.Context()), cancel.Err(l.ctx)))
		}
	}
}
