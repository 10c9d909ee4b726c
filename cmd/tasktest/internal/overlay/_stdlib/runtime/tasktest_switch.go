package runtime

import "unsafe"

// The scheduler's loop and the goroutine that it picks take turns on one thread. A channel and
// synctest.Wait would do, but they take a dozen locks for each step. So where nothing else in the bubble can
// run, one switches straight to the other, as coroutines do. The bubble's count of running goroutines
// stays right, since one stops as the other starts.

// Pause blocks the caller, which is t, until Resume or Release.
func (t *tasktestG) Pause() {
	gp, b := getg(), t.run.bubble
	t.paused = gp
	lock(&b.mu)
	due := b.timers.wakeTime()
	direct := b.running == 1 && b.active == 0 && t.run.inResume && (due == 0 || due > b.now) && tasktestMaySwitch(gp, b.waiter)
	if direct {
		t.run.next, b.waiter = b.waiter, nil
	}
	unlock(&b.mu)
	if direct {
		gp.waitreason = waitReasonSynctestChanReceive
		mcall(tasktestSwitch)
	} else {
		gopark(tasktestParked, nil, waitReasonSynctestChanReceive, traceBlockSynctest, 1)
	}
}

func tasktestParked(gp *g, _ unsafe.Pointer) bool {
	gp.tasktest.parked.Store(true)
	return true
}

// awaitRest is for a goroutine that something outside the run has woken. Only then can the scheduler have
// heard of its pause before that is complete.
func (t *tasktestG) awaitRest() {
	for !t.parked.Load() {
		mcall(gosched_m)
	}
}

// Release lets t go on, and does not wait.
func (t *tasktestG) Release() {
	t.awaitRest()
	t.parked.Store(false)
	goready(t.paused, 1)
}

// Resume is Release and then synctest.Wait.
func (t *tasktestG) Resume() {
	gp, b := getg(), t.run.bubble
	t.awaitRest()
	if !tasktestMaySwitch(gp, t.paused) {
		t.Release()
		synctestWait()
		return
	}
	t.run.next, gp.waitreason = t.paused, waitReasonSynctestWait
	t.run.inResume = true
	t.parked.Store(false)
	mcall(tasktestSwitch)
	t.run.inResume = false
	if b.waiter != nil { // it was woken as from synctest.Wait, and not by Pause
		lock(&b.mu)
		b.active--
		b.waiter = nil
		unlock(&b.mu)
	}
}

func tasktestMaySwitch(from, to *g) bool {
	return from.lockedm == 0 && to.lockedm == 0 && !traceEnabled() && !goroutineProfile.active
}

// tasktestSwitch runs on the thread's own stack.
func tasktestSwitch(gp *g) {
	b, mp := gp.bubble, gp.m
	next := b.tasktest.next
	tasktestSetStatus(gp, _Grunning, _Gwaiting)
	if gp.waitreason == waitReasonSynctestWait {
		b.waiter = gp
	} else {
		gp.tasktest.parked.Store(true)
	}
	setMNoWB(&gp.m, nil)
	setGNoWB(&mp.curg, next)
	setMNoWB(&next.m, mp)
	tasktestSetStatus(next, _Gwaiting, _Grunning)
	gogo(&next.sched)
}

// tasktestSetStatus waits while the garbage collector scans gp.
func tasktestSetStatus(gp *g, from, to uint32) {
	for !gp.atomicstatus.CompareAndSwap(from, to) {
		osyield()
	}
}
