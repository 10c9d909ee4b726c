package tasktest

import (
	"math/rand/v2"
	"slices"
)

// A strategy picks which of the ready threads takes a step. They come in the plain
// order, so that always picking the first is the plain schedule: a thread goes on until
// it blocks or yields, and then the one that has waited longest does.
type strategy func(step int, ready []*thread) int

// follow makes the given choices, and plain ones after that.
func follow(choices []int) strategy {
	return func(step int, ready []*thread) int {
		if step < len(choices) {
			return choices[step] % len(ready)
		}
		return 0
	}
}

// strategy returns that of the i'th run, given the most steps of any so far.
func (o *options) strategy(i, fault, steps int) strategy {
	random := rand.New(rand.NewPCG(o.seed, uint64(fault)<<32+uint64(i))) //nolint:gosec // any bits will do
	switch {
	case i == 0:
		return follow(nil)
	case o.depth > 0:
		return pct(random, o.depth, steps)
	case o.random || i%2 == 1:
		return func(_ int, ready []*thread) int { return random.IntN(len(ready)) }
	}
	return pct(random, 1+i/2%3, steps)
}

func pct(random *rand.Rand, depth, steps int) strategy {
	demotions := make([]int, depth-1)
	for i := range demotions {
		demotions[i] = random.IntN(max(steps, 1))
	}
	priority := map[*thread]float64{}
	var last *thread
	return func(step int, ready []*thread) int {
		if ready[0].isSpare() {
			return 0
		}
		// A thread that yields may be waiting for one of lower priority.
		if last != nil && (last.yields || slices.Contains(demotions, step)) {
			priority[last] = -float64(step)
		}
		best := 0
		for i, th := range ready {
			if _, known := priority[th]; !known {
				priority[th] = random.Float64()
			}
			if priority[th] > priority[ready[best]] {
				best = i
			}
		}
		last = ready[best]
		return best
	}
}
