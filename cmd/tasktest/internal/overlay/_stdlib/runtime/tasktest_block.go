package runtime

import "unsafe"

// Channels and locks work as they always do. A goroutine that they wake stops in the scheduler before
// it runs any more of the test.

// tasktestBlocking is tasktestPoint for an operation that may block. If it returns true, the operation
// must call tasktestUnblocked once it has cleaned up after its wait.
func tasktestBlocking(op string, pc uintptr) bool {
	t := tasktestPoint(op, pc)
	if t != nil {
		t.mayBlock = true
	}
	return t != nil
}

// tasktestSemaphore is tasktestBlocking for the waits of package sync, which has passed its point already.
func tasktestSemaphore(addr unsafe.Pointer) bool {
	t := tasktestSelf()
	if t != nil {
		t.mayBlock, t.sema = true, uintptr(addr)
	}
	return t != nil
}

// tasktestCondWait is tasktestSemaphore for Cond.Wait. If its Locker is the user's own, that has just done
// operations of its own.
func tasktestCondWait() bool {
	if t := tasktestSelf(); t != nil && t.op != "Cond.Wait" {
		t.op = "Cond.Wait"
		t.pc, t.class = t.run.caller()
	}
	return tasktestSemaphore(nil)
}

func tasktestUnblocked() {
	t := getg().tasktest
	reason := t.blocked
	t.mayBlock, t.blocked = false, waitReasonZero
	if reason != waitReasonZero {
		isNoStep := t.class == tasktestLibrary
		if reason.isMutexWait() {
			isNoStep = t.awaitsOutsider
		}
		t.hooks.Wake(t.op, t.pc, isNoStep)
	}
}

// tasktestPark decides whether the wait that the caller begins lets the run go on without it.
func tasktestPark(reason waitReason) {
	t := tasktestSelf()
	if t == nil {
		return
	}
	durable := false
	switch {
	case reason == waitReasonIOWait:
		durable = t.run.escapes("it waits for real I/O")
	case !t.mayBlock:
	case reason.isMutexWait():
		durable = t.beginsLockWait()
	case reason == waitReasonChanSend, reason == waitReasonChanReceive, reason == waitReasonSelect:
		durable = t.run.unchanged // a channel from outside the run, which is usually a package-level variable
	default:
		durable = reason == waitReasonSyncWaitGroupWait || reason.isIdleInSynctest()
	}
	if durable {
		t.blocked = reason
	} else if t.blocked == reason {
		t.blocked = waitReasonZero
	}
}

// tasktestIsIdle stands in for isIdleInSynctest.
func tasktestIsIdle(gp *g) bool {
	t := gp.tasktest
	return gp.waitreason.isIdleInSynctest() || t != nil && t.blocked != waitReasonZero && t.blocked == gp.waitreason
}

// tasktestReady is called when gp has been made runnable. It reports whether there is no use in waking
// another thread, because gp is to run only once its waker has stopped.
func tasktestReady(gp *g) bool {
	waker, r := getg().m.curg, tasktestRunOf(gp.bubble)
	if waker == nil || waker.bubble == gp.bubble {
		if r != nil && gp.tasktest != nil && gp.tasktest.blocked != waitReasonZero {
			r.skip = 0
		}
		return r != nil
	}
	if reason := gp.waitreason; reason.isMutexWait() || !reason.isChanWait() && !reason.isSyncWait() && !reason.isIdleInSynctest() {
		return false
	}
	if gp.tasktest != nil {
		gp.tasktest.run.metOutsider = true
	}
	if waker.tasktest != nil && waker.bubble != nil && !isSystemGoroutine(gp, false) {
		waker.tasktest.run.metOutsider = true
	}
	return false
}

// tasktestIsForeign reports whether it is fatal for the caller to use what belongs to b. A channel
// or a timer may outlive a run, as a package-level variable or in a pool.
func tasktestIsForeign(b *synctestBubble) bool {
	own := getg().bubble
	return b != own && tasktestRunOf(b) == nil && tasktestRunOf(own) == nil
}

// TasktestInRun reports whether the caller is in the bubble of a run.
func TasktestInRun() bool { return tasktestRunOf(getg().bubble) != nil }

// tasktestSelect returns the case that a select must try first, or -1 if none is ready.
func tasktestSelect(cases []scase, sends int) int {
	t := getg().tasktest
	var buffer [8]int
	ready := buffer[:0]
	for i := range cases {
		if c := cases[i].c; c != nil && tasktestIsReady(c, i < sends) {
			ready = append(ready, i)
		}
	}
	switch {
	case len(ready) == 0:
		return -1
	case len(ready) > 1 && t.class == tasktestExplored:
		t.mayBlock = false
		chosen := t.hooks.Choose(t.pc, len(ready))
		t.mayBlock = true
		return ready[chosen]
	}
	t.selects++
	return ready[t.selects%len(ready)]
}

func tasktestIsReady(c *hchan, toSend bool) bool {
	if c.timer != nil {
		c.timer.maybeRunChan(c)
	}
	if toSend {
		return c.closed != 0 || !full(c)
	}
	return c.closed != 0 || !empty(c)
}

// tasktestPollOrder returns where selectgo puts case i, when it has placed n others.
func tasktestPollOrder(first, i, n int) uint32 {
	switch {
	case first < 0:
		return cheaprandn(uint32(n + 1))
	case first == i:
		return 0
	}
	return uint32(n)
}
