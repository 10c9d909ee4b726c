package explore

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"
)

// A Run is one run of a test. Its loop waits until every goroutine in the bubble is blocked, reads its
// mail, and then resumes one thread.
type Run struct {
	*Explorer

	// Cancel cancels the test's context, as a fault or else because the run has failed. The test sets it
	// before its first point.
	Cancel func(injected bool)

	// These do not change once the test has begun.
	runtime patchedRun    // nil without the command
	frozen  chan struct{} // made outside the bubble, and never closed
	limit   int
	fault   Fault
	chance  uint32

	// The test's goroutines use these, hidden from the race detector.
	mail           mailbox
	current        *Thread // the one that is taking a step, if any
	stragglers     atomic.Int64
	entered, found table // by GoroutineID, and by the number in stack traces

	// These are for the watcher outside the bubble.
	bubble    atomic.Uint64
	progress  atomic.Int64
	impatient atomic.Bool

	mu      sync.Mutex // guards the rest, which is the loop's. No goroutine of the test takes it.
	pick    strategy
	result  Result
	taken   int // steps
	skipped int // points
	endedAt int // the step at which the test returned, or zero
	busyAt  int // the work at which the clock last moved
	unwinds bool

	goroutines        []*Goroutine // that have not exited, as far as is known
	newborn, arrived  []*Goroutine // since the mail was last read
	numbered, counted int
	ready             queue
	passing, settling []*Goroutine
	picked            *Goroutine
	choosing          *Goroutine
	last              *Thread
	streak            int     // the steps that last has taken in a row
	starved           *Thread // it goes on until it blocks or yields

	timers []*time.Time
	keeps  []*Place
}

// A step is one thread's run from one point to its next, or its choice among the cases of a select.
type step struct {
	point
	on              *Goroutine
	thread          uint32
	progress        int32 // of that thread, after the step
	choice, options int32
	spares          int32 // among the options, which they lead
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

	// If nothing happens in this much fake time, nothing will.
	eternity = 400 * 24 * time.Hour
)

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

// fail records a failure, unless there is one.
func (r *Run) fail(failure Failure, problem string) {
	if !r.result.Failed() {
		r.result.Failure, r.result.problem = failure, problem
	}
}

// loop runs until the test has ended or cannot go on.
func (r *Run) loop() {
	defer r.release()
	synctest.Wait()
	for {
		switch next, delay := r.step(); next {
		case proceed:
			r.picked.handOver()
			continue
		case finish:
			return
		case overtake:
			time.Sleep(delay)
		case idle:
			if !r.letTimePass() {
				return
			}
		}
		synctest.Wait()
	}
}

// handOver lets g go on, and returns when every goroutine in the bubble is blocked again.
func (g *Goroutine) handOver() {
	raceDisable()
	if g.state != nil {
		g.state.Resume()
	} else {
		g.resume <- struct{}{}
		synctest.Wait()
	}
	raceEnable()
}

// A move is what the loop does after a call of step.
type move uint8

const (
	proceed move = iota // hands over to the goroutine that was picked
	lookAgain
	overtake // moves the clock, while the threads that are ready stay so
	idle
	finish
)

// letTimePass reports whether that has woken a thread.
func (r *Run) letTimePass() bool {
	nap := eternity
	if r.runtime == nil { // a ticker may keep the clock busy unseen, so look up now and then
		nap = time.Millisecond
	}
	for bell := r.mail.await(); nap < 2*eternity; nap *= 2 {
		alarm := time.NewTimer(nap)
		select {
		case <-bell:
			alarm.Stop()
			return true
		case <-alarm.C:
		}
		if r.impatient.Load() {
			r.complain(Stuck, "nothing that tasktest can see has run, and a ticker or a loop that sleeps keeps the test alive:")
			<-r.frozen // which stops the clock, and so whatever ticks
		}
	}
	r.complain(Deadlock, "deadlock:")
	return false
}

// complain records a failure, with who waits for what.
func (r *Run) complain(failure Failure, problem string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.readMail(false)
	r.fail(failure, problem+r.describeGoroutines())
}

const (
	// afterlife is how many steps the goroutines that a test has left running may take.
	afterlife = 10_000

	// An unchanged test may poll until a timer fires. So once it has done busyWork without a wait, its
	// clock moves on by busyTime, which is less than that work would take on a real machine.
	busyWork = 100_000
	busyTime = 10 * time.Millisecond
)

