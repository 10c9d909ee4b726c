package runtime

import "internal/runtime/maps"

// In a run, random numbers and the order of a small map come from the schedule, so that a replay has the same.

func init() { maps.TasktestRand = TasktestRand }

// TasktestRand stands in for rand. Each goroutine of a run has a sequence of its own.
func TasktestRand() uint64 {
	t := tasktestSelf()
	if t == nil {
		return rand()
	}
	t.run.usedChance = true
	t.draws++
	return tasktestScramble(tasktestScramble(uint64(t.run.chance)<<32|uint64(t.id)) + t.draws*0x9E3779B97F4A7C15)
}

// tasktestScramble is the output function of SplitMix64.
func tasktestScramble(x uint64) uint64 {
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}

func (r *tasktestRun) SetChance(seed uint32) { r.chance = seed }
func (r *tasktestRun) UsedChance() bool      { return r.usedChance }

// TasktestOrder returns a number that is higher at each call in a run.
func TasktestOrder() uint32 {
	if t := tasktestSelf(); t != nil {
		return t.run.order.Add(1)
	}
	return 0
}
