package runtime

import "unsafe"

// A goroutine that starts in a run goes to the scheduler before it runs any of the test.

// Go starts the run's first goroutine.
func (r *tasktestRun) Go(fn func()) {
	r.spawn(&tasktestG{class: tasktestQuiet}, *(**funcval)(unsafe.Pointer(&fn)), 0)
}

// tasktestGo reports whether it has carried out a go statement.
func tasktestGo(fn *funcval, pc uintptr) bool {
	gp := getg()
	r := tasktestRunOf(gp.bubble)
	if r == nil || fn == nil {
		return false
	}
	child := &tasktestG{pc: pc, class: tasktestPrimitive}
	if gp != gp.m.g0 { // where no hook may run
		child.class = r.classOf(pc)
	}
	parent, isPoint := gp.tasktest, child.class == tasktestExplored
	switch {
	case gp == gp.m.g0: // a timer has fired
		child.id, child.nested = r.firing.tasktest.id, r.firing.tasktest.nested
		if child.nested != nil && child.nested.ended { // time has stopped there
			return true
		}
	case parent == nil || child.class == tasktestScheduler || tasktestIsSystem(pc):
		return false
	default:
		child.id, child.nested = parent.nextID(), parent.nested
	}
	switch {
	case child.class != tasktestPrimitive:
	case gp != gp.m.g0 && parent.op == "WaitGroup.Go":
		child.pc, child.class, isPoint = parent.pc, parent.class, parent.class == tasktestExplored
	default: // it is known by its function, as for AfterFunc
		child.pc = fn.fn + 1
	}
	r.spawn(child, fn, pc)
	if isPoint {
		parent.point("go", child.pc)
	}
	return true
}

// tasktestIsSystem reports whether pc is in the runtime, whose own goroutines belong to no run.
func tasktestIsSystem(pc uintptr) bool {
	name := funcname(findfunc(pc))
	return len(name) > 8 && name[:8] == "runtime."
}

// nextID depends only on the goroutine's ancestry, so it stays the same in another schedule.
func (t *tasktestG) nextID() uint32 {
	t.children++
	mixed := (uint64(t.id)<<32 | uint64(t.children)) * 0x9E3779B97F4A7C15
	return uint32(mixed>>32) ^ uint32(mixed)
}

func (r *tasktestRun) spawn(child *tasktestG, fn *funcval, pc uintptr) {
	child.run, child.op, child.order, child.body = r, "start", r.order.Add(1), *(*func())(unsafe.Pointer(&fn))
	r.skip = 0
	r.live.Add(1)
	if child.nested != nil {
		child.nested.live.Add(1)
	}
	gp, entry := getg(), tasktestBegin
	systemstack(func() {
		newg := newproc1(fn, gp, pc, false, waitReasonZero)
		newg.tasktest = child
		// The goroutine is set up to call fn. It calls tasktestBegin in place of that.
		newg.sched.pc, newg.sched.ctxt = (*(**funcval)(unsafe.Pointer(&entry))).fn, nil
		runqput(getg().m.p.ptr(), newg, true)
	})
}

func tasktestBegin() {
	t := getg().tasktest
	defer func() {
		t.awaitsLock = false
		t.run.live.Add(-1)
		if t.nested != nil {
			t.nested.leave(t)
		}
	}()
	if t.class == tasktestPrimitive && t.run.classOf(t.pc) == tasktestLibrary {
		t.class = tasktestLibrary
	}
	t.run.hooks.Start(t, t.id, t.order, t.pc, t.class, t.body)
}
