package cancelerr

import (
	"context"

	"github.com/cotask/cotask/internal/failure/errtree"
)

// IsTermination reports whether all that err says is that a command died of SIGTERM or SIGINT.
// It is false if the command was stopped by a timeout or a cancellation, which err then tells of.
func IsTermination(err error) bool {
	return errtree.Only(err, func(err error) (accepted, decided bool) {
		if errtree.Matches(err, context.Canceled) || errtree.Matches(err, context.DeadlineExceeded) {
			return false, true
		}
		accepted = errtree.Ask(func() bool { return wasTerminated(err) })
		return accepted, accepted
	})
}
