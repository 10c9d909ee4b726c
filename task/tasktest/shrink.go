package tasktest

import "slices"

// shrinkBudget is how many runs each way of shrinking may take.
const shrinkBudget = 2000

// shrink looks for a failing schedule with fewer detours from the plain one.
//
// Every run that fails prints the test's messages again. So the candidates are tried
// from the smallest up, and the first failure is the answer.
func (e *explorer) shrink(found *result) *result {
	detours, budget := countFunc(found.steps, step.isDetour), e.made+shrinkBudget
	for bound := 0; bound < detours && e.made < budget; bound++ {
		for r := range e.schedules(found.fault, bound, step.isDetour) {
			if r.failed {
				return r
			}
			if e.made == budget {
				return e.prune(found)
			}
		}
	}
	return found
}

// prune is for a test with too many schedules to search. It plays ever longer stretches
// of the one that failed, in an otherwise plain schedule: at once, or where they were.
func (e *explorer) prune(found *result) *result {
	detours, budget := countFunc(found.steps, step.isDetour), e.made+shrinkBudget
	for length := 2; length < len(found.steps); length += (length + 1) / 2 {
		stride := max(1, len(found.steps)/64)
		for from := 0; from+length <= len(found.steps); from += stride {
			for _, at := range []int{0, from} {
				r := e.run(found.fault, replay(found.steps[from:from+length], at))
				if r.failed && countFunc(r.steps, step.isDetour) < detours {
					return r
				}
				if r.failed || e.made >= budget {
					return found
				}
			}
		}
	}
	return found
}

// replay picks the threads of the given steps, each as soon as it is ready, beginning
// at a given step. Otherwise it is plain.
func replay(steps []step, at int) strategy {
	return func(now int, ready []*thread) int {
		if now < at || len(steps) == 0 {
			return 0
		}
		i := slices.IndexFunc(ready, func(th *thread) bool { return th.number == steps[0].thread })
		if i < 0 {
			return 0
		}
		steps = steps[1:]
		return i
	}
}
