package taskdebug

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cotask/cotask/executor"
)

// An observed is a copy of a record, with its times brought up to date.
type observed struct {
	record
	*Task // what the snapshot says of it

	now, inState, turnHeld time.Duration

	strand *strand // nil if it has not begun
	awaits uint64  // strand.awaits when the record was copied
	strandState

	above    *observed // the task that it has called, on its goroutine
	owner    *observed // its parent, if that is live
	children []*observed
}

// observe returns the live tasks, oldest first, and the moment up to which their times are counted.
func (m *Monitor) observe() (seen []*observed, end time.Duration) {
	note := func(r *record, now time.Duration) *observed {
		o := &observed{record: *r, now: now, inState: now - r.since}
		o.refreshName()
		seen = append(seen, o)
		return o
	}
	m.eachStrand(func(s *strand) {
		var above *observed
		now, holds := m.now(), s.holdsTurn()
		for r := s.top; r != nil; r = r.below {
			if r.isOwnPage {
				continue
			}
			m.watch(r)
			o := note(r, now)
			o.strand, o.awaits, o.strandState, o.above, above = s, s.awaits, s.strandState, above, o
			if holds {
				o.turnHeld, holds = now-max(s.turnSince, r.began), r.below != nil && !r.hops()
			}
		}
	})
	var queued []*record
	for i := range m.shards {
		sh := &m.shards[i]
		sh.mu.Lock()
		queued = slices.AppendSeq(queued, maps.Values(sh.queued)) // they never change
		sh.mu.Unlock()
	}
	end = m.now() // one moment for all, so that no child is older than its parent
	for _, r := range queued {
		note(r, end)
	}
	for _, o := range seen {
		o.countTime(end)
	}
	slices.SortFunc(seen, func(a, b *observed) int {
		if a.born != b.born {
			return cmp.Compare(a.born, b.born)
		}
		return strings.Compare(a.name, b.name)
	})
	return seen, end
}

// holdsTurn reports whether the goroutine is running on an executor that has turns. s.mu is held.
func (s *strand) holdsTurn() bool {
	return s.top.state == Running && s.top.executor != executor.Default()
}

// isLive reports whether o, which had begun, is still on its goroutine.
func (o *observed) isLive() bool {
	return o.strand.currentState().user == o.user && (o.isBranch || !o.frame.Ended())
}

// hasMoved reports whether the goroutine of o, which had begun, has since waited, been woken or ended.
func (o *observed) hasMoved() bool { return o.strand.currentState() != o.strandState }

// hasAwaited reports whether a child task has begun on o's goroutine since o was copied. o must have begun.
func (o *observed) hasAwaited() bool {
	o.strand.mu.Lock()
	defer o.strand.mu.Unlock()
	return o.strand.awaits != o.awaits
}

func (s *strand) currentState() strandState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.strandState
}
