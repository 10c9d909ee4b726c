package overlay

// These are the calls that the standard library makes into the files under _stdlib.

const (
	callerPC = sysName + ".GetCallerPC()"
	hooks    = runtimeName + ".Tasktest" // how another package begins the name of a function that the runtime has gained
)

func point(op string) string {
	return hooks + `Point("` + op + `", ` + callerPC + `)`
}

func lockPoint(hook, op, receiver, shared string) string {
	return hooks + hook + `("` + op + `", ` + unsafeName + `.Pointer(` + receiver + `), ` + shared + `, ` + callerPC + `)`
}

func tried(result, receiver, shared string) string {
	return "return " + hooks + "Tried(" + result + ", " + unsafeName + ".Pointer(" + receiver + "), " + shared + ")"
}

func blocking(op string) string {
	return `if tasktestBlocking("` + op + `", ` + callerPC + `) { defer tasktestUnblocked() }`
}

func semaphore(addr string) string {
	return `if tasktestSemaphore(` + unsafeName + `.Pointer(` + addr + `)) { defer tasktestUnblocked() }`
}

func escapes(reason, results string) string {
	return `if ` + hooks + `Escapes("` + reason + `") { return ` + results + ` }`
}

const (
	inRun      = "if t := tasktestSelf(); t != nil "
	usesSocket = `if !fd.isFile && ` + hooks + `Escapes("it uses a real socket") { return ErrNetClosing }`
)

