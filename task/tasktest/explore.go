package tasktest

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cotask/cotask/internal/explore"
	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/internal/sched/gls"
)

// Explore runs fn as a task many times, each time with a different schedule. It ends the test at
// the first run that fails. Use it to find bugs that depend on the order in which tasks run.
//
// By default Explore makes 1,000 runs. The first run uses the default schedule, and the rest use
// random schedules of several kinds. [Runs] changes the number of runs. [Random], [PCT] and
// [Exhaustive] change how the schedules are chosen.
//
// Inside fn, use the t and ctx that fn receives, and not those of the surrounding test. Explore
// panics if it is given [FailIn].
func Explore(t *testing.T, fn func(t *testing.T, ctx context.Context), opts ...Option) {
	t.Helper()
	e := newExplorer(t, fn, explore.NoFaults, opts)
	e.mustNotFailIn("Explore")
	if !e.replayed() {
		e.explore(explore.Fault{}, cmp.Or(e.runs, 1000))
	}
}

// CancelEverywhere checks that code is correct wherever it is cancelled. It first runs fn as a task
// without cancelling it, to count the safe points that fn and its tasks pass. It then runs fn once
// more for each safe point, and cancels ctx exactly there, with the cause [ErrInjected]. It ends
// the test at the first run that fails. The test also fails if fn passes no safe point.
//
// If fn has to wait for something after the cancellation, for example to check a result, fn can
// use [context.WithoutCancel].
//
// CancelEverywhere uses only the default schedule, unless it is given [Runs], [Random], [PCT] or
// [Exhaustive]. With one of those options it tries many schedules for each safe point. Random and
// PCT try 50, unless Runs sets another number.
func CancelEverywhere(t *testing.T, fn func(t *testing.T, ctx context.Context), opts ...Option) {
	t.Helper()
	e := newExplorer(t, fn, explore.Cancellations, opts)
	if e.failIn != nil {
		e.everywhere(fmt.Sprintf("no task named %q passes a safe point", e.failIn.name))
	} else {
		e.everywhere("the function passes no safe point")
	}
}

// TimeOutEverywhere checks that code is correct whenever a timeout fires. The typical bug that it
// finds is a retry that does its work twice.
//
// Fake time moves only when every task is blocked, so in other tests a timer never fires while
// there is work that could run. TimeOutEverywhere runs fn as a task once for each safe point and
// each timer that is pending at that safe point. In that run, it moves the clock forward at the safe
// point until the timer fires, as if the machine had stalled. It ends the test at the first run that
// fails. The test also fails if no timer is pending at any safe point.
//
// The timers are those of [task.Task.Timeout], [task.Hedge], tasksync.Batcher, the Linger of a
// tasksync.Flight and the IdleTimeout of a stream, and the deadline of the context that is passed
// to a safe point. Under the tasktest command, the timers of packages time and context count too,
// including [time.Sleep].
//
// The options choose schedules as they do for [CancelEverywhere]. TimeOutEverywhere panics if it is
// given [FailIn].
func TimeOutEverywhere(t *testing.T, fn func(t *testing.T, ctx context.Context), opts ...Option) {
	t.Helper()
	e := newExplorer(t, fn, explore.Timeouts, opts)
	e.mustNotFailIn("TimeOutEverywhere")
	e.everywhere("no timer is pending at any point")
}

func (e *explorer) mustNotFailIn(call string) {
	if e.failIn != nil {
		panic("tasktest: FailIn is an option of CancelEverywhere, not of " + call)
	}
}

// everywhere injects each fault in turn.
func (e *explorer) everywhere(whyNone string) {
	e.t.Helper()
	if e.replayed() {
		return
	}
	runs := cmp.Or(e.runs, 50)
	if !e.explores {
		runs = 1
	}
	points := e.explore(explore.Fault{}, runs)
	if points == 0 {
		e.t.Fatal("tasktest: nothing was tested, as " + whyNone)
	}
	for point := range points {
		e.explore(explore.Fault{Point: point + 1}, runs)
	}
}

// An explorer is one call of Explore or a sibling.
type explorer struct {
	explore.Explorer
	options
	t    *testing.T
	id   uint32 // tells this call from the others in the test binary
	warn sync.Once
}

