package tasktest

import (
	"slices"
	"time"

	"github.com/cotask/cotask/promise"
)

// injects counts the faults that could strike at th's stop, and reports whether one is this run's.
// For a timeout it also returns when that is due.
func (s *scheduler) injects(th *thread) (due time.Time, strikes bool) {
	at, first := th.stop, s.result.points
	switch {
	case len(s.result.steps) == 1: // which awaits the test itself
	case s.timesOut && !th.isSpare() && at.op != promise.OpCallback:
		pending := s.pending(at.deadline)
		s.result.points += len(pending)
		if first <= s.result.fault && s.result.fault < s.result.points {
			due = pending[s.result.fault-first]
		}
	case s.timesOut:
	case s.failIn == nil && at.kind != gate, at.kind == safePoint && s.failIn.name == at.task:
		s.result.points++
	}
	return due, first <= s.result.fault && s.result.fault < s.result.points
}

// A timer is something that TimeOutEverywhere can have overtake a thread.
type timer struct {
	due    time.Time
	period time.Duration // of a ticker
}

// Timer implements bubble.Run.
func (s *scheduler) Timer(d time.Duration, ticks bool) (stop func()) {
	if !s.timesOut {
		return func() {}
	}
	t := &timer{due: time.Now().Add(d)}
	if ticks {
		t.period = d
	}
	s.mail.Post(func() { s.timers = append(s.timers, t) })
	return func() {
		s.mail.Post(func() { s.timers = slices.DeleteFunc(s.timers, func(other *timer) bool { return other == t }) })
	}
}

// pending returns the instants at which the timers, and one more, fire next.
func (s *scheduler) pending(deadline time.Time) []time.Time {
	now, all := time.Now(), []time.Time{deadline}
	s.timers = slices.DeleteFunc(s.timers, func(t *timer) bool { return t.period <= 0 && !t.due.After(now) })
	for _, t := range s.timers {
		if late := now.Sub(t.due); late >= 0 {
			t.due = now.Add(t.period - late%t.period)
		}
		all = append(all, t.due)
	}
	slices.SortFunc(all, time.Time.Compare)
	return slices.DeleteFunc(slices.CompactFunc(all, time.Time.Equal), func(due time.Time) bool { return !due.After(now) || due.Sub(now) > eternity })
}
