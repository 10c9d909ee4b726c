package explore

import (
	"fmt"
	"os"
	"path"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

// This file is the scheduler's side of the standard library that the tasktest command patches. The
// other side is in cmd/tasktest/internal/overlay. They share no named type, so interfaces join them.

// patchedT is what the patches add to testing.T.
type patchedT interface {
	// TasktestRun calls main in a new bubble, with a patchedRun. hooks is a *Run.
	TasktestRun(hooks any, unchanged, tracksTimers bool, main func(run any))

	// TasktestIsolate prepares f to run as a top-level test whose failure and output go nowhere else.
	TasktestIsolate(name string, f func(*testing.T)) (run func(), result func() (failed, skipped bool, output string))

	TasktestEscapes(reason string) bool
}

// A patchedRun is the runtime's record of a run.
type patchedRun interface {
	Go(fn func())                // starts a goroutine under control
	Self() any                   // the calling *Goroutine, or nil
	Bubble() uint64              // the number that stack traces show
	Skip(n int)                  // lets the next n points pass, or fewer if a goroutine starts or wakes
	Skipped() int                // how many points have passed in that way
	Timers(visit func(in int64)) // visits the newest pending timers, with the nanoseconds that each has left
	SetChance(seed uint32)       // seeds math/rand and the order of small maps
	UsedChance() bool
	InSynctest() bool           // the test is in a call of synctest.Test
	FailSynctest()              // makes that call panic, as it does on a deadlock
	TimePasses()                // is called before the clock moves; the run escapes if synctest would keep the clock still
	HasTimer(within int64) bool // a goroutine waits for a timer that is due within that many nanoseconds
	Escape() (reason string)    // what an unchanged test has done that the run cannot control, if anything

	// WaitsForOutsideLock reports whether a goroutine is blocked on a lock that is held outside the run, as by a
	// parallel test. To save time it looks only if the run is idle, or has had to wait for such a lock before.
	WaitsForOutsideLock(isIdle bool) bool
}

// A patchedGoroutine is the runtime's record of a goroutine in a run.
type patchedGoroutine interface {
	Bind(hooks any) // hooks is a *Goroutine
	Name() string   // of the test that it runs, if any
	Operation() (op string, pc uintptr)

	Pause()   // is called by the goroutine, and blocks until one of the next two
	Release() // lets it go on
	Resume()  // is Release and then synctest.Wait

	// Obstacles visits those that hold the lock which it waits for, or that wait for it too.
	Obstacles(visit func(goroutine any, op string, pc uintptr, waits bool))
}

// patchVersion changes whenever anything in this file's interfaces does.
const patchVersion = 1

// patched is nil unless the tasktest command has built this binary.
var patched, _ = any(new(testing.T)).(patchedT)

// Patched reports whether the tasktest command has built this binary. It panics if that command is of
// another version than this package.
func Patched() bool {
	t, ok := any(new(testing.T)).(interface{ TasktestVersion() int })
	if ok && t.TasktestVersion() != patchVersion {
		panic("tasktest: the tasktest command does not fit the cotask in go.mod; install the command of the same version")
	}
	return ok
}

// ExploresItself is the reason for which tasktest -explore leaves alone a test that uses package tasktest.
const ExploresItself = "it uses package tasktest"

// Escapes reports whether the caller is in the run of an unchanged test. If it is, the test will not be
// explored, for the given reason, and the caller should end it.
func Escapes(reason string) bool { return Patched() && patched.TasktestEscapes(reason) }

// The runtime treats an operation by the class of the code that calls it.
const (
	classScheduler uint8 = iota + 1 // this package, which the runtime leaves alone
	classForwarder                  // acts for its caller, as reflect.Select does
	classPrimitive                  // the inside of an operation, such as the Mutex in a Once
	classQuiet                      // may block, but has no points
	classLibrary                    // is quiet, and tells the scheduler by itself when it starts or wakes
	classExplored                   // has a point before each operation
)

var (
	primitives = []string{"runtime", "internal", "sync", "context", "time", "unique", "weak"}

	// exploredStd are the parts of the standard library that pass data between goroutines. Points in the
	// rest, and in quietModules, would be mostly those of caches, and would only dilute the search.
	exploredStd  = []string{"io", "net", "database/sql"}
	quietModules = []string{"github.com/stretchr/testify", "go.opentelemetry.io", "go.uber.org/multierr", "go.uber.org/goleak"}

	ownDir = path.Dir(fileOf(Patched))
	stdDir = strings.TrimSuffix(fileOf(path.Dir), "path/path.go") // empty under -trimpath
)

func fileOf[F any](fn F) string {
	code := reflect.ValueOf(fn).Pointer()
	file, _ := runtime.FuncForPC(code).FileLine(code)
	return file
}

func frameAt(pc uintptr) runtime.Frame {
	frame, _ := runtime.CallersFrames([]uintptr{pc}).Next()
	return frame
}

func isUnder(name string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool {
		rest, ok := strings.CutPrefix(name, root)
		return ok && (rest == "" || rest[0] == '/' || rest[0] == '.')
	})
}

