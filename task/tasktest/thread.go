package tasktest

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/cotask/cotask/internal/bubble"
	"github.com/cotask/cotask/internal/callsite"
	"github.com/cotask/cotask/promise"
	_ "github.com/cotask/cotask/task/tasktest/point" // so that go mod vendor keeps what instrumented code imports
	"github.com/cotask/cotask/trycontainer"
)

// All that is here runs on the goroutines under test. It reads nothing that the scheduler's loop writes,
// and changes that only by posting: see package bubble.

// A thread is a plain goroutine, or what one goroutine does for one task or item and the tasks that it
// awaits. Threads are numbered in the order in which others made them, never by which goroutine got
// there first. Only the loop touches the fields.
type thread struct {
	number  int
	ordinal int           // among the plain goroutines, from 1; zero for a task's
	origin  callsite.Site // of a plain goroutine, if it is known

	stop   *stop // nil unless it is paused
	at     point // where it is, or was last seen
	since  int   // the step at which it became ready
	yields bool
	parked bool // in the wait at that point
	waits  promise.Blocker
}

// isSpare reports whether th is a goroutine on its way to a combinator's tasks. It runs none
// of the user's code. If it goes first, every task gets a goroutine and any can be the next to
// begin, so only the random strategy holds it back. Then tasks share goroutines, as quick ones
// do in production.
func (th *thread) isSpare() bool { return th.at.op == promise.OpSpare }

// A point is a place in a task or a plain goroutine.
type point struct {
	task      string
	goroutine int // its ordinal, if there is no task
	op        promise.Op
	site      callsite.Site
}

func (p *point) name() string {
	if p.goroutine != 0 {
		return fmt.Sprint("goroutine ", p.goroutine)
	}
	return strconv.Quote(p.task)
}

func (p *point) who() string {
	if p.goroutine != 0 {
		return p.name()
	}
	return "task " + p.name()
}

// A stop is one pause of a thread.
type stop struct {
	point
	kind     stopKind
	deadline time.Time // of the context at a safe point
	blocks   bool      // what follows may
	cases    int       // of a select
	lock     *request  // that it wants
	signal   *listener // that it waits for
	resume   chan verdict

	overtaken bool // by a timer, so that in the plain order what that wakes goes first
}

type stopKind uint8

const (
	gate      stopKind = iota // a thread begins or wakes
	safePoint                 // of cotask's
	operation                 // in instrumented code
)

// A verdict is how a thread is to go on.
type verdict struct {
	over    bool // the run is, and only has to unwind
	fault   bool
	first   int  // the case of a select to try first
	refused bool // the lock is not free
	probing bool // it is no step: the thread is only to see whether its lock has come free unnoticed
}

// self returns the calling goroutine.
func (s *scheduler) self() *bubble.Goroutine {
	if g := bubble.Current(); g != nil && g.Run == bubble.Run(s) {
		return g
	}
	return &bubble.Goroutine{Run: s} // it has outlived the run
}

// threadOf returns the thread of g, which is the caller.
func (s *scheduler) threadOf(g *bubble.Goroutine) *thread {
	th, ok := g.Thread.(*thread)
	if !ok {
		th = new(thread)
		g.Thread = th
		number := g.Number
		s.mail.Post(func() { s.found = append(s.found, found{th, number}) })
	}
	return th
}

func (s *scheduler) newThread() *thread {
	th := new(thread)
	s.mail.Post(func() { s.number(th) })
	return th
}

// pause blocks until th, which g is from now on, is picked.
func (s *scheduler) pause(g *bubble.Goroutine, th *thread, at *stop) (v verdict) {
	g.Thread, at.resume = th, make(chan verdict, 1)
	s.mail.Post(func() { s.arrive(g, th, at) })
	bubble.Hide(func() {
		if s.released.Load() {
			v.over = true
			return
		}
		s.notify()
		select {
		case v = <-at.resume:
		case <-s.over:
			v.over = true
		}
	})
	if v.fault && s.failIn == nil {
		s.cancel(ErrInjected)
	}
	return v
}

func (s *scheduler) notify() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// isCurrent reports whether th is the one that is taking a step.
func (s *scheduler) isCurrent(th *thread) (is bool) {
	bubble.Hide(func() { is = s.current.Load() == th })
	return is
}

// straggles counts a point that is passed after the run, and reports whether that is one too many.
func (s *scheduler) straggles() (too bool) {
	bubble.Hide(func() { too = s.stragglers.Add(1) > int64(s.maxSteps)+1000 })
	return too
}

func (s *scheduler) stopAt(g *bubble.Goroutine, at *stop) verdict {
	v := s.pause(g, s.threadOf(g), at)
	if v.over && s.straggles() {
		select {} // a loop that will never end
	}
	return v
}

func here(op string) point { return point{op: promise.Op(op), site: callsite.Here()} }

// Pass implements bubble.Run.
func (s *scheduler) Pass(g *bubble.Goroutine, op string) {
	s.stopAt(g, &stop{point: here(op), kind: operation})
}

// Block implements bubble.Run.
func (s *scheduler) Block(g *bubble.Goroutine, op string, cases int, do func(first int)) {
	at := here(op)
	first := s.stopAt(g, &stop{point: at, kind: operation, blocks: true, cases: cases}).first
	defer func() { // a send panics when its channel is closed
		if th := s.threadOf(g); s.isCurrent(th) {
			s.mail.Post(func() { th.parked = false })
		} else {
			s.wake(g, at)
		}
	}()
	do(first)
}

func (s *scheduler) wake(g *bubble.Goroutine, from point) {
	from.op = "wakes from " + from.op
	s.stopAt(g, &stop{point: from})
}

// Spawn implements bubble.Run.
func (s *scheduler) Spawn() func(body func()) {
	th, at := s.newThread(), here(string(promise.OpStart))
	s.mail.Post(func() { s.count(th, at.site) })
	return func(body func()) {
		g := &bubble.Goroutine{Run: s}
		g.Enter()
		defer g.Leave()
		s.mail.Post(func() { s.goroutines = append(s.goroutines, g) })
		defer s.mail.Post(func() {
			s.goroutines = slices.DeleteFunc(s.goroutines, func(other *bubble.Goroutine) bool { return other == g })
			delete(s.threads, g)
		})
		s.pause(g, th, &stop{point: at})
		if ended := trycontainer.Catch(func() (_ struct{}, _ error) { body(); return }); ended.Unwound() {
			s.mail.Post(func() { s.crash = fmt.Sprintf("%s would have ended the process. %v", th.at.who(), ended.Err()) })
			bubble.Hide(s.notify)
		}
	}
}
