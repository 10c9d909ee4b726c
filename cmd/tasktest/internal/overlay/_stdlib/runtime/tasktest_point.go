package runtime

import "internal/runtime/atomic"

// Whether an operation is a point depends on the class of the code that calls it.

// tasktestClasses remembers the class of a return address, which is in the entry's upper bits.
var tasktestClasses [1 << 14]atomic.Uint64

func (r *tasktestRun) classOf(pc uintptr) uint8 {
	slot := &tasktestClasses[uint64(pc)*0x9E3779B97F4A7C15>>50]
	if entry := slot.Load(); entry>>8 == uint64(pc) {
		return uint8(entry)
	}
	class := r.hooks.Classify(pc)
	slot.Store(uint64(pc)<<8 | uint64(class))
	return class
}

// caller searches the stack for the code on whose behalf a primitive runs.
func (r *tasktestRun) caller() (pc uintptr, class uint8) {
	var pcs [16]uintptr
	for _, pc := range pcs[:callers(1, pcs[:])] {
		if class := r.classOf(pc); class != tasktestForwarder && class != tasktestPrimitive {
			return pc, class
		}
	}
	return 0, tasktestPrimitive
}

// TasktestPoint is called before an operation that another goroutine can notice. pc is where that was called.
func TasktestPoint(op string, pc uintptr) { tasktestPoint(op, pc) }

// tasktestPoint returns nil unless the operation is that of a run's goroutine, in code other than the scheduler's.
func tasktestPoint(op string, pc uintptr) *tasktestG {
	if t := tasktestSelf(); t != nil && t.point(op, pc) {
		return t
	}
	return nil
}

func (t *tasktestG) point(op string, pc uintptr) bool {
	r := t.run
	class := r.classOf(pc)
	if class == tasktestForwarder {
		pc, class = r.caller()
	}
	if class == tasktestScheduler {
		return false
	}
	t.awaitsLock = false
	if class == tasktestPrimitive {
		return true
	}
	switch {
	case class != tasktestExplored || getg().m.locks != 0:
	case r.skip > 0:
		r.skip--
		r.skipped++
	default:
		t.hooks.Point(op, pc)
	}
	t.op, t.pc, t.class = op, pc, class
	return true
}

// tasktestYield reports whether the scheduler has done the work of Gosched.
func tasktestYield(pc uintptr) bool {
	t := tasktestSelf()
	if t == nil || t.run.classOf(pc) != tasktestExplored {
		return false
	}
	t.run.skip = 0
	return t.point("yield", pc)
}
