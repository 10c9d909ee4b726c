package tasktest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cotask/cotask/internal/bubble"
	"github.com/cotask/cotask/internal/callsite"
	"github.com/cotask/cotask/promise"
)

// A scheduler lets the threads of one run go, one step at a time. Its loop waits until
// every goroutine in the bubble is blocked, reads its mail, and then resumes one thread.
type scheduler struct {
	// These do not change once the test has begun.
	*explorer
	t         *testing.T // the bubble's
	main      *bubble.Goroutine
	cancel    context.CancelCauseFunc
	changed   chan struct{}    // there is mail to act on
	over      chan struct{}    // closed with released
	frozen    chan struct{}    // made outside the bubble, and never closed
	realTicks <-chan time.Time // likewise, so it tells real time

	// Threads use these, under bubble.Hide.
	mail       bubble.Mailbox
	current    atomic.Pointer[thread] // the one that is taking a step, if any
	released   atomic.Bool            // for good: the run is over, and only has to unwind
	stragglers atomic.Int64           // points passed since then

	// These are for the watcher outside the bubble.
	bubble    atomic.Uintptr // synctest's number for it
	progress  atomic.Int64
	impatient atomic.Bool

	mu       sync.Mutex // guards the rest, which is the loop's. No thread takes it.
	pick     strategy
	result   result
	numbered int
	counted  int       // plain goroutines
	found    []found   // threads that are yet to be numbered
	arrived  []*thread // since the mail was last read
	ready    []*thread
	last     *thread
	starved  *thread // it goes on until it blocks or yields
	streak   int     // the steps that last has taken in a row
	forced   int     // the stops that were no steps: see mustGoOn
	ended    bool
	crash    string
	timers   []*timer
	selects  map[callsite.Site]int // how often each has been passed

	blocked, probed []*thread // on a lock or Cond of package sync
	lastResort      bool      // they have been probed once more, after all the time in the world
	holds, writers  []hold    // the second are waiting
	listeners       []*listener
	ledger
}

// A found thread is a goroutine that was started out of sight.
type found struct {
	thread    *thread
	goroutine uintptr
}

const (
	noFault = -1

	// If nothing happens in this much fake time, nothing will.
	eternity = 100 * 24 * time.Hour
)

func (s *scheduler) number(th *thread) {
	s.numbered++
	th.number = s.numbered
}

func (s *scheduler) count(th *thread, origin callsite.Site) {
	s.counted++
	th.ordinal, th.origin = s.counted, origin
}

// arrive is for a thread that has paused.
func (s *scheduler) arrive(g *bubble.Goroutine, th *thread, at *stop) {
	if th.stop != nil { // two firings of one timer
		th = &thread{ordinal: th.ordinal, origin: th.origin}
		s.number(th)
	}
	s.threads[g] = th
	if task, ok := s.innermost(g); ok && at.task == "" {
		at.task = task.Name
	} else if at.task == "" {
		at.task = th.at.task // an item's
	}
	th.stop, th.at, th.since, th.parked = at, at.point, len(s.result.steps), false
	th.yields = at.op == promise.OpYield || th == s.last && s.streak >= fairShare
	s.arrived = append(s.arrived, th)
}

// readMail also numbers the threads that were found, in the order in which the runtime made them.
func (s *scheduler) readMail() {
	s.mail.Drain()
	slices.SortFunc(s.found, func(a, b found) int { return cmp.Compare(a.goroutine, b.goroutine) })
	for _, f := range s.found {
		s.number(f.thread)
		s.count(f.thread, callsite.Site{})
	}
	for _, th := range s.arrived {
		if th.at.task == "" {
			th.at.goroutine = th.ordinal
		}
		switch at := th.stop; {
		case at.lock != nil && at.lock.missed, at.signal != nil && !at.signal.notified:
			s.block(th)
		default:
			s.ready = append(s.ready, th)
		}
	}
	s.found, s.arrived = s.found[:0], s.arrived[:0]
}

// loop runs until the test has ended or cannot go on.
func (s *scheduler) loop() {
	defer s.release()
	for {
		synctest.Wait()
		select {
		case <-s.changed:
		default:
		}
		switch next, until := s.step(); next {
		case finish:
			return
		case overtake:
			time.Sleep(time.Until(until))
		case idle:
			if !s.letTimePass() {
				return
			}
		}
	}
}

// A move is what the loop does after a call of step.
type move uint8

const (
	proceed  move = iota
	overtake      // moves the clock, while the threads that are ready stay so
	idle
	finish
)

// letTimePass reports whether that has woken a thread, or may have freed a lock.
func (s *scheduler) letTimePass() bool {
	for nap := time.Millisecond; nap < 2*eternity; nap *= 2 {
		select {
		case <-s.changed:
			return true
		case <-time.After(nap):
		}
		if s.impatient.Load() {
			s.complain(keptAlive, true)
			<-s.frozen // which stops the clock, and so whatever ticks
		}
	}
	if s.probeAgain() {
		return true
	}
	s.complain("deadlock:", false)
	return false
}

