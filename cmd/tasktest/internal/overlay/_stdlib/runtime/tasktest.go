// The files named tasktest*.go are added to package runtime by the tasktest command. They let a
// scheduler that is written in ordinary Go decide which goroutine of a synctest bubble runs next.
// Outside such a bubble, every function here returns at once and changes nothing.
//
// The interfaces and constants are those of internal/explore/patched.go, which documents them.

package runtime

import "internal/runtime/atomic"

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
