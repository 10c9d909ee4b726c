package tasktest

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

// Explore runs fn as a task under many schedules, and stops at the first that fails.
// By default there are 1,000: the plain one, and then Random and PCT in turn.
func Explore(t *testing.T, fn func(t *testing.T, ctx context.Context), opts ...Option) {
	t.Helper()
	e := newExplorer(t, fn, opts)
	e.mustNotFailIn("Explore")
	if !e.replayed() {
		e.explore(noFault, cmp.Or(e.runs, 1000))
	}
}

// CancelEverywhere runs fn as a task once, to count its safe points, and then once more
// for each, cancelling ctx exactly there. To wait for something after that, fn can use
// context.WithoutCancel.
//
// It uses the plain schedule unless it is given Runs, Random, PCT or Exhaustive. Then it
// explores for each safe point, by default 50 times.
func CancelEverywhere(t *testing.T, fn func(t *testing.T, ctx context.Context), opts ...Option) {
	t.Helper()
	e := newExplorer(t, fn, opts)
	if e.failIn != nil {
		e.everywhere(fmt.Sprintf("no task named %q passes a safe point", e.failIn.name))
	} else {
		e.everywhere("the function passes no safe point")
	}
}

// TimeOutEverywhere is CancelEverywhere for timers. Fake time moves only when everything is blocked,
// so a timer never overtakes work that could run. This runs fn once for each point and each timer that
// is pending there, and moves the clock on to that timer, as if the machine had stalled.
//
// The timers are those of Timeout, Hedge and Batcher, and the deadline of the context at a safe point.
// In instrumented code they are also those of context.WithTimeout, time.After, tickers and the like.
func TimeOutEverywhere(t *testing.T, fn func(t *testing.T, ctx context.Context), opts ...Option) {
	t.Helper()
	e := newExplorer(t, fn, opts)
	e.mustNotFailIn("TimeOutEverywhere")
	e.timesOut = true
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
	points := e.explore(noFault, runs)
	if points == 0 {
		e.t.Fatal("tasktest: nothing was tested, as " + whyNone)
	}
	for point := range points {
		e.explore(point, runs)
	}
}

// An explorer is one call of Explore or a sibling.
type explorer struct {
	waitedInVain atomic.Bool // see outwait

	options
	t    *testing.T
	fn   func(*testing.T, context.Context)
	id   string // tells this call from the others in the test binary
	made int    // runs so far
	warn sync.Once

	timesOut bool // its faults are timeouts
	frames   map[uintptr]frameKind
}

// calls counts each running test's explorers.
var calls sync.Map // of *testing.T to *atomic.Int64

func newExplorer(t *testing.T, fn func(*testing.T, context.Context), opts []Option) *explorer {
	count, again := calls.LoadOrStore(t, new(atomic.Int64))
	if !again {
		t.Cleanup(func() { calls.Delete(t) })
	}
	return &explorer{options: newOptions(opts), t: t, fn: fn, frames: map[uintptr]frameKind{}, id: digest(t.Name(), count.(*atomic.Int64).Add(1))}
}

func digest(parts ...any) string {
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE(fmt.Append(nil, parts...)))
}

// explore runs schedules with one fault, and returns the most safe points that any had.
// It does not return after a failure.
func (e *explorer) explore(fault, runs int) (points int) {
	e.t.Helper()
	passed := func(r *result) *result {
		e.t.Helper()
		if r.failed {
			e.fail(r)
		}
		points = max(points, r.points)
		return r
	}
	// With only one schedule, what tasktest cannot see may still differ from run to run.
	if e.preemptions >= 0 && (e.exhaust(fault, passed) > 1 || fault != noFault) {
		return points
	}
	longest := 0
	for i := range runs {
		r := passed(e.run(fault, e.strategy(i, fault, longest)))
		longest = max(longest, len(r.steps))
		if e.mustRepeat || i%100 == 1 {
			e.compare(r, passed(e.run(fault, follow(r.choices()))))
		}
	}
	return points
}

// compare says so if two runs with the same choices went different ways.
func (e *explorer) compare(first, second *result) {
	e.t.Helper()
	switch {
	case first.digest() == second.digest():
	case e.mustRepeat:
		e.t.Fatalf("%s\nThe first time: %s\nThe second time: %s", notDeterministic, e.describeSteps(first), e.describeSteps(second))
	default:
		e.warn.Do(func() { e.t.Log(notDeterministic) })
	}
}

// exhaust runs every schedule within the bound on preemptions, and returns how many there are.
func (e *explorer) exhaust(fault int, passed func(*result) *result) (made int) {
	e.t.Helper()
	limit := cmp.Or(e.runs, 100_000)
	for r, faithful := range e.schedules(fault, e.preemptions, step.isPreemption) {
		passed(r)
		made++
		switch {
		case !faithful:
			e.t.Fatal(notDeterministic, "\nSo its schedules cannot be exhausted.")
		case made > limit:
			e.t.Fatalf("tasktest: there are more than %d schedules with %d preemptions; lower the bound, or raise Runs", limit, e.preemptions)
		}
	}
	return made
}

// schedules runs, depth first, every schedule in which at most bound steps are costly.
// With each it says whether the part that it shares with the last went the same way.
func (e *explorer) schedules(fault, bound int, costly func(step) bool) iter.Seq2[*result, bool] {
	return func(yield func(*result, bool) bool) {
		var prefix []step
		for {
			r := e.run(fault, follow((&result{steps: prefix}).choices()))
			faithful := len(r.steps) >= len(prefix) &&
				slices.EqualFunc(prefix, r.steps[:len(prefix)], func(a, b step) bool { return a.offered == b.offered })
			if !yield(r, faithful) {
				return
			}
			if prefix = nextPrefix(r.steps, bound, costly); prefix == nil {
				return
			}
		}
	}
}

// nextPrefix advances the last choice that can be, or returns nil.
func nextPrefix(steps []step, bound int, costly func(step) bool) []step {
	spent := countFunc(steps, costly)
	for i, s := range slices.Backward(steps) {
		if costly(s) {
			spent--
		}
		s.choice++
		if s.choice < s.options && !s.spareFirst && (spent < bound || !costly(s)) {
			return append(slices.Clone(steps[:i]), s)
		}
	}
	return nil
}

func countFunc(steps []step, counts func(step) bool) (n int) {
	for _, s := range steps {
		if counts(s) {
			n++
		}
	}
	return n
}
