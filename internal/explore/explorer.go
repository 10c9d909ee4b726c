package explore

import (
	"cmp"
	"flag"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// An Explorer runs one test under one schedule after another. Its fields must not change after the first run.
type Explorer struct {
	Name string
	Test func(*testing.T, *Run)

	// Unchanged is set in place of Test, for a test that was not written for package tasktest. It needs the
	// command. Its clock begins at the real time, and it may use package-level channels.
	Unchanged func(*testing.T)

	AllowsLeaks bool          // a goroutine that outlives the test is no failure
	MaxSteps    int           // after which a run is a livelock; zero for a default that suits long tests
	Patience    time.Duration // how long one step may take in real time; zero for ever

	Faults   FaultKind
	FailTask string // whose safe points fail, if the faults are Failures
	FailWith error

	// These are for a test that has tasks.
	IsLibrary   func(runtime.Frame) bool // reports whether the frame is cotask's own
	GoroutineID func() uintptr           // is quick, and differs between goroutines that are alive

	Runs      int // that have been made
	longest   int // the most steps that one has recorded
	choices   int // the most that one has had
	firstWork int
	realTicks <-chan time.Time // made outside any bubble
	watcher   *time.Ticker
}

func (e *Explorer) isUnchanged() bool { return e.Unchanged != nil }

// A Failure is the way in which a run has failed. It is empty if the run has passed.
type Failure string

// The ways to fail. Each completes a sentence that begins with "it".
const (
	Assertion Failure = "fails"
	Race      Failure = "has a data race"
	Crash     Failure = "panics or exits"
	Deadlock  Failure = "deadlocks"
	Livelock  Failure = "takes too many steps"
	Leak      Failure = "leaves something behind"
	Stuck     Failure = "blocks or computes for long where tasktest cannot see" // and its goroutines cannot be stopped
)

// A Result is how one run went.
type Result struct {
	Failure    Failure
	Skipped    bool
	Escape     string // why the test cannot be explored, if that has turned out; it makes the rest meaningless
	Output     string // of the test; without the command that has gone to the testing.T
	Points     int    // at which a fault could have been injected
	Abandoned  bool   // the test has not returned
	UsedChance bool   // it has drawn a random number, or ranged over a map
	Digest     uint32 // of the steps, to tell whether two runs went the same way
	Choices    int    // how many steps could have been another

	work    int    // see Run.work
	problem string // what the checks have found, as against the test's own assertions
	steps   []step // the first of them, up to the horizon
	fault   Fault
	chance  uint32 // zero unless UsedChance is set
}

// Failed reports whether the run has failed.
func (r *Result) Failed() bool { return r.Failure != "" }

// Run runs the test once. Without the command the test fails t if it fails, and logs there.
func (e *Explorer) Run(t *testing.T, schedule Schedule) *Result {
	r := &Run{Explorer: e, pick: schedule.strategy(), fault: schedule.Fault, chance: schedule.Chance, limit: e.limit(schedule), Cancel: func(bool) {}}
	r.result.steps = make([]step, 0, e.longest)
	races := racesReported()

	done := make(chan struct{})
	go func() {
		defer close(done)
		if Patched() {
			r.underCommand()
		} else {
			r.underSynctest(t)
		}
	}()
	r.watch(done)

	r.mu.Lock()
	defer r.mu.Unlock()
	result := new(r.result)
	// A race may come after the test has returned. But in a parallel test it may be another test's.
	if racesReported() > races && (result.Failure == Assertion || !result.Failed() && e.isUnchanged()) {
		result.Failure, result.problem = Race, "The race detector has reported a data race."
	}
	e.Runs++
	e.longest, e.choices = max(e.longest, len(result.steps)), max(e.choices, result.Choices)
	if e.firstWork == 0 && result.Failure != Livelock {
		e.firstWork = result.work
	}
	return result
}

// StepsDiffer is for a replay whose digest is not that of its token.
const StepsDiffer = "tasktest: the steps differ from those recorded: the code has changed, or is not deterministic"

// Replay is Run in a new process. The run that it repeats was not the first in its own, and so found
// caches filled and sync.Once done. Replay therefore warms up with a plain run, and then calls warmedUp.
func (e *Explorer) Replay(t *testing.T, schedule Schedule, warmedUp func()) *Result {
	if schedule.IsPlain() { // which is its own warm-up
		if first := e.Run(t, schedule); first.Failed() || !e.isUnchanged() {
			return first
		}
		schedule = e.PlainAgain()
	} else if spoiled := e.WarmUp(); spoiled != nil {
		return spoiled
	}
	warmedUp()
	return e.Run(t, schedule)
}

// AllowDebugger lets a step take for ever if the test has no timeout, as is usual under a debugger.
func (e *Explorer) AllowDebugger() {
	if flag.Lookup("test.timeout").Value.String() == "0s" {
		e.Patience = 0
	}
}

// WarmUp makes a plain run. It returns the result only if that has failed in a way that would spoil the next:
// its goroutines may still hold locks, or the detector has reported a race that it will not report again.
func (e *Explorer) WarmUp() *Result {
	r := e.Run(new(testing.T), e.PlainAgain())
	if r.Failure == Stuck || r.Failure == Race || r.Failed() && r.Abandoned {
		return r
	}
	return nil
}

// PlainAgain returns the plain schedule with random numbers that no run has had, since a test may make a
// unique name from them.
func (e *Explorer) PlainAgain() Schedule { return Schedule{Chance: 1<<31 + uint32(e.Runs)} } //nolint:gosec // any bits will do

// limit returns the work after which a run is a livelock.
func (e *Explorer) limit(schedule Schedule) int {
	if e.MaxSteps == 0 && schedule.Segments != nil { // shrinking makes many runs, and a replay checks its result
		return max(20_000, 10*e.firstWork)
	}
	return cmp.Or(e.MaxSteps, schedule.MaxSteps, max(DefaultMaxSteps, 10*e.firstWork))
}

// DefaultMaxSteps is the least that a run may take before it is a livelock.
const DefaultMaxSteps = 1_000_000

// underCommand has the loop as the bubble's main goroutine, and the test as a test of its own inside.
func (r *Run) underCommand() {
	if r.isUnchanged() && r.realTicks == nil {
		r.realTicks = time.Tick(time.Millisecond)
	}
	var outcome func() (failed, skipped bool, output string)
	patched.TasktestRun(r, r.isUnchanged(), r.Faults == Timeouts, func(handle any) {
		r.runtime, r.mail.bell = handle.(patchedRun), make(chan struct{}, 1)
		r.bubble.Store(r.runtime.Bubble())
		r.runtime.SetChance(r.chance)
		var test func()
		fn := r.Unchanged
		if fn == nil {
			fn = func(t *testing.T) { r.Test(t, r) }
		}
		test, outcome = patched.TasktestIsolate(r.Name, fn)
		r.runtime.Go(func() {
			test()
			r.returned.Store(true)
			r.end()
		})
		r.loop()
		r.unwind()
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.result.Abandoned = !r.returned.Load()
	var failed bool
	failed, r.result.Skipped, r.result.Output = outcome()
	if failed {
		r.fail(Assertion, "")
	}
}

// underSynctest has the test as the bubble's main goroutine, since only that has a testing.T.
func (r *Run) underSynctest(t *testing.T) {
	passed := false
	defer func() { // synctest.Test reports a failure with FailNow, and goroutines that are left with a panic
		p := recover()
		r.mu.Lock()
		defer r.mu.Unlock()
		if p != nil {
			r.fail(Leak, fmt.Sprintf("goroutines are left over (%v):\n\n%s", p, strings.Join(r.stacks(), "\n\n")))
		} else if !passed {
			r.fail(Assertion, "")
		}
	}()
	r.frozen = make(chan struct{})
	synctest.Test(t, func(t *testing.T) {
		_, bubble := identify()
		r.bubble.Store(bubble)
		r.mail.bell = make(chan struct{}, 1)
		r.Enter()
		var loop sync.WaitGroup
		loop.Go(r.loop)
		t.Cleanup(func() { // which runs after the test's own
			r.Leave()
			r.end()
			loop.Wait()
			r.unwind()
		})
		r.Test(t, r)
	})
	passed = true
}

// end tells the loop that the test and its cleanups have returned.
func (r *Run) end() { r.mail.send(&letter{fn: func() { r.endedAt = r.taken + 1 }}, true) }

// unwind gives the goroutines that have been released the time to end.
func (r *Run) unwind() {
	const mostTicks = 200
	switch {
	case !r.unwinds:
	case !r.isUnchanged():
		time.Sleep(time.Hour)
	default: // it may be waiting for real I/O
		for i := 0; i < mostTicks && !r.returned.Load(); i++ {
			<-r.realTicks
			time.Sleep(time.Duration(i*i) * time.Millisecond)
		}
	}
}