var mainModule = func() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Path
	}
	return ""
}()

// stdPackage returns the package of a file in the standard library. It goes by the file, since an inlined
// closure is named after its caller.
func stdPackage(file string) (pkg string, ok bool) {
	pkg, ok = strings.CutPrefix(path.Dir(file), stdDir)
	if stdDir == "" {
		domain, _, _ := strings.Cut(pkg, "/")
		ok = !strings.ContainsAny(domain, ".@") && !isUnder(pkg, mainModule)
	}
	return pkg, ok
}

// Classify is called by the runtime, once for each place that calls an operation.
func (r *Run) Classify(pc uintptr) uint8 {
	frame := frameAt(pc)
	pkg, isStd := stdPackage(frame.File)
	switch name := frame.Function; {
	case path.Dir(frame.File) == ownDir && !strings.HasSuffix(frame.File, "_test.go"):
		return classScheduler
	case frame.File == "<autogenerated>", isStd && isUnder(pkg, "reflect", "sync/atomic"), strings.HasSuffix(frame.File, "/sync/oncefunc.go"),
		strings.HasPrefix(name, "reflect."), strings.HasPrefix(name, "sync.(*rlocker)"):
		return classForwarder
	case isStd && isUnder(pkg, primitives...):
		return classPrimitive
	case isStd && isUnder(pkg, exploredStd...):
		return classExplored
	case isStd, isUnder(name, quietModules...) && !isUnder(name, mainModule):
		return classQuiet
	case r.IsLibrary == nil || !r.IsLibrary(frame):
		return classExplored
	case strings.HasSuffix(name, ").Err"): // of a task's context
		return classForwarder
	}
	return classLibrary
}

// Start is called by the runtime on each new goroutine of the run. id depends on the goroutine's ancestry,
// order is its rank by age, and pc is where it was started.
func (r *Run) Start(state any, id, order uint32, pc uintptr, class uint8, body func()) {
	g := r.newGoroutine(id, uint64(order))
	g.state, g.origin = state.(patchedGoroutine), pc
	g.state.Bind(g)
	r.mail.post(func() { r.born(g) })
	defer func() {
		if p := recover(); p != nil {
			g.crash(fmt.Sprintf("panic: %v\n\n%s", p, stackBelow("\npanic(")))
		}
		r.mail.post(func() { r.exited(g) })
	}()
	g.stopAt(stop{point: point{op: opStart, pc: pc}, kind: kindOfGate(class == classLibrary)})
	body()
}

// stackBelow returns the part of the caller's stack that is the test's, from the last line that has top in it.
func stackBelow(top string) string {
	stack := string(debug.Stack())
	start := strings.LastIndex(stack[:strings.LastIndex(stack, top)+1], "\n")
	stack, _, _ = strings.Cut(stack[start+1:], reflect.TypeFor[Run]().PkgPath()+".(*Run).Start(")
	return strings.TrimSpace(stack)
}

func kindOfGate(isNoStep bool) stopKind {
	if isNoStep {
		return passing
	}
	return gate
}

// Point is called by the runtime before op.
func (g *Goroutine) Point(op string, pc uintptr) {
	g.stopAt(stop{point: point{op: op, pc: pc}, kind: operation})
}

// Wake is called by the runtime when g has been blocked in op. That is no step inside cotask, nor after a
// wait for a parallel test.
func (g *Goroutine) Wake(op string, pc uintptr, isNoStep bool) {
	g.stopAt(stop{point: point{op: op, pc: pc, wakes: true}, kind: kindOfGate(isNoStep)})
}

// Choose is called by the runtime in a select that has several cases ready, and returns the one to take.
func (g *Goroutine) Choose(pc uintptr, cases int) int {
	return g.stopAt(stop{point: point{op: "select", pc: pc}, kind: choosing, cases: cases}).chosen
}

// Settle is called by the runtime in place of synctest.Wait.
func (g *Goroutine) Settle(pc uintptr) {
	g.stopAt(stop{point: point{op: "synctest.Wait", pc: pc}, kind: settling})
}

// Exit is called by the runtime in place of os.Exit.
func (g *Goroutine) Exit(code int) {
	g.crash(fmt.Sprintf("It called os.Exit(%d).", code))
	select {}
}

// Fatal is called by the runtime for a misuse of package sync that no recover could catch.
func (g *Goroutine) Fatal(message string) {
	g.crash(fmt.Sprintf("fatal error: %s\n\n%s", message, stackBelow(".fatal(")))
	select {}
}

func (g *Goroutine) crash(why string) {
	r := g.run
	crashed := func() {
		problem := fmt.Sprintf("%s would have ended the process. %s", r.who(g), why)
		if strings.HasPrefix(why, "panic: deadlock:") {
			problem += r.synctestDeadlock
		}
		r.fail(Crash, problem)
	}
	if !r.mail.send(&letter{fn: crashed}, true) && !r.isUnchanged() {
		fmt.Fprintln(os.Stderr, "tasktest: after the run had failed:", why)
	}
}
