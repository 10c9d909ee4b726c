package tasksync

import (
	"math"
	"time"

	"github.com/cotask/cotask/internal/sched"
)

// A lingering is the state of a run that has gone on with no callers. The flight's lock guards it.
type lingering struct {
	timer        *time.Timer // nil while the run has callers again
	timerStopped func()      // tells a test scheduler

	joinUntil time.Time // newcomers join the run until then, even if it is stale
	latest    time.Time // joinUntil never passes this
}

// maxLingers keeps a call that never returns from holding its key for as long as callers come one by one.
const maxLingers = 10

// linger lets r, whose last caller has just left, go on for the flight's Linger. Unless a newcomer has
// joined by then, r is cancelled with that cause. flight.mu is held.
func (r *run[K, V]) linger(cause error) {
	f, now, site := r.flight, time.Now(), sched.Locate(r.Context)
	if r.lingering == nil {
		r.lingering = &lingering{latest: now.Add(maxLingers * min(r.patience+f.Linger, math.MaxInt64/maxLingers))}
	}
	l := r.lingering
	l.stop() // several callers that leave at once can each find that they are the last
	l.joinUntil = now.Add(min(f.Linger, l.latest.Sub(now)))
	l.timerStopped = site.Timer(f.Linger)
	var timer *time.Timer
	timer = time.AfterFunc(f.Linger, site.Callback(func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if l.timer == timer {
			l.stop()
			r.cancel(cause)
		}
	}))
	l.timer = timer
}

// stop is for a run that has a caller again, or has ended. l may be nil.
func (l *lingering) stop() {
	if l != nil && l.timer != nil {
		l.timer.Stop()
		l.timerStopped()
		l.timer = nil
	}
}
