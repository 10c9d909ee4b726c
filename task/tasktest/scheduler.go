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

	"github.com/cotask/cotask/internal/callsite"
	"github.com/cotask/cotask/internal/gls"
	"github.com/cotask/cotask/promise"
)

// A scheduler lets the threads of one run go, one step at a time. Its loop waits until
// every goroutine in the bubble is blocked, and then opens one thread's gate.
type scheduler struct {
	*options
	t      *testing.T // the bubble's
	pick   strategy
	fault  int // the safe point at which to inject one
	cancel context.CancelCauseFunc

	changed  chan struct{} // a thread is at its gate, or the test has ended
	progress atomic.Int64  // for a watcher outside the bubble

	mu          sync.Mutex
	result      result
	threads     int // made so far
	ready       []*thread
	byGoroutine map[uintptr]*thread
	current     *thread // the one that is taking a step, if any
	last        *thread
	streak      int // the steps that last has taken in a row
	ended       bool
	released    bool // for good: the run is over, and only has to unwind
	stragglers  int  // safe points passed since then
	ledger
}

// A thread is what one goroutine does for one task or item, and the tasks that it awaits.
// Threads are numbered in the order in which others made them, never by which goroutine
// got there first.
type thread struct {
	number int
	open   chan struct{}
	at     point // where it is, or was last seen
	since  int   // the step at which it became ready
	yields bool
	parked bool
	waits  promise.Blocker
}

// isSpare reports whether th is a goroutine on its way to a combinator's tasks. It runs none
// of the user's code. If it goes first, every task gets a goroutine and any can be the next to
// begin, so only the random strategy holds it back. Then tasks share goroutines, as quick ones
// do in production.
func (th *thread) isSpare() bool { return th.at.op == promise.OpSpare }

// A point is a place in a task.
type point struct {
	task string
	op   promise.Op
	site callsite.Site
}

const (
	noFault = -1

	// After this many steps in a row, a thread is taken to be polling for another.
	fairShare = 100

	// If nothing happens in this much fake time, nothing will.
	eternity = 100 * 24 * time.Hour
)

func (s *scheduler) newThread() *thread {
	s.threads++
	return &thread{number: s.threads, open: make(chan struct{}, 1)}
}

// self returns the calling goroutine's thread. s.mu is held.
func (s *scheduler) self() *thread {
	id := gls.ID()
	if s.byGoroutine[id] == nil {
		s.byGoroutine[id] = s.newThread() // a goroutine of the user's
	}
	return s.byGoroutine[id]
}

// pause blocks until th is picked. s.mu is held, except meanwhile.
func (s *scheduler) pause(th *thread, at point) {
	if s.released {
		return
	}
	if slices.Contains(s.ready, th) { // two firings of one timer
		th = s.newThread()
	}
	s.byGoroutine[gls.ID()] = th
	th.at, th.since, th.yields = at, len(s.result.steps), false
	if at.op == promise.OpYield || th == s.last && s.streak >= fairShare {
		th.yields = true
	}
	s.ready = append(s.ready, th)
	s.notify()
	s.mu.Unlock()
	<-th.open
	s.mu.Lock()
}

func (s *scheduler) notify() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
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
		stepped, over := s.step()
		if over {
			return
		}
		if stepped {
			continue
		}
		select { // lets time pass
		case <-s.changed:
		case <-time.After(eternity):
			s.complain(func() string { return "deadlock:" + s.describeTasks() })
			return
		}
	}
}

func (s *scheduler) step() (stepped, over bool) {
	s.progress.Add(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current = nil
	switch {
	case len(s.ready) == 0 && s.ended:
		s.result.problem = s.leftovers()
		return false, true
	case len(s.ready) == 0:
		return false, false
	case len(s.result.steps) == s.maxSteps:
		s.result.problem = fmt.Sprintf("livelock: still going after %d steps:%s", s.maxSteps, s.describeTasks())
		return false, true
	}
	slices.SortFunc(s.ready, s.plainOrder)
	choice := s.pick(len(s.result.steps), s.ready)
	th := s.ready[choice]
	s.result.steps = append(s.result.steps, step{
		point: th.at, thread: th.number, choice: choice, options: len(s.ready), offered: fingerprint(s.ready),
		unforced: slices.Contains(s.ready, s.last), spareFirst: s.ready[0].isSpare(),
	})
	if th == s.last {
		s.streak++
	} else if !th.isSpare() {
		s.last, s.streak = th, 1
	}
	s.current, s.ready = th, slices.Delete(s.ready, choice, choice+1)
	th.open <- struct{}{}
	return true, false
}

func (s *scheduler) plainOrder(a, b *thread) int {
	rank := func(th *thread) int {
		switch {
		case th.isSpare():
			return -2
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

func (s *scheduler) complain(problem func() string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.result.problem = problem()
}

var errRunOver = errors.New("tasktest: this run is over")

// release cancels whatever is left, and lets it go at its own pace.
func (s *scheduler) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.released = true
	s.cancel(errRunOver)
	for _, th := range s.ready {
		th.open <- struct{}{}
	}
}
