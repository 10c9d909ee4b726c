package explore

import (
	"iter"
	"slices"
	"testing"
)

// Exhaust runs, depth first, every schedule with at most the given number of preemptions. With each result
// it says whether the part that the run shares with the last one went the same way.
func (e *Explorer) Exhaust(t *testing.T, fault Fault, preemptions int) iter.Seq2[*Result, bool] {
	return func(yield func(*Result, bool) bool) {
		var prefix []step
		for {
			r := e.Run(t, Schedule{Detours: detoursOf(prefix), Fault: fault})
			if !yield(r, begins(r.steps, prefix)) {
				return
			}
			prefix = nextPrefix(r.steps, preemptions)
			if prefix == nil {
				return
			}
		}
	}
}

// begins reports whether steps begin with prefix. The last step of prefix is a new choice, so only its
// number of options is compared.
func begins(steps, prefix []step) bool {
	last := len(prefix) - 1
	if last < 0 || last >= len(steps) {
		return last < 0
	}
	return steps[last].options == prefix[last].options && slices.EqualFunc(prefix[:last], steps[:last], func(a, b step) bool {
		return a.thread == b.thread && a.task == b.task && a.op == b.op && a.options == b.options
	})
}

// nextPrefix advances the last choice that can be, or returns nil.
func nextPrefix(steps []step, bound int) []step {
	spent := preemptionsIn(steps)
	for i, s := range slices.Backward(steps) {
		if s.isPreemption() {
			spent--
		}
		s.choice++
		if s.choice < s.options && s.spares == 0 && (spent < bound || !s.isPreemption()) {
			return append(slices.Clone(steps[:i]), s)
		}
	}
	return nil
}

func preemptionsIn(steps []step) (n int) {
	for i := range steps {
		if steps[i].isPreemption() {
			n++
		}
	}
	return n
}
