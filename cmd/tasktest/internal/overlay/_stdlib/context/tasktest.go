// This file is added to package context by the tasktest command.

package context

import (
	"runtime"
	"slices"
)

func (c *cancelCtx) tasktestRank() uint32 { return c.tasktestOrder }

// tasktestChildren yields the children of c. In a run it does so in the order in which they were made, since
// the order of a map with pointers for keys cannot be replayed.
func (c *cancelCtx) tasktestChildren(yield func(canceler) bool) {
	var sorted []canceler
	for child := range c.children {
		if runtime.TasktestInRun() {
			sorted = append(sorted, child)
		} else {
			yield(child)
		}
	}
	rank := func(child canceler) int { return int(child.(interface{ tasktestRank() uint32 }).tasktestRank()) }
	slices.SortFunc(sorted, func(a, b canceler) int { return rank(a) - rank(b) })
	for _, child := range sorted {
		yield(child)
	}
}
