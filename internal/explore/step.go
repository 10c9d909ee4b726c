package explore

import (
	"cmp"
	"testing/synctest"
	"time"
)

// A step is one thread's run from one point to its next, or its choice among the cases of a select.
type step struct {
	point
	on              *Goroutine
	thread          uint32
	progress        int32 // of that thread, after the step
	choice, options int32
	spares          int32 // how many of the first options are spare goroutines
	unforced        bool  // the thread that took the last step could have taken this one
	faulted         bool
	isCase          bool
}

func (s *step) isPreemption() bool { return s.unforced && s.choice > s.spares }
func (s *step) isDetour() bool     { return s.choice != 0 }

const (
	// horizon is how many steps of a run are chosen and recorded. The rest follow the plain schedule.
	horizon = 100_000

	// pointsPerStep is about how many points can be passed without stopping, in the time of one step.
	pointsPerStep = 32
)

// takeStep picks a ready thread, or else has a timer overtake them all.
func (r *Run) takeStep() (next move, delay time.Duration) {
	from, offered := r.offer()
	choice := r.record(offered, step{unforced: r.isOffered(r.last, offered), spares: int32(min(r.spares(), len(offered)))}, nil) //nolint:gosec // there are few
	th := offered[choice]
	delay, strikes := r.injects(th)
	if strikes && r.Faults == Timeouts {
		for _, th := range r.ready.threads() {
			th.overtaken = true
		}
		return overtake, delay
	}
	r.ready.remove(from + choice)
	if th == r.last {
		r.streak++
	} else if !th.spare {
		r.requeueLast()
		r.last, r.streak = th, 1
	}
	r.pickToGo(th.on, th, verdict{fault: strikes})
	return proceed, 0
}

// chooseCase takes the step in which a select picks a case. The plain choice goes round, or a case that is
// always ready would starve the rest.
func (r *Run) chooseCase() {
	g := r.choosing
	th, cases := g.stop.thread, g.stop.cases
	choice := r.record(make([]*Thread, cases), step{unforced: true, isCase: true}, th)
	r.choosing = nil
	th.cycle++
	r.pickToGo(g, th, verdict{chosen: (th.cycle - 1 + choice) % cases})
}

// record has the strategy choose, and notes the step. If selecting is not nil, the options are its cases.
func (r *Run) record(options []*Thread, s step, selecting *Thread) (choice int) {
	if r.taken < horizon {
		choice = r.pick(decision{step: r.taken, branching: r.result.Choices, options: options, selecting: selecting})
	}
	th := cmp.Or(selecting, options[choice])
	th.progress = th.progressAfterStep()
	r.taken++
	if r.taken > horizon {
		return 0
	}
	if len(options) > 1 {
		r.result.Choices++
	}
	s.point, s.on, s.thread = th.on.stop.point, th.on, th.id
	s.task, s.progress, s.choice, s.options = th.task, int32(th.progress), int32(choice), int32(len(options)) //nolint:gosec // below the horizon
	r.result.steps = append(r.result.steps, s)
	r.result.Digest = mix(r.result.Digest^th.id, uint32(choice<<16+len(options)+len(s.op)<<8)) //nolint:gosec // a hash
	for _, c := range []byte(s.task) {
		r.result.Digest = 31*r.result.Digest + uint32(c)
	}
	return choice
}

// pickToGo makes g the one to go on, as the thread th. That is nil if g is to stop at its next gate.
func (r *Run) pickToGo(g *Goroutine, th *Thread, v verdict) {
	if r.runtime != nil {
		r.runtime.Skip(r.pointsToSkip(th))
	}
	r.picked, g.paused, g.verdict = g, false, v
	r.setCurrent(th)
}

// setCurrent and isCurrent need no lock, since the loop and the test's goroutines take turns.
//
//go:norace
func (r *Run) setCurrent(th *Thread) { r.current = th }

//go:norace
func (r *Run) isCurrent(th *Thread) bool { return r.current == th }

// pointsToSkip returns how many points the step of th may pass, since nothing would be chosen there.
func (r *Run) pointsToSkip(th *Thread) int {
	alone := r.ready.len() == 0 && len(r.passing) == 0
	if r.Faults == NoFaults && th != nil && th == r.last && (alone || r.taken >= horizon) {
		return pointsPerStep
	}
	return 0
}

// work measures how long the run has been going, in steps.
func (r *Run) work() int { return max(r.taken, r.skipped/pointsPerStep) }

// countSkipped adds the points that the last step has passed without stopping to its thread's progress.
func (r *Run) countSkipped() {
	if r.runtime == nil || r.runtime.Skipped() == r.skipped {
		return
	}
	r.last.progress = r.last.progress&^1 + 2*(r.runtime.Skipped()-r.skipped)
	r.skipped = r.runtime.Skipped()
	if r.taken <= horizon && !r.result.steps[r.taken-1].isCase {
		r.result.steps[r.taken-1].progress = int32(r.last.progress) //nolint:gosec // below the horizon
	}
}

// handOver lets g go on, and returns when every goroutine in the bubble is blocked again.
func (g *Goroutine) handOver() {
	raceDisable()
	if g.state != nil {
		g.state.Resume()
	} else {
		g.release()
		synctest.Wait()
	}
	raceEnable()
}

func (g *Goroutine) release() {
	if g.state != nil {
		g.state.Release()
	} else {
		g.resume <- struct{}{}
	}
}