const keptAlive = "nothing that tasktest can see has run, and a ticker or a loop that sleeps keeps the test alive:"

func (s *scheduler) step() (next move, until time.Time) {
	s.progress.Add(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	bubble.Hide(func() { s.current.Store(nil) })
	s.readMail()
	switch {
	case s.crash != "":
		s.result.problem = s.crash
		return finish, until
	case len(s.ready) == 0 && s.probe():
		return proceed, until
	case len(s.ready) == 0 && s.ended:
		s.result.problem = s.leftovers()
		return finish, until
	case len(s.ready) == 0:
		return idle, until
	case len(s.result.steps) >= s.maxSteps || s.forced >= 100*s.maxSteps:
		s.result.problem = fmt.Sprintf("livelock: still going after %d steps:%s", s.maxSteps, s.describeThreads())
		return finish, until
	}
	s.probed, s.lastResort = s.probed[:0], false
	if i := slices.IndexFunc(s.ready, s.mustGoOn); i >= 0 {
		s.forced++
		s.let(i, verdict{})
		return proceed, until
	}
	choice := s.choose()
	th, taken := s.ready[choice], len(s.result.steps)-1
	var v verdict
	until, v.fault = s.injects(th)
	if v.fault {
		s.result.steps[taken].faulted = true
	}
	if v.fault && s.timesOut {
		for _, th := range s.ready {
			th.stop.overtaken = true
		}
		return overtake, until
	}
	if th.stop.cases > 1 {
		v.first = s.chooseCase(th)
	}
	s.let(choice, v)
	return proceed, until
}

// choose records a step, and returns the index of the ready thread that takes it.
func (s *scheduler) choose() int {
	slices.SortFunc(s.ready, s.plainOrder)
	offered := s.offer()
	choice := s.pick(len(s.result.steps), offered)
	th := offered[choice]
	s.result.steps = append(s.result.steps, step{
		point: th.at, thread: th.number, choice: choice, options: len(offered), offered: fingerprint(offered),
		unforced: slices.Contains(offered, s.last), spareFirst: offered[0].isSpare(),
	})
	if th == s.last {
		s.streak++
	} else if !th.isSpare() {
		s.last, s.streak = th, 1
	}
	return slices.Index(s.ready, th)
}

// chooseCase records as a step which case of a select is tried first. To a strategy the cases are threads.
// The plain choice goes round, or a case that is always ready would starve the rest.
func (s *scheduler) chooseCase(th *thread) int {
	cases := make([]*thread, th.stop.cases)
	for i := range cases {
		cases[i] = &thread{number: -1 - i}
	}
	choice := s.pick(len(s.result.steps), cases)
	s.result.steps = append(s.result.steps, step{
		point: th.at, thread: cases[choice].number, choice: choice, options: len(cases), offered: fingerprint(cases), unforced: true, isCase: true,
	})
	s.selects[th.at.site]++
	return (s.selects[th.at.site] - 1 + choice) % len(cases)
}

// let has the ready thread at index i go on, as far as its lock allows.
func (s *scheduler) let(i int, v verdict) {
	th := s.ready[i]
	s.ready = slices.Delete(s.ready, i, i+1)
	if r := th.stop.lock; r != nil && !s.isFree(r) {
		v.refused = true
		if r.wait && !v.fault {
			r.refusals++
			s.block(th)
			return
		}
	}
	th.parked = th.stop.blocks
	bubble.Hide(func() { s.current.Store(th) })
	s.resume(th, v)
}

func (s *scheduler) resume(th *thread, v verdict) {
	resume := th.stop.resume
	th.stop = nil
	bubble.Hide(func() { resume <- v })
}

func (s *scheduler) plainOrder(a, b *thread) int {
	rank := func(th *thread) int {
		switch {
		case th.isSpare():
			return -2
		case th.stop.overtaken:
			return 2
		case th != s.last:
			return 0
		case th.yields:
			return 1
		}
		return -1
	}
	return cmp.Or(rank(a)-rank(b), a.since-b.since, a.number-b.number)
}

// fingerprint sums up a choice, so that two runs can be compared.
func fingerprint(ready []*thread) (sum uint32) {
	for _, th := range ready {
		sum = crc32.Update(sum+uint32(th.number), crc32.IEEETable, []byte(th.at.task+string(th.at.op))) //nolint:gosec // a checksum
	}
	return sum
}

// complain records the problem, unless there is one, with who waits for what.
func (s *scheduler) complain(problem string, stuck bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.readMail()
	if s.result.problem == "" {
		s.result.problem = problem + s.describeThreads()
	}
	s.result.stuck = stuck
}

var errRunOver = errors.New("tasktest: this run is over")

// release lets whatever is left go at its own pace.
func (s *scheduler) release() {
	s.released.Store(true)
	s.mu.Lock()
	failed := s.result.problem != ""
	s.mu.Unlock()
	if failed { // else it would stop a goroutine that is left over out of sight
		s.cancel(errRunOver)
	}
	close(s.over)
}