// patches has the changes to each file, by its path under GOROOT/src.
var patches = map[string][]patch{
	"runtime/runtime2.go": {replace("", "bubble  *synctestBubble", "bubble *synctestBubble; tasktest *tasktestG")},
	"runtime/synctest.go": {
		replace("", "type synctestBubble struct {", "type synctestBubble struct { tasktest *tasktestRun;"),
		replace("synctestBubble.changegstatus", "gp.waitreason.isIdleInSynctest()", "tasktestIsIdle(gp)"),
		first("synctestRun", inRun+"{ t.nest(f); return }"),
		first("synctestWait", inRun+"{ t.settle(); return }"),
	},
	"runtime/proc.go": {
		first("newproc", "if getg().bubble != nil && tasktestGo(fn, "+callerPC+") { return }"),
		first("gopark", "tasktestPark(reason)"),
		first("Gosched", "if tasktestYield("+callerPC+") { return }"),
		replace("exitsyscall", "Gosched()", "mcall(gosched_m)"), // where no hook may run
		first("internal_sync_runtime_canSpin", "if tasktestSelf() != nil { return false }"),
		replace("ready", "wakep()", "if !tasktestReady(gp) { wakep() }"),
		replace("gdestroy", "gp.bubble = nil", "gp.bubble, gp.tasktest = nil, nil"),
	},
	"runtime/coro.go": {replace("coroswitch_m", "setGNoWB(&mp.curg, gnext)", "if !exit { gnext.tasktest = gp.tasktest }; setGNoWB(&mp.curg, gnext)")},
	"runtime/chan.go": {
		first("chansend1", blocking("send")),
		first("chanrecv1", blocking("receive")),
		first("chanrecv2", blocking("receive")),
		first("reflect_chansend", blocking("send")),
		first("reflect_chanrecv", blocking("receive")),
		first("selectnbsend", `tasktestPoint("select", `+callerPC+`)`),
		first("selectnbrecv", `tasktestPoint("select", `+callerPC+`)`),
		first("closechan", `tasktestPoint("close", `+callerPC+`)`),
		first("chanlen", `tasktestPoint("len", `+callerPC+`)`),
		replace("", "getg().bubble != c.bubble", "tasktestIsForeign(c.bubble)"),
	},
	"runtime/select.go": {
		first("block", `tasktestPoint("select", `+callerPC+`)`),
		first("selectgo", `tasktestFirst := -1; if tasktestBlocking("select", `+callerPC+`) { defer tasktestUnblocked(); `+
			`tasktestFirst = tasktestSelect(unsafe.Slice(cas0, nsends+nrecvs), nsends) }`),
		replace("selectgo", "cheaprandn(uint32(norder + 1))", "tasktestPollOrder(tasktestFirst, i, norder)"),
		replace("selectgo", "getg().bubble != cas.c.bubble", "tasktestIsForeign(cas.c.bubble)"),
	},
	"runtime/sema.go": {
		first("internal_sync_runtime_SemacquireMutex", semaphore("addr")),
		first("sync_runtime_SemacquireRWMutexR", semaphore("addr")),
		first("sync_runtime_SemacquireRWMutex", semaphore("addr")),
		first("sync_runtime_SemacquireWaitGroup", semaphore("addr")),
		first("notifyListWait", "if tasktestCondWait() { defer tasktestUnblocked() }"),
		first("internal_sync_nanotime", inRun+"{ return t.lockClock() }"),
		replace("", "getg().bubble != s.g.bubble", "tasktestIsForeign(s.g.bubble)"),
	},
	"runtime/time.go": {
		replace("", "type timer struct {", "type timer struct { tasktest tasktestTimer;"),
		first("time_runtimeNow", "if now := tasktestNow(); now != 0 { return now / 1e9, int32(now % 1e9), 0 }"),
		first("timeSleep", blocking("Sleep")),
		first("timer.unlockAndRun", "tasktestFire(t, bubble)"),
		first("timer.maybeRunChan", "tasktestReadTimer(t)"),
		first("resetTimer", "when = tasktestSetTimer(&t.timer, when)"),
		replace("newTimer", "t.modify(", "when = tasktestSetTimer(&t.timer, when); t.modify("),
		replace("timeSleep", "gp.sleepWhen = when", "gp.sleepWhen = tasktestSetTimer(t, when)"),
		replace("stopTimer", "t.isFake &&", "t.isFake && t.tasktest.run == nil &&"),
		replace("timer.maybeAdd", "cheaprand()", "tasktestTieBreak(t)"),
		replace("timer.maybeRunChan", "getg().bubble != c.bubble", "tasktestIsForeign(c.bubble)"),
		replace("timer.maybeRunChan", "t.unlockAndRun(now, c.bubble)", "t.unlockAndRun(now, tasktestClock)"),
		replace("timer.maybeRunChan", "now := nanotime()", "now, tasktestClock := nanotime(), tasktestClockOf(t)"),
		replace("blockTimerChan", "c.bubble != getg().bubble", "tasktestIsForeign(c.bubble)"),
	},
	"runtime/panic.go": { // so that the run fails, and not the process
		first("sync_fatal", inRun+"{ t.hooks.Fatal(s) }"),
		first("internal_sync_fatal", inRun+"{ t.hooks.Fatal(s) }"),
	},
	"runtime/debug.go": {
		first("GOMAXPROCS", "if r := tasktestUnchanged(getg()); r != nil { return r.setProcs(n) }"),
		first("NumGoroutine", "if r := tasktestUnchanged(getg()); r != nil { return int(r.live.Load()) }"),
	},
	"runtime/traceback.go": {
		replace("tracebackothers", "func(*g) bool { return true }", "func(gp *g) bool { return tasktestShows(me, gp) }"),
		replace("goroutineheader", "bubble != nil", "bubble != nil && tasktestUnchanged(getg().m.curg) == nil"), // which such a test may parse
	},

	"sync/mutex.go": {
		first("Mutex.Lock", lockPoint("Lock", "Lock", "m", "false")),
		first("Mutex.Unlock", lockPoint("Unlock", "Unlock", "m", "false")),
		first("Mutex.TryLock", point("TryLock")),
		replace("Mutex.TryLock", "return m.mu.TryLock()", tried("m.mu.TryLock()", "m", "false")),
	},
	"sync/rwmutex.go": { // a writer is known by the Mutex at the start of the RWMutex
		first("RWMutex.Lock", point("Lock")),
		first("RWMutex.Unlock", point("Unlock")),
		first("RWMutex.TryLock", point("TryLock")),
		first("RWMutex.RLock", lockPoint("Lock", "RLock", "rw", "true")),
		first("RWMutex.RUnlock", lockPoint("Unlock", "RUnlock", "rw", "true")),
		first("RWMutex.TryRLock", point("TryRLock")),
		replace("RWMutex.TryRLock", "return true", tried("true", "rw", "true")),
	},
	"sync/waitgroup.go": {
		pointsInMethods("WaitGroup."),
		replace("WaitGroup.Add", "synctest.IsInBubble()", "synctest.IsInBubble() && !"+hooks+"InRun()"),
	},
	"sync/cond.go": {first("Cond.Wait", point("Cond.Wait")), first("Cond.Signal", point("Cond.Signal")), first("Cond.Broadcast", point("Cond.Broadcast"))},
	"sync/once.go": {pointsInMethods("Once.")},
	"sync/map.go":  {pointsInMethods("Map.")},

	"sync/atomic/type.go":   {pointsInMethods("atomic ")},
	"sync/atomic/value.go":  {pointsInMethods("atomic ")},
	"sync/atomic/doc.go":    {wrapAtomicFunctions},
	"sync/atomic/doc_32.go": {wrapAtomicFunctions},
	"sync/atomic/doc_64.go": {wrapAtomicFunctions},

	"context/context.go": {
		first("cancelCtx.Err", point("Err")),
		replace("", "type cancelCtx struct {", "type cancelCtx struct { tasktestOrder uint32;"),
		first("cancelCtx.propagateCancel", "c.tasktestOrder = "+hooks+"Order()"),
		replace("cancelCtx.cancel", "range c.children", "range c.tasktestChildren"),
		first("Cause", point("context.Cause")),
		replace("", "return c, func() {", "return c, func() { "+point("cancel")+";"),
		replace("", "return c, func(cause error) {", "return c, func(cause error) { "+point("cancel")+";"),
		replace("AfterFunc", "return func() bool {", "return func() bool { "+point("stop")+";"),
	},
	"time/sleep.go": {first("Timer.Stop", point("Timer.Stop")), first("Timer.Reset", point("Timer.Reset"))},

	"internal/runtime/maps/table.go": {replace("Iter.Init", "Offset = rand()", "Offset = tasktestOffset()")},
	"math/rand/rand.go":              {replace("runtimeSource.Int63", "runtime_rand()", hooks+"Rand()"), replace("runtimeSource.Uint64", "runtime_rand()", hooks+"Rand()")},
	"math/rand/v2/rand.go":           {replace("runtimeSource.Uint64", "runtime_rand()", hooks+"Rand()")},

	"net/sock_posix.go":         {first("socket", escapes("it opens a real socket", "nil, syscall.EPERM"))},
	"internal/poll/fd_mutex.go": {first("FD.readLock", usesSocket), first("FD.writeLock", usesSocket)},
	"os/exec.go": {
		first("StartProcess", escapes("it starts a child process", "nil, ErrPermission")),
		first("Process.Signal", escapes("it sends a signal", "ErrPermission")),
	},
	"os/proc.go":          {first("Exit", hooks+"Exit(code)")},
	"os/signal/signal.go": {first("Notify", "if "+hooks+"InUnchanged() { return }")}, // a run gets no signals

	"testing/allocs.go":    {first("AllocsPerRun", escapes("it counts allocations", "0"))},
	"testing/benchmark.go": {first("Benchmark", escapes("it runs a benchmark", "BenchmarkResult{}"))},
	"testing/testing.go": {
		replace("tRunner", "\tfn(t)", "\ttasktestBefore(t); fn(t)"),
		first("shouldFailFast", "if "+hooks+"InRun() { return false }"),
		replace("M.Run", "parseCpuList()", "if m.tasktestIntercept() { m.exitCode = 0; return }; parseCpuList()"),
	},
}