func (r *Run) step() (next move, delay time.Duration) {
	r.progress.Add(1)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.readMail(false)
	r.countSkipped()
	work, ended := r.work(), r.endedAt != 0
	switch {
	case r.result.Failed():
		return finish, 0
	case r.choosing != nil:
		r.chooseCase()
	case len(r.passing) > 0:
		g := r.passing[0]
		r.passing = r.passing[1:]
		r.pickToGo(g, nil, verdict{})
	case r.ready.len() == 0 && len(r.settling) > 0:
		g := r.settling[0]
		r.settling = r.settling[1:]
		r.enqueue(g.stop.thread)
		return lookAgain, 0
	case ended && (r.ready.len() == 0 || r.taken-r.endedAt > afterlife):
		r.checkLeftovers()
		return finish, 0
	case r.ready.len() == 0:
		r.busyAt = work
		return idle, 0
	case work >= r.limit:
		r.fail(Livelock, fmt.Sprintf("livelock: still going after %d steps:%s", r.limit, r.describeGoroutines()))
		return finish, 0
	case r.Unchanged && work-r.busyAt >= busyWork:
		r.busyAt = work
		return overtake, busyTime
	default:
		return r.takeStep()
	}
	return proceed, 0
}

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

// readMail numbers new goroutines and queues those that have stopped. It does both in an order that does
// not depend on which got there first.
func (r *Run) readMail(closes bool) {
	r.setCurrent(nil)
	for l := r.mail.take(closes); l != nil; l = l.next {
		if l.fn != nil {
			l.fn()
		} else {
			r.arrived = append(r.arrived, l.stopped)
		}
	}
	if len(r.newborn) > 0 {
		slices.SortFunc(r.newborn, func(a, b *Goroutine) int { return cmp.Compare(a.order, b.order) })
		for _, g := range r.newborn {
			r.number(&g.own)
			r.count(g)
		}
		r.newborn = r.newborn[:0]
	}
	if len(r.arrived) > 1 {
		slices.SortStableFunc(r.arrived, func(a, b *Goroutine) int { return a.stop.thread.number - b.stop.thread.number })
	}
	for _, g := range r.arrived {
		r.arrive(g)
	}
	r.arrived = r.arrived[:0]
}

func (r *Run) born(g *Goroutine) {
	g.index, r.goroutines, r.newborn = len(r.goroutines), append(r.goroutines, g), append(r.newborn, g)
}

func (r *Run) exited(g *Goroutine) {
	last := r.goroutines[len(r.goroutines)-1]
	last.index, r.goroutines[g.index] = g.index, last
	r.goroutines = r.goroutines[:len(r.goroutines)-1]
}

func (r *Run) number(th *Thread) {
	r.numbered++
	th.number = r.numbered
}

func (r *Run) count(g *Goroutine) {
	r.counted++
	g.ordinal = r.counted
	if g.state == nil {
		g.own.id = mix(0, uint32(r.counted)) //nolint:gosec // a hash
	}
}

func (r *Run) arrive(g *Goroutine) {
	g.paused = true
	at := &g.stop
	if at.kind == passing {
		r.passing = append(r.passing, g)
		return
	}
	th := at.thread
	if th.on != nil && th.on != g && th.on.paused && th.on.stop.thread == th { // two firings of one timer
		th.children++
		th = &Thread{id: mix(^th.id, th.children)}
		r.number(th)
		at.thread = th
	}
	th.on, th.spare, th.overtaken = g, at.op == opSpare, false
	if at.task != "" {
		th.task = at.task
	} else if len(g.tasks) > 0 {
		th.task = g.tasks[len(g.tasks)-1].Name
	} else if th == &g.own {
		th.task = ""
	}
	th.yields = at.op == opYield && !at.wakes || th == r.last && r.streak >= fairShare
	switch at.kind {
	case choosing:
		r.choosing = g
	case settling:
		r.settling = append(r.settling, g)
	default:
		r.enqueue(th)
	}
}

// release ends the run. What is left of one that has failed goes on at its own pace, unless the test is unchanged.
func (r *Run) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.readMail(true)
	r.result.Work = r.work()
	if r.runtime != nil {
		r.result.Escape = r.runtime.Escape()
	}
	if r.runtime != nil && r.runtime.UsedChance() {
		r.result.chance = r.chance
	}
	if r.Unchanged {
		return
	}
	r.unwinds = r.result.Failed()
	if r.unwinds { // else it would stop a goroutine that is left over out of sight
		r.Cancel(false)
	}
	for _, g := range r.goroutines {
		if g.paused {
			g.paused, g.verdict = false, verdict{over: true}
			hide(g.release)
		}
	}
}

func (g *Goroutine) release() {
	if g.state != nil {
		g.state.Release()
	} else {
		g.resume <- struct{}{}
	}
}