// patience is how long one step may take, in real time.
var patience = 10 * time.Second

// calls counts each running test's explorers.
var calls sync.Map // of *testing.T to *atomic.Int64

func newExplorer(t *testing.T, fn func(*testing.T, context.Context), faults explore.FaultKind, opts []Option) *explorer {
	if explore.Escapes(explore.ExploresItself) {
		t.SkipNow()
	}
	count, again := calls.LoadOrStore(t, new(atomic.Int64))
	if !again {
		t.Cleanup(func() { calls.Delete(t) })
	}
	e := &explorer{options: newOptions(opts), t: t, id: crc32.ChecksumIEEE(fmt.Append(nil, t.Name(), count.(*atomic.Int64).Add(1)))}
	e.Explorer = explore.Explorer{
		Name: t.Name(), Test: func(t *testing.T, r *explore.Run) { runAsTask(t, r, fn) }, MaxSteps: e.maxSteps, Patience: patience, Faults: faults,
		IsLibrary: callsite.IsOurs, GoroutineID: gls.ID,
	}
	if e.failIn != nil {
		e.Faults, e.FailTask, e.FailWith = explore.Failures, e.failIn.name, e.failIn.err
	}
	return e
}

// passed returns r if that has passed. Otherwise it ends the test.
func (e *explorer) passed(r *explore.Result, schedule explore.Schedule) *explore.Result {
	e.t.Helper()
	switch {
	case r.Failed():
		e.fail(r, schedule)
	case r.Skipped:
		e.t.Skip("tasktest: the function has skipped the test")
	}
	return r
}

func (e *explorer) mustPass(schedule explore.Schedule) *explore.Result {
	e.t.Helper()
	return e.passed(e.Run(e.t, schedule), schedule)
}

// explore runs schedules with one fault, and returns the most points that any had for a fault.
// It does not return after a failure.
func (e *explorer) explore(fault explore.Fault, runs int) (points int) {
	e.t.Helper()
	if e.preemptions >= 0 {
		var made int
		made, points = e.exhaust(fault)
		if made > 1 || fault.Point != 0 { // with only one schedule, what tasktest cannot see may still differ from run to run
			return points
		}
	}
	for i := range runs {
		r := e.mustPass(e.schedule(i, fault))
		points = max(points, r.Points)
		if e.mustRepeat || i%100 == 1 {
			e.compare(r, e.mustPass(r.Schedule()))
		}
	}
	return points
}

// schedule returns that of the i'th run with a fault.
func (e *explorer) schedule(i int, fault explore.Fault) (s explore.Schedule) {
	stream := uint64(fault.Point)<<32 + uint64(i) //nolint:gosec // any bits will do
	switch {
	case i == 0:
	case e.depth > 0:
		s = e.Draw(e.depth, e.seed, stream)
	case e.random:
		s = e.Draw(explore.Uniform, e.seed, stream)
	default:
		s = e.Draw(explore.MixedStrategy(i-1), e.seed, stream)
	}
	s.Fault = fault
	return s
}

// compare says so if two runs with the same choices went different ways.
func (e *explorer) compare(first, second *explore.Result) {
	e.t.Helper()
	switch {
	case first.Digest == second.Digest:
	case e.mustRepeat:
		e.t.Fatalf("%s\nThe first run. %s\nThe second run. %s", notDeterministic, e.DescribeSteps(first), e.DescribeSteps(second))
	default:
		e.warn.Do(func() { e.t.Log(notDeterministic) })
	}
}

// exhaust runs every schedule within the bound on preemptions. It returns how many there are, and the most
// points that any had.
func (e *explorer) exhaust(fault explore.Fault) (made, points int) {
	e.t.Helper()
	limit := cmp.Or(e.runs, 100_000)
	for r, faithful := range e.Exhaust(e.t, fault, e.preemptions) {
		made, points = made+1, max(points, e.passed(r, r.Schedule()).Points)
		switch {
		case !faithful:
			e.t.Fatal(notDeterministic, "\nSo its schedules cannot be exhausted.")
		case made > limit:
			e.t.Fatalf("tasktest: there are more than %d schedules with %d preemptions; lower the bound, or raise Runs", limit, e.preemptions)
		}
	}
	return made, points
}
