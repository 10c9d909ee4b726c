package tasktest

import (
	"cmp"
	"flag"
	"fmt"
)

var (
	seedFlag   = flag.Uint64("tasktest.seed", 0, "explore with this seed, whatever the tests say")
	runsFlag   = flag.Int("tasktest.runs", 0, "explore this many schedules, whatever the tests say")
	replayFlag = flag.String("tasktest.replay", "", "run only the schedule that a failure printed")
)

// An Option configures [Explore], [CancelEverywhere] or [TimeOutEverywhere].
type Option func(*options)

type options struct {
	seed        uint64
	runs        int  // zero for the default
	maxSteps    int  // likewise
	explores    bool // some option asks for more than the plain schedule
	random      bool
	depth       int // of PCT, or zero
	preemptions int // of Exhaustive, or negative
	failIn      *injection
	mustRepeat  bool
}

type injection struct {
	name string
	err  error
}

func newOptions(opts []Option) options {
	o := options{seed: 1, preemptions: -1}
	for _, opt := range opts {
		opt(&o)
	}
	o.seed, o.runs = cmp.Or(*seedFlag, o.seed), cmp.Or(max(*runsFlag, 0), o.runs)
	return o
}

func atLeast(call string, n, least int) {
	if n < least {
		panic(fmt.Sprintf("tasktest: %s(%d), which must be at least %d", call, n, least))
	}
}

// Seed sets the seed from which the random schedules are made. The same seed gives the same
// schedules in any process, and with any GOMAXPROCS. The default is 1. The flag -tasktest.seed
// overrides this option.
func Seed(seed uint64) Option { return func(o *options) { o.seed = seed } }

// Runs sets how many schedules [Explore] runs, or how many [CancelEverywhere] and
// [TimeOutEverywhere] run for each safe point. The flag -tasktest.runs overrides this option.
//
// Together with [Exhaustive], n is a limit instead: the test fails if there are more than n schedules
// to run. The default limit is 100,000.
//
// Runs panics if n is less than 1.
func Runs(n int) Option {
	atLeast("Runs", n, 1)
	return func(o *options) { o.runs, o.explores = n, true }
}

// MaxSteps sets how many steps a run may take before the run fails as a livelock. In one step, one
// task runs until the next point at which tasktest could switch to another task. The default is a
// million steps, or ten times as many as the first run took if that is more.
//
// MaxSteps panics if n is less than 1.
func MaxSteps(n int) Option {
	atLeast("MaxSteps", n, 1)
	return func(o *options) { o.maxSteps = n }
}

// MustRepeat checks that the code under test is deterministic, which a replay relies on. It runs
// every schedule twice, and fails the test if the two runs take different steps. Without
// MustRepeat, only a few schedules are run twice, and a difference is only logged.
func MustRepeat() Option { return func(o *options) { o.mustRepeat = true } }

// Random makes schedules in which each step goes to a random one of the tasks that can run.
func Random() Option {
	return func(o *options) { o.explores, o.random, o.depth, o.preemptions = true, true, 0, -1 }
}

// PCT makes schedules by probabilistic concurrency testing. Each task gets a random priority, and
// the task with the highest priority runs. The running task's priority is lowered at randomly
// chosen steps, depth-1 times in each run. PCT finds bugs that need one task to run far ahead of
// the others, which [Random] seldom does. A depth of 2 or 3 is usual.
//
// PCT panics if depth is less than 1.
func PCT(depth int) Option {
	atLeast("PCT", depth, 1)
	return func(o *options) { o.explores, o.random, o.depth, o.preemptions = true, false, depth, -1 }
}

// Exhaustive runs every schedule that has at most the given number of preemptions, in place of a
// random sample. A preemption is a switch away from a task that could have continued. The number of
// schedules grows quickly, so use Exhaustive for small tests. Two preemptions are usually enough.
// See [Runs] for the limit on the number of schedules.
//
// Exhaustive panics if preemptions is negative.
func Exhaustive(preemptions int) Option {
	atLeast("Exhaustive", preemptions, 0)
	return func(o *options) { o.explores, o.preemptions = true, preemptions }
}

// FailIn makes [CancelEverywhere] test a failure in place of a cancellation. There is one run for
// each safe point that a task with the given name passes. In that run, the call at that safe point
// returns err. The test fails if no task with that name passes a safe point.
//
// FailIn panics if err is nil.
func FailIn(name string, err error) Option {
	if err == nil {
		panic("tasktest: FailIn with a nil error")
	}
	return func(o *options) { o.failIn = &injection{name, err} }
}
