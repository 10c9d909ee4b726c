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

// An Option configures Explore or a sibling.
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

// Seed chooses the schedules. The same seed gives the same ones in any process, at any
// GOMAXPROCS. The default is 1.
func Seed(seed uint64) Option { return func(o *options) { o.seed = seed } }

// Runs sets how many schedules are run. Under Exhaustive it is the most there may be,
// by default 100,000.
func Runs(n int) Option {
	atLeast("Runs", n, 1)
	return func(o *options) { o.runs, o.explores = n, true }
}

// MaxSteps sets how many steps a run may take before it is called a livelock.
// The default is a million, or ten times those of the first run if that is more.
func MaxSteps(n int) Option {
	atLeast("MaxSteps", n, 1)
	return func(o *options) { o.maxSteps = n }
}

// MustRepeat runs every schedule twice, and fails the test if the code under test turns
// out not to be deterministic. Without it a few are run twice, and that is only logged.
func MustRepeat() Option { return func(o *options) { o.mustRepeat = true } }

// Random picks each step at random among the tasks that can run.
func Random() Option {
	return func(o *options) { o.explores, o.random, o.depth, o.preemptions = true, true, 0, -1 }
}

// PCT gives the tasks random priorities, and lowers the running one's at depth-1 random
// steps: probabilistic concurrency testing. It finds bugs that need one task to run far
// ahead, which Random seldom does. A depth of 2 or 3 is usual.
func PCT(depth int) Option {
	atLeast("PCT", depth, 1)
	return func(o *options) { o.explores, o.random, o.depth, o.preemptions = true, false, depth, -1 }
}

// Exhaustive runs every schedule that has at most the given number of preemptions:
// switches away from a task that could have gone on. It is for small tests, and 2 is
// usually enough.
func Exhaustive(preemptions int) Option {
	atLeast("Exhaustive", preemptions, 0)
	return func(o *options) { o.explores, o.preemptions = true, preemptions }
}

// FailIn makes CancelEverywhere inject a failure instead of cancelling: each safe point
// of a task with the given name returns err, in a run of its own.
func FailIn(name string, err error) Option {
	if err == nil {
		panic("tasktest: FailIn with a nil error")
	}
	return func(o *options) { o.failIn = &injection{name, err} }
}
