// The files named tasktest*.go are added to package runtime by the tasktest command. They let a
// scheduler that is written in ordinary Go decide which goroutine of a synctest bubble runs next.
// Outside such a bubble, every function here returns at once and changes nothing.
//
// The interfaces and constants are those of internal/explore/patched.go, which documents them.

package runtime

import (
	"internal/runtime/atomic"
	"unsafe"
)

type tasktestRunHooks = interface {
	Classify(pc uintptr) uint8
	Start(state any, id, order uint32, pc uintptr, class uint8, body func())
}

type tasktestGoroutineHooks = interface {
	Point(op string, pc uintptr)
	Wake(op string, pc uintptr, isNoStep bool)
	Choose(pc uintptr, cases int) int
	Settle(pc uintptr)
	Exit(code int)
	Fatal(message string)
}

const (
	tasktestScheduler uint8 = iota + 1
	tasktestForwarder
	tasktestPrimitive
	tasktestQuiet
	tasktestLibrary
	tasktestExplored
)

// A tasktestRun is one run of a test, in a bubble of its own. Only one of its goroutines runs at a
// time, except while a failed run unwinds. So mu guards only what a data race could corrupt.
type tasktestRun struct {
	hooks        tasktestRunHooks
	bubble       *synctestBubble
	unchanged    bool // the test was not written for fake time
	tracksTimers bool

	skip, skipped int           // points that may pass without stopping, and that have
	order         atomic.Uint32 // counts goroutines, timers and contexts
	live          atomic.Int32  // goroutines
	procs         int           // what GOMAXPROCS reports

	next     *g   // the goroutine that tasktestSwitch is to run
	inResume bool // the scheduler is waiting in Resume

	ticks  int64  // how far time.Now is ahead of the timers' clock
	firing *timer // the last timer that has fired

	nested      *tasktestNestedBubble // the call of synctest.Test that is going on, if any
	nestTurn    uint32                // a semaphore, for the calls that wait for it to end
	nestWaiters int

	chance     uint32 // the seed of TasktestRand
	usedChance bool

	escape      string // what the test has done that the run cannot control
	sharesLocks bool   // a goroutine has waited for a lock that is held outside the run
	metOutsider bool   // it has woken a goroutine that is not of the run, or been woken by one

	mu     mutex
	locks  tasktestLock // the head of a ring
	spare  *tasktestLock
	timers *tasktestTimerLink
}

// A tasktestG is a goroutine of a run. A coroutine shares that of the goroutine which has resumed it.
type tasktestG struct {
	run          *tasktestRun
	hooks        tasktestGoroutineHooks
	paused       *g          // the goroutine or its coroutine, while that is in Pause
	parked       atomic.Bool // it has come to rest there
	body         func()
	name         string
	id, order    uint32
	children     uint32
	nested       *tasktestNestedBubble
	draws        uint64 // of random numbers
	selects      int    // how many it has passed without a choice by the scheduler
	waitedOnLock int64  // the clock by which sync.Mutex tells that a waiter starves

	// These describe the operation that it is in, or has done last.
	op             string
	pc             uintptr
	class          uint8
	lock           *tasktestLock
	sema           uintptr
	mayBlock       bool
	awaitsLock     bool       // it has had to wait for lock, and has done nothing since
	awaitsOutsider bool       // and the holder was not of the run
	blocked        waitReason // zero unless the wait is one that only the run's goroutines or timers can end
}

// TasktestControl makes a run of the caller's bubble, which is new. The goroutines that the run's Go
// starts, and all that they start, are under the control of hooks.
func TasktestControl(hooks any, unchanged, tracksTimers bool) any {
	r := &tasktestRun{hooks: hooks.(tasktestRunHooks), bubble: getg().bubble, unchanged: unchanged, tracksTimers: tracksTimers, procs: tasktestProcs}
	r.locks.prev, r.locks.next, r.bubble.tasktest = &r.locks, &r.locks, r
	if unchanged {
		sec, nsec, _ := time_now()
		r.bubble.now = sec*1e9 + int64(nsec)
	}
	return r
}

// TasktestIsDeadlock reports whether p is the panic of a bubble that has ended with goroutines in it.
func TasktestIsDeadlock(p any) bool {
	_, is := p.(synctestDeadlockError)
	return is
}

func (r *tasktestRun) Bubble() uint64 { return r.bubble.id }
func (r *tasktestRun) Skipped() int   { return r.skipped }
func (r *tasktestRun) Skip(n int)     { r.skip = n }

func (r *tasktestRun) Escape() string {
	if r.escape == "" && r.metOutsider && r.unchanged {
		return "it works with a goroutine from init, TestMain or an earlier run"
	}
	return r.escape
}

func (r *tasktestRun) Self() any {
	if t := tasktestSelf(); t != nil && t.run == r {
		return t.hooks
	}
	return nil
}

func (t *tasktestG) Bind(hooks any)                     { t.hooks = hooks.(tasktestGoroutineHooks) }
func (t *tasktestG) Name() string                       { return t.name }
func (t *tasktestG) Operation() (op string, pc uintptr) { return t.op, t.pc }

// tasktestSelf returns nil unless the caller is a goroutine of a run. The garbage collector takes a
// goroutine out of its bubble while it borrows it.
func tasktestSelf() *tasktestG {
	if gp := getg(); gp.tasktest != nil && gp.bubble != nil {
		return gp.tasktest
	}
	return nil
}

// tasktestRunOf returns nil unless b is the bubble of a run. b may be nil.
func tasktestRunOf(b *synctestBubble) *tasktestRun {
	if b == nil {
		return nil
	}
	return b.tasktest
}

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

// TasktestName names the calling goroutine after the test that it runs.
func TasktestName(name string) {
	if t := tasktestSelf(); t != nil {
		t.name = name
	}
}

// TasktestExit does not return in a run.
func TasktestExit(code int) {
	if t := tasktestSelf(); t != nil {
		t.hooks.Exit(code)
	}
}

// TasktestEscapes reports whether the caller is in the run of an unchanged test, and must not go on to
// do what the reason says. That ends the exploration of the test.
func TasktestEscapes(reason string) bool {
	t := tasktestSelf()
	return t != nil && t.run.escapes(reason)
}

func (r *tasktestRun) escapes(reason string) bool {
	if r.unchanged && r.escape == "" {
		r.escape = reason
	}
	return r.unchanged
}

// tasktestProcs is GOMAXPROCS from before a process that explores lowered it to 1.
var tasktestProcs = int(gomaxprocs)

// tasktestUnchanged returns nil unless gp is a goroutine of an unchanged test. Such a test is shown only
// its own goroutines, so that a check for leaks passes.
func tasktestUnchanged(gp *g) *tasktestRun {
	if gp != nil && gp.tasktest != nil && gp.tasktest.run.unchanged {
		return gp.tasktest.run
	}
	return nil
}

// TasktestInUnchanged reports whether the caller is a goroutine of an unchanged test.
func TasktestInUnchanged() bool { return tasktestUnchanged(getg()) != nil }

func (r *tasktestRun) setProcs(n int) (old int) {
	old = r.procs
	if n > 0 {
		r.procs = n
	}
	return old
}

func tasktestShows(me, other *g) bool {
	r := tasktestUnchanged(me)
	return r == nil || r == tasktestUnchanged(other)
}
