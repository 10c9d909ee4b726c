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
	}
}

// HasTurn reports whether the job runs off the default executor.
func (b *Binding) HasTurn() bool { return b.turn != nil }

// Start runs the job on a new goroutine. Off the default executor that is once
// it has a turn, and until then it waits in lobby.
func (b *Binding) Start(lobby *Lobby) {
	if b.turn == nil {
		go b.run()
		return
	}
	g := &guest{binding: b, lobby: lobby}
	lobby.mu.Lock()
	defer lobby.mu.Unlock()
	b.turn.Start(g.run)
	if b.turn.Granted() {
		return
	}
	lobby.queued.Push(&g.node, g)
	if lobby.stop == nil {
		lobby.stop = context.AfterFunc(lobby.ctx, lobby.withdrawAll)
	}
}

func (b *Binding) run() {
	pprof.SetGoroutineLabels(b.job.Context())
	defer b.resume(false)
	b.job.Run()
}

// A guest is a job that waits in a Lobby for its first turn.
type guest struct {
	binding *Binding
	lobby   *Lobby
	node    list.Node[guest] // guarded by lobby.mu
}

func (g *guest) run() {
	g.lobby.mu.Lock()
	g.lobby.queued.Remove(&g.node)
	g.lobby.mu.Unlock()

	b := g.binding
	ctx := b.job.Context()
	pprof.SetGoroutineLabels(ctx) // this goroutine was started by whoever granted the turn
	held.Set(b.turn)
	defer b.resume(true)
	if err := cancel.Err(ctx); err != nil {
		b.job.Skip(err) // the grant was quicker than the withdrawal
		return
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
	queued list.List[guest]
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

func (l *Lobby) withdrawAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stop = nil // a latecomer starts a new watch, which fires at once
	for g := l.queued.Pop(); g != nil; g = l.queued.Pop() {
		if b := g.binding; b.turn.Withdraw() {
			// The cancellation may have yet to reach the job's own context.
			go b.Skip(cmp.Or(cancel.Err(b.job.Context()), cancel.Err(l.ctx)))
		}
	}
}
