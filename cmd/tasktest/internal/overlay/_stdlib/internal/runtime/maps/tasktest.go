// This file is added to package maps by the tasktest command.

package maps

// TasktestRand is set by the runtime, which this package cannot import.
var TasktestRand func() uint64

// tasktestOffset returns where an iteration begins.
func tasktestOffset() uint64 {
	if TasktestRand == nil {
		return rand()
	}
	return TasktestRand()
}
