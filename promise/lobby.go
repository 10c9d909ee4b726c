package promise

import (
	"cmp"
	"context"
	"runtime/pprof"
	"sync"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/list"
)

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
			b.Dismiss(cmp.Or(cancel.Err(b.job.Context()), cancel.Err(l.ctx)))
		}
	}
}

// A guest is a job that waits in a Lobby for its first turn.
type guest struct {
	binding *Binding
	lobby   *Lobby
	gate    Gate
	node    list.Node[guest] // guarded by lobby.mu
}

func (g *guest) run() {
	g.gate.Pass()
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
	b.work()
}
