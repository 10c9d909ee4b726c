package cancelerr

import (
	"context"
	"slices"

	"github.com/cotask/cotask/internal/errtree"
)

// IsTermination reports whether all that err says is that a command died of SIGTERM or SIGINT.
// It is false if the command was stopped by a timeout or a cancellation, which err then tells of.
func IsTermination(err error) bool { return isTerminationAt(err, 0) }

func isTerminationAt(err error, depth int) bool {
	for ; err != nil && depth < errtree.MaxDepth; depth++ {
		if errtree.Matches(err, context.Canceled) || errtree.Matches(err, context.DeadlineExceeded) {
			return false
		}
		if errtree.Ask(func() bool { return wasTerminated(err) }) {
			return true
		}
		one, several := errtree.Unwrap(err)
		if len(several) > 0 {
			return !slices.ContainsFunc(several, func(err error) bool { return !isTerminationAt(err, depth+1) })
		}
		err = one
	}
	return false
}
