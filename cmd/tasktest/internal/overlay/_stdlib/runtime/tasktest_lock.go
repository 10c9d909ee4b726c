package runtime

import "unsafe"

// A run keeps a list of the locks that its goroutines hold or wait for. That tells a wait within the run
// from one for a goroutine outside it, such as a parallel test, and lets a report say who is in the way.

// A tasktestLock says that a goroutine holds a Mutex or an RWMutex, or is on its way to it.
type tasktestLock struct {
	prev, next *tasktestLock
	addr       uintptr
	shared     bool
	by         *tasktestG
	op         string
	pc         uintptr
}

// TasktestLock is TasktestPoint before Lock or RLock.
func TasktestLock(op string, addr unsafe.Pointer, shared bool, pc uintptr) {
	if t := tasktestPoint(op, pc); t != nil {
		t.addLock(uintptr(addr), shared)
	}
}

// TasktestTried returns the result of TryLock or TryRLock.
func TasktestTried(locked bool, addr unsafe.Pointer, shared bool) bool {
	if t := tasktestSelf(); t != nil && locked {
		t.addLock(uintptr(addr), shared)
	}
	return locked
}

func (t *tasktestG) addLock(addr uintptr, shared bool) {
	r := t.run
	lock(&r.mu)
	l := r.spare
	if l != nil {
		r.spare = l.next
	} else {
		l = new(tasktestLock)
	}
	*l = tasktestLock{prev: r.locks.prev, next: &r.locks, addr: addr, shared: shared, by: t, op: t.op, pc: t.pc}
	l.prev.next, l.next.prev, t.lock = l, l, l
	unlock(&r.mu)
}

// TasktestUnlock is TasktestPoint before Unlock or RUnlock.
func TasktestUnlock(op string, addr unsafe.Pointer, shared bool, pc uintptr) {
	t := tasktestPoint(op, pc)
	if t == nil {
		return
	}
	r := t.run
	lock(&r.mu)
	if l := t.findLock(uintptr(addr), shared); l != nil {
		l.prev.next, l.next.prev = l.next, l.prev
		if l.by.lock == l {
			l.by.lock = nil
		}
		l.next, r.spare = r.spare, l
	}
	unlock(&r.mu)
}

// findLock prefers what t holds itself, but any goroutine may unlock what another has locked.
func (t *tasktestG) findLock(addr uintptr, shared bool) (found *tasktestLock) {
	if l := t.lock; l != nil && l.addr == addr && l.shared == shared {
		return l
	}
	for l := t.run.locks.next; l != &t.run.locks; l = l.next {
		switch {
		case l.addr != addr || l.shared != shared:
		case l.by == t:
			return l
		case found == nil && !l.isAwaited():
			found = l
		}
	}
	return found
}

func (l *tasktestLock) isAwaited() bool { return l.by.lock == l && l.by.awaitsLock }

// beginsLockWait reports whether the wait that t begins is for a lock on the list, and notes it if so.
func (t *tasktestG) beginsLockWait() bool {
	const sizeOfRWMutex = 24
	if t.lock == nil || t.sema < t.lock.addr || t.sema >= t.lock.addr+sizeOfRWMutex { // the semaphore is a field of the lock
		return false
	}
	t.awaitsLock, t.awaitsOutsider = true, !t.run.mayHold(t.lock)
	t.run.sharesLocks = t.run.sharesLocks || t.awaitsOutsider
	return true
}

// mayHold reports whether a goroutine of the run holds what l waits for, or has been woken to take it.
func (r *tasktestRun) mayHold(l *tasktestLock) bool {
	for other := r.locks.next; other != &r.locks; other = other.next {
		if other != l && other.addr == l.addr && !other.isBlocked() {
			return true
		}
	}
	return false
}

func (l *tasktestLock) isBlocked() bool { return l.isAwaited() && l.by.blocked.isMutexWait() }

func (r *tasktestRun) WaitsForOutsideLock(isIdle bool) (waits bool) {
	if !r.sharesLocks && !isIdle {
		return false
	}
	lock(&r.mu)
	for l := r.locks.next; l != &r.locks && !waits; l = l.next {
		waits = l.isBlocked() && !r.mayHold(l)
	}
	unlock(&r.mu)
	return waits
}

func (t *tasktestG) Obstacles(visit func(goroutine any, op string, pc uintptr, waits bool)) {
	own := t.lock
	if own == nil || !t.blocked.isMutexWait() {
		return
	}
	for l := t.run.locks.next; l != &t.run.locks; l = l.next {
		if l != own && l.addr == own.addr && (!l.shared || !own.shared) {
			visit(l.by.hooks, l.op, l.pc, l.isAwaited())
		}
	}
}

// lockClock makes sync.Mutex hand itself to a waiter that has been passed over three times. It
// otherwise does that after a millisecond of real time, which no replay could repeat.
func (t *tasktestG) lockClock() int64 {
	t.waitedOnLock += 400_000
	return t.waitedOnLock
}
