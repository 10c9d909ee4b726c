package task

import (
	"sync/atomic"

	"github.com/cotask/cotask/promise"
)

// A census is two counts in one word, so that a member can come and go without a
// lock: the members that are unsettled, which may still run a user's code, and
// those that are present, which may still hold a turn. An open scope counts itself
// in both, so it is finished when none is unsettled.
type census struct{ atomic.Int64 }

const (
	presentMember   = 1
	unsettledMember = 1 << 32
)

func (c *census) unsettled() int { return int(c.Load() / unsettledMember) }

// add counts a member in, unless the scope is finished.
func (c *census) add() bool {
	for {
		counts := c.Load()
		if counts < unsettledMember {
			return false
		}
		if c.CompareAndSwap(counts, counts+unsettledMember+presentMember) {
			return true
		}
	}
}

func (s *Scope) countDown(by int64) {
	if s.census.Add(-by) < unsettledMember {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.releaseJoiners()
	}
}

// close refuses outsiders from now on, and returns a wait for join.
func (s *Scope) close() *scopeWait {
	w := new(scopeWait)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closing {
		s.closing = true
		s.census.Add(-unsettledMember - presentMember)
	}
	s.turnAway(func(w *scopeWait) bool { return !w.inside })
	s.joiners.Push(&w.node, w)
	s.releaseJoiners()
	return w
}

// join waits until every member is wholly over.
func (s *Scope) join(w *scopeWait, site *promise.Site) {
	defer s.lobby.Close()
	w.Blocker = &s.region
	w.Join(site, promise.OpScope, func() { s.region.Signal().Cancel(errOwnerUnwound) })
}

// releaseJoiners moves Wait on as far as the census allows. s.mu is held.
func (s *Scope) releaseJoiners() {
	counts := s.census.Load()
	if counts >= unsettledMember {
		return
	}
	s.stopWatching()
	for w := range s.joiners.All {
		w.Queue()
	}
	for counts == 0 && s.joiners.Len() > 0 {
		s.joiners.Pop().Wake()
	}
}
