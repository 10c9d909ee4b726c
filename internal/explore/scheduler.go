package explore

import (
	"fmt"
	"runtime"
	"slices"
	"testing/synctest"
	"time"
)

// loop runs until the test has ended or cannot go on.
func (r *Run) loop() {
	defer r.release()
	synctest.Wait()
	for {
		switch next, delay := r.step(); next {
		case proceed:
			r.picked.handOver()
			continue
		case finish:
			return
		case overtake:
			time.Sleep(delay)
		case standStill:
			if !r.awaitOutsideLock() {
				return
			}
		case idle:
			if !r.letTimePass() {
				return
			}
		}
		synctest.Wait()
	}
}

// A move is what the loop does after a call of step.
type move uint8

const (
	proceed    move = iota // hands over to the goroutine that was picked
	lookAgain              // since the state has changed
	overtake               // moves the clock, while the threads that are ready stay so
	standStill             // until a parallel test has unlocked a lock
	idle                   // lets time pass, since no thread is ready
	finish
)

// awaitOutsideLock waits in real time, and reports whether the lock has come free.
func (r *Run) awaitOutsideLock() bool {
	for r.runtime.WaitsForOutsideLock(true) {
		if r.impatient.Load() {
			r.complain(Deadlock, "deadlock: a lock is held by something outside the run, or was copied while it was held:")
			return false
		}
		runtime.Gosched()
	}
	return true
}

// If nothing happens in this much fake time, nothing will.
// An unchanged test may sleep for up to a century, as synctest allows.
const (
	eternity = 400 * 24 * time.Hour
	century  = 100 * 365 * 24 * time.Hour
)

// letTimePass reports whether that has woken a thread.
func (r *Run) letTimePass() bool {
	nap := eternity
	if r.runtime == nil { // a ticker may keep the clock busy unseen, so look up now and then
		nap = time.Millisecond
	} else {
		r.runtime.TimePasses()
	}
	bell := r.mail.await()
	for ; nap < 2*eternity || r.isUnchanged() && r.runtime.HasTimer(int64(century)); nap = min(2*nap, 2*eternity) {
		alarm := time.NewTimer(nap)
		select {
		case <-bell:
			alarm.Stop()
			return true
		case <-alarm.C:
		}
		if r.impatient.Load() {
			r.complain(Stuck, "nothing that tasktest can see has run, and a ticker or a loop that sleeps keeps the test alive:")
			<-r.frozen // which stops the clock, and so whatever ticks
		}
	}
	if r.runtime != nil && r.runtime.InSynctest() { // which the test may expect, and recover from
		r.mu.Lock()
		r.synctestDeadlock = "\n\nAt the deadlock in synctest.Test:" + r.describeGoroutines()
		r.mu.Unlock()
		r.runtime.FailSynctest()
		<-bell
		return true
	}
	r.complain(Deadlock, "deadlock:")
	return false
}

const (
	// afterlife is how many steps the goroutines that a test has left running may take.
	afterlife = 10_000

	// An unchanged test may poll until a timer fires. So once it has done busyWork without a wait, its
	// clock moves on by busyTime, which is less than that work would take on a real machine.
	busyWork = 100_000
	busyTime = 10 * time.Millisecond
)

// step decides what happens next, once every goroutine is blocked.
func (r *Run) step() (next move, delay time.Duration) {
	r.progress.Add(1)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.readMail(false)
	r.countSkipped()
	work, ended := r.work(), r.endedAt != 0
	switch {
	case r.result.Failed(), r.isUnchanged() && r.runtime.Escape() != "":
		return finish, 0
	case r.runtime != nil && r.runtime.WaitsForOutsideLock(r.ready.len() == 0):
		return standStill, 0
	case r.choosing != nil:
		r.chooseCase()
	case len(r.passing) > 0:
		g := r.passing[0]
		r.passing = r.passing[1:]
		r.pickToGo(g, nil, verdict{})
	case r.ready.len() == 0 && len(r.settling) > 0:
		g := r.settling[0]
		r.settling = r.settling[1:]
		r.enqueue(g.stop.thread)
		return lookAgain, 0
	case ended && (r.ready.len() == 0 || r.taken-r.endedAt > afterlife):
		r.checkLeftovers()
		return finish, 0
	case r.ready.len() == 0:
		r.busyAt, r.idles = work, r.idles+1
		return idle, 0
	case work >= r.limit:
		problem := fmt.Sprintf("livelock: still going after %d steps", r.limit)
		if r.busyAt > r.limit/2 && r.idles > 100 {
			problem += ", though mostly on timers, so it may be a deadlock among those that wait"
		}
		r.fail(Livelock, problem+":"+r.describeGoroutines())
		return finish, 0
	case r.isUnchanged() && work-r.busyAt >= busyWork && !r.runtime.InSynctest():
		r.busyAt = work
		return overtake, busyTime
	default:
		return r.takeStep()
	}
	return proceed, 0
}

// release ends the run. What is left of it goes on at its own pace, so that its cleanups run. But an unchanged
// test has no context to cancel, so unless it has only escaped, what is left of it stays where it is.
func (r *Run) release() {
	paused := r.close()
	if r.unwinds { // after a pass, cancelling would end a leaked goroutine before synctest had noticed it
		r.Cancel(false)
	}
	for _, g := range paused {
		g.verdict = verdict{over: true}
		hide(g.release)
	}
}

// close completes the result, and returns the goroutines that are to be released.
func (r *Run) close() (paused []*Goroutine) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.readMail(true)
	r.result.work = r.work()
	if r.runtime != nil {
		r.result.Escape, r.result.UsedChance = r.runtime.Escape(), r.runtime.UsedChance()
		if r.result.UsedChance {
			r.result.chance = r.chance
		}
	}
	if r.isUnchanged() && r.result.Escape == "" {
		return nil
	}
	r.unwinds = r.result.Failed() || r.isUnchanged()
	return slices.DeleteFunc(slices.Clone(r.goroutines), func(g *Goroutine) bool { return !g.paused })
}
