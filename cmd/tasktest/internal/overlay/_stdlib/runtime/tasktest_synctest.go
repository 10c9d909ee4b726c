package runtime

import (
	"internal/runtime/atomic"
	"unsafe"
)

// A tasktestNestedBubble stands for a call of synctest.Test in a run. Its goroutines stay in the run's bubble.
type tasktestNestedBubble struct {
	offset     int64 // of its clock, which begins in the year 2000
	main       *tasktestG
	live       atomic.Int32
	over       uint32 // a semaphore that is released when main exits, or on a deadlock
	deadlocked bool
	ended      bool
}

// nest does the work of synctestRun. Nested bubbles share the run's timers, so they take turns. Otherwise the
// clock of one would move while it waited for a lock that another held.
func (t *tasktestG) nest(f func()) {
	r := t.run
	if t.nested != nil {
		panic("synctest.Run called from within a synctest bubble")
	}
	t.op, t.pc, t.class = "synctest.Test", 0, tasktestQuiet
	for r.nested != nil {
		r.nestWaiters++
		sync_runtime_SemacquireWaitGroup(&r.nestTurn, true)
	}
	const year2000 = 946684800e9
	nested := &tasktestNestedBubble{offset: year2000 - r.bubble.now}
	nested.main, r.nested = &tasktestG{id: t.nextID(), name: t.name, nested: nested, class: tasktestQuiet}, nested
	r.spawn(nested.main, *(**funcval)(unsafe.Pointer(&f)), 0)
	sync_runtime_SemacquireWaitGroup(&nested.over, true)
	t.settle()

	r.nested, nested.ended = nil, true
	for ; r.nestWaiters > 0; r.nestWaiters-- {
		semrelease(&r.nestTurn)
	}
	switch {
	case nested.deadlocked:
		panic(synctestDeadlockError{reason: "deadlock: all goroutines in bubble are blocked", bubble: r.bubble})
	case nested.live.Load() > 0:
		panic(synctestDeadlockError{reason: "deadlock: main bubble goroutine has exited but blocked goroutines remain", bubble: r.bubble})
	}
}

// leave is called when t exits.
func (b *tasktestNestedBubble) leave(t *tasktestG) {
	b.live.Add(-1)
	if t == b.main {
		semrelease(&b.over)
	}
}

func (r *tasktestRun) InSynctest() bool { return r.nested != nil }

// TimePasses gives up on a nested bubble that waits for something outside itself, since synctest would keep
// its clock still.
func (r *tasktestRun) TimePasses() {
	for l := r.locks.next; l != &r.locks && r.nested != nil; l = l.next {
		for other := r.locks.next; other != &r.locks && l.isBlocked() && l.by.nested == r.nested; other = other.next {
			if other.addr == l.addr && other.by.nested != r.nested && !other.isAwaited() {
				r.escapes("a call of synctest.Test in it waits for a lock that is held outside that")
			}
		}
	}
}

func (r *tasktestRun) FailSynctest() {
	r.nested.deadlocked = true
	semrelease(&r.nested.over)
}

// settle does the work of synctest.Wait.
func (t *tasktestG) settle() {
	pc, _ := t.run.caller()
	t.hooks.Settle(pc)
	if raceenabled {
		raceacquire(t.run.bubble.raceaddr())
	}
}
