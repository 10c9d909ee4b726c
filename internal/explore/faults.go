package explore

import (
	"slices"
	"time"
)

// A FaultKind is what an explorer can inject at a point.
type FaultKind uint8

// The kinds of fault.
const (
	NoFaults      FaultKind = iota
	Cancellations           // of the test's context
	Failures                // of a safe point in the task that FailTask names
	Timeouts                // the clock moves on to a pending timer, although a thread could run
)

// A Fault says where a run is to have its one fault. The zero value is for a run with none.
type Fault struct {
	Point int // counted from 1 among all those of the run

	// If Point is zero, these say where. They still do when the schedule has been changed.
	Thread   uint32
	Progress int // of that thread
	Timer    int // of those that are pending there, from 0
}

// injects counts the faults that could strike at the step that th is about to take, and reports whether one
// is this run's. For a timeout it also returns how far off that is.
func (r *Run) injects(th *Thread) (delay time.Duration, strikes bool) {
	at := &th.on.stop
	var delays []time.Duration // one for each fault
	switch {
	case r.Faults == NoFaults || r.taken > horizon:
		return 0, false
	case r.isUnchanged() && r.runtime.InSynctest(): // which promises that no timer overtakes
	case r.Faults == Timeouts && !th.spare && at.op != opCallback:
		delays = r.pending(at.deadline)
	case r.Faults == Cancellations && (at.kind == safePoint || at.kind == operation), r.Faults == Failures && at.kind == safePoint && at.task == r.FailTask:
		delays = []time.Duration{0}
	}
	for i, d := range delays {
		r.result.Points++
		here := Fault{Thread: th.id, Progress: th.progress, Timer: i}
		if r.fault.Point == r.result.Points || r.fault == here && r.result.fault.Point == 0 {
			here.Point = r.result.Points
			delay, strikes, r.result.fault, r.result.steps[r.taken-1].faulted = d, true, here, true
		}
	}
	return delay, strikes
}

// pending returns how long it is until each instant at which a timer fires next, or the deadline passes.
func (r *Run) pending(deadline time.Time) []time.Duration {
	now := time.Now()
	r.timers = slices.DeleteFunc(r.timers, func(due *time.Time) bool { return !due.After(now) })
	all := []time.Duration{deadline.Sub(now)}
	for _, due := range r.timers {
		all = append(all, due.Sub(now))
	}
	if r.runtime != nil {
		r.runtime.Timers(func(in int64) { all = append(all, time.Duration(in)) })
	}
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(d time.Duration) bool { return d <= 0 || d > eternity })
}
