package explore

import (
	"math/rand/v2"
	"slices"
)

// A strategy returns the index of the option that a step takes. Always picking the first is the plain schedule.
type strategy func(decision) int

type decision struct {
	step      int
	branching int       // how many of the steps before it had several options
	options   []*Thread // in the plain order
	selecting *Thread   // if it is not nil, the options are nil, and stand for the ready cases of its select
}

// A Draw is a schedule that is drawn at random. The same one gives the same run in any process.
type Draw struct {
	Strategy     int // Uniform, Racing, or the depth of PCT
	Seed, Stream uint64
	Choices      int // about how many steps of a run have several options
}

// The strategies besides PCT.
const (
	// Uniform picks each step among the threads that can run.
	Uniform = 0

	// Racing gives each thread a new random priority at each point, and runs the highest. A thread with a
	// low one is held up for many steps of the others. It is the basic form of partial order sampling.
	Racing = -1
)

// mixed is the cycle of strategies that is used by default.
var mixed = [...]int{Uniform, 2, Uniform, Racing, Uniform, 3, Uniform, Racing, Uniform, 1}

// MixedStrategy returns the default strategy of the nth run that is drawn.
func MixedStrategy(n int) int { return mixed[n%len(mixed)] }

// Draw returns a schedule for a test like that of the runs so far.
func (e *Explorer) Draw(strategy int, seed, stream uint64) Schedule {
	return Schedule{Draw: &Draw{Strategy: strategy, Seed: seed, Stream: stream, Choices: e.choices}, Chance: mix(uint32(seed^stream>>32), uint32(stream))} //nolint:gosec // any bits will do
}

func (d *Draw) strategy() strategy {
	random := rand.New(rand.NewPCG(d.Seed, d.Stream))
	var pickThread strategy
	switch {
	case d.Strategy == Uniform:
		pickThread = func(d decision) int { return random.IntN(len(d.options)) }
	case d.Strategy < 0:
		pickThread = racing(random)
	default:
		pickThread = pct(random, d.Strategy, d.Choices)
	}
	return func(at decision) int {
		switch {
		case at.selecting != nil:
			return random.IntN(len(at.options))
		case d.Strategy != Uniform && at.options[0].spare:
			return 0
		}
		return pickThread(at)
	}
}

// highest returns the index of the thread with the highest priority. It draws one for each that has none. Of a
// very long queue it looks only at both ends, so that a step costs no more with thousands of goroutines.
func highest(random *rand.Rand, threads []*Thread) (best int) {
	const end = 128
	for i := 0; i < len(threads); i++ {
		if i == end {
			i = max(end, len(threads)-end)
		}
		th := threads[i]
		if th.priority == 0 {
			th.priority = 1 + random.Float64()
		}
		if th.priority > threads[best].priority {
			best = i
		}
	}
	return best
}

func racing(random *rand.Rand) strategy {
	return func(d decision) int {
		best := highest(random, d.options)
		d.options[best].priority = 0
		return best
	}
}

// pct is probabilistic concurrency testing. It gives the threads random priorities, and lowers that of the
// running one at depth-1 random steps.
func pct(random *rand.Rand, depth, choices int) strategy {
	demotions := make([]int, depth-1)
	for i := range demotions {
		demotions[i] = random.IntN(max(choices, 1))
	}
	var last *Thread
	return func(d decision) int {
		// A thread that yields may be waiting for one of lower priority.
		if last != nil && (last.yields || len(d.options) > 1 && slices.Contains(demotions, d.branching)) {
			last.priority = -float64(d.step + 1)
		}
		best := highest(random, d.options)
		last = d.options[best]
		return best
	}
}
