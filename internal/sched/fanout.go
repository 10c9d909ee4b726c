package sched

import (
	"cmp"
	"runtime/pprof"
	"sync/atomic"

	"github.com/cotask/cotask/executor"
)

// Work is the pieces of a group: tasks, or the items of a Map.
type Work interface {
	// Worker returns what one runner, or one job, gets its pieces from.
	Worker() Worker
}

// A Worker is used by one goroutine at a time.
type Worker interface {
	// Begin returns piece i, claimed, and the site to run it at.
	Begin(i int) (Runnable, *Site)

	// End says that piece i is settled. It decides what that means for the others.
	End(i int, t Runnable)
}

// A Plan says how a group's pieces are run.
type Plan struct {
	Work   Work
	Pieces int
	Window int // how many may be in flight; those beyond it are withdrawn on cancellation

	Bound     bool // some piece has an executor of its own
	OwnerRuns bool // the owner's goroutine may run pieces, and so be ended by their Goexit
}

// fanout is the state of a Group that runs pieces.
//
// On the default executor, runners take the pieces in order, and a crew finds as many as
// they turn out to need. Otherwise each piece is a job, which asks its executor for a turn.
type fanout struct {
	// next is the first piece that nobody has taken. Every runner writes it, so it comes before
	// staffing, which they do not read, and not in a cache line with the fields that they do.
	next atomic.Int64
	staffing

	work           Work
	pieces, window int
	inherited      executor.Executor // nil if there are runners
}

// Plan readies g for Run and Widen.
func (g *Group) Plan(p Plan) {
	g.work, g.pieces, g.window = p.Work, p.Pieces, p.Window
	g.census.Store(int64(p.Pieces) * (unsettled + present))
	if on := CurrentExecutor(); p.Bound || on != executor.Default() {
		g.inherited = on
		g.next.Store(int64(p.Window))
	} else if p.OwnerRuns {
		g.runners = 1
	}
}

// Run runs the pieces. It returns, or exits the goroutine, only when all have ended.
func (g *Group) Run(op Op) {
	defer g.Join(g.Outer, op)
	if g.inherited != nil {
		for i := range g.window {
			g.dispatch(i)
		}
		return
	}
	ownerRuns := g.runners > 0
	if g.window > g.runners {
		defer g.enlist().delist(g)
	}
	if ownerRuns {
		g.runner(false)
	}
}

// Widen lets one more piece be in flight, and reports whether any was left to start.
func (g *Group) Widen() bool {
	if g.untaken() == 0 {
		return false
	}
	if g.inherited != nil {
		g.advance()
	} else {
		g.holder.Enter()
		g.hire()
	}
	return true
}

// take returns a piece that nobody has, and whether there was one.
func (g *Group) take() (int, bool) {
	i := g.next.Add(1) - 1
	return int(i), i < int64(g.pieces)
}

func (g *Group) untaken() int { return int(max(int64(g.pieces)-g.next.Load(), 0)) }

// A pieceJob is the job of one piece.
type pieceJob struct {
	Job
	worker Worker
	i      int
}

func (g *Group) dispatch(i int) {
	p := &pieceJob{worker: g.work.Worker(), i: i}
	p.Task, p.Site = p.worker.Begin(i)
	p.Owner, p.Group = p, g
	p.Prepare(g.inherited, false)
	p.Start()
}

func (p *pieceJob) Settled(*Job) {
	p.worker.End(p.i, p.Task)
	p.Group.advance()
}

// advance starts one more piece or, after a cancellation, withdraws all the rest.
func (g *Group) advance() {
	if g.untaken() > 0 && g.Cancelled() {
		g.runner(false)
	} else if i, ok := g.take(); ok {
		g.dispatch(i)
	}
}

// hire starts a runner. The caller has entered g.holder for it.
func (g *Group) hire() {
	gate := g.Inner.Gate(OpSpare, nil)
	go func() {
		gate.Pass()
		if !g.helpAsStrand() {
			g.runner(true)
		}
	}()
}

// helpAsStrand readies a new goroutine to be a runner. If g has a holder it makes it one too,
// and returns true. Otherwise that is left to the caller, to keep this frame off the stack.
func (g *Group) helpAsStrand() bool {
	pprof.SetGoroutineLabels(g.Inner.ctx)
	if g.holder == nil {
		return false
	}
	goroutines.Set(&goroutine{holder: g.holder})
	defer goroutines.Clear()
	defer g.holder.Leave()
	g.holder.AwaitPlaces(g.Inner)
	g.runner(true)
	return true
}

// runner runs pieces until none is left to take. Its frame stays on the stack of
// a task that is parked, which is why all else is in the methods of shift.
func (g *Group) runner(isNew bool) {
	s := shift{group: g, grows: isNew && g.window <= Narrow}
	defer s.end()
	for s.next() {
		s.task.Run(s.site, nil)
		s.finish()
	}
}

// A shift is one runner's progress.
type shift struct {
	group     *Group
	worker    Worker
	endBranch func()
	gauge     stackGauge
	grows     bool // the goroutine is new, and its stack worth growing

	i     int
	task  Runnable // piece i, until it is finished
	site  *Site
	ended int64 // pieces, which the census has yet to hear of
}

// next finds a piece to run, and withdraws those that had to queue if they are cancelled.
// An item sees to that itself, at its safe point.
func (s *shift) next() bool {
	for g := s.group; ; s.finish() {
		var ok bool
		s.i, ok = g.take()
		if !ok {
			return false
		}
		first := s.worker == nil
		if first {
			s.worker = g.work.Worker()
		}
		s.task, s.site = s.worker.Begin(s.i)
		if first && s.grows {
			s.gauge = readyStack(s.task)
		}
		isItem := s.task.Core().Frame().Is(Anonymous)
		if first && isItem {
			s.endBranch = g.Inner.branch(s.task)
		}
		s.site.Gate(OpBegin, s.task).Pass()
		if s.i < g.window || isItem && g.inherited == nil || !g.Cancelled() {
			return true
		}
		s.task.Skip(s.site, cmp.Or(s.site.Err(), g.Inner.Err()), nil)
	}
}

func (s *shift) finish() {
	t := s.task
	s.task, s.ended = nil, s.ended+1
	s.worker.End(s.i, t)
}

// end finishes a piece that has taken the runner down with runtime.Goexit, and starts
// another runner in its place.
func (s *shift) end() {
	g := s.group
	measureStack(s.gauge)
	if s.task != nil {
		s.finish()
		if g.untaken() > 0 {
			g.holder.Enter()
			g.hire()
		}
	}
	if s.endBranch != nil {
		s.endBranch()
	}
	if s.ended > 0 {
		g.countOut(s.ended * (unsettled + present))
	}
}
