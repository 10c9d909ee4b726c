package sched

import (
	"sync"
	"time"
)

// An Alarm is a timer that a test scheduler knows of, and that never rings once it has been stopped.
// A mutex of the caller's guards it. The zero value is not set.
type Alarm struct {
	timer   *time.Timer
	stopped func() // tells the test scheduler
}

// Set has ring called after d, with mu held, unless a is stopped or set again first. The caller holds mu.
func (a *Alarm) Set(s Site, d time.Duration, mu *sync.Mutex, ring func()) {
	a.Stop()
	a.stopped = s.Timer(d)
	var timer *time.Timer
	timer = time.AfterFunc(d, s.Callback(func() {
		mu.Lock()
		defer mu.Unlock()
		if a.timer == timer { // or else it was stopped while this call waited for mu
			a.Stop()
			ring()
		}
	}))
	a.timer = timer
}

// IsSet reports whether a is still going to ring.
func (a *Alarm) IsSet() bool { return a.timer != nil }

// Stop keeps a from ringing. It does nothing if a is not set.
func (a *Alarm) Stop() {
	if a.IsSet() {
		a.timer.Stop()
		a.stopped()
		*a = Alarm{}
	}
}
