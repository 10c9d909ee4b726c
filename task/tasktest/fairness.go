package tasktest

import "slices"

// Go's scheduler starves no goroutine, and its locks no waiter. A schedule that did would make a
// livelock of correct code, so here a strategy is given no choice.

const (
	// After this many steps in a row, a thread is taken to be polling for another.
	fairShare = 100

	// A thread that has found its lock taken this often is handed it.
	maxRefusals = 3
)

// offer returns the ready threads that may take the next step, in the plain order.
func (s *scheduler) offer() []*thread {
	holders := s.holdingUpLockedCallers()
	isHolder := func(th *thread) bool { return slices.Contains(holders, th) }
	for _, mustGo := range []func(*thread) bool{isHolder, s.isOwedLock, s.isCatchingUp} {
		if i := slices.IndexFunc(s.ready, mustGo); i >= 0 {
			return s.ready[i : i+1]
		}
	}
	s.starved = nil
	for i, th := range s.ready {
		if len(s.result.steps)-th.since > fairShare*(len(s.ready)+1) {
			s.starved = th
			return s.ready[i : i+1]
		}
	}
	return s.ready
}

func (s *scheduler) isOwedLock(th *thread) bool {
	r := th.stop.lock
	return r != nil && r.refusals >= maxRefusals && s.isFree(r)
}

func (s *scheduler) isCatchingUp(th *thread) bool { return th == s.starved && !th.yields }
