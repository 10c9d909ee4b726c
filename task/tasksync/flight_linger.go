package tasksync

import (
	"math"
	"time"

	"github.com/cotask/cotask/internal/sched"
)

// A lingering is the state of a run that has gone on with no callers. The flight's lock guards it.
type lingering struct {
	alarm sched.Alarm // it is set while the run has no caller

	joinUntil time.Time // newcomers join the run until then, even if it is stale
	latest    time.Time // joinUntil never passes this
}

// maxLingers limits how long newcomers go on joining a run that lingers, as a multiple of Linger plus its
// starter's timeout. Otherwise a call that never returns would hold its key for as long as callers kept coming.
const maxLingers = 10

// linger lets r, whose last caller has just left, go on for the flight's Linger. Unless a newcomer has
// joined by then, r is cancelled with that cause. flight.mu is held.
func (r *run[K, V]) linger(cause error) {
	f, now := r.flight, time.Now()
	if r.lingering == nil {
		r.lingering = &lingering{latest: now.Add(maxLingers * min(r.patience+f.Linger, math.MaxInt64/maxLingers))}
	}
	l := r.lingering
	l.joinUntil = now.Add(min(f.Linger, l.latest.Sub(now)))
	l.alarm.Set(sched.Locate(r.Context), f.Linger, &f.mu, func() { r.cancel(cause) })
}

// stop is for a run that has a caller again, or has ended. l may be nil.
func (l *lingering) stop() {
	if l != nil {
		l.alarm.Stop()
	}
}
