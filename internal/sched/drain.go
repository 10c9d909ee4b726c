package sched

import (
	"context"
	"sync/atomic"

	"github.com/cotask/cotask/internal/cancelerr"
	"github.com/cotask/cotask/internal/errtree"
)

// A Drain is the error with which a stream refuses new values while it delivers those that it has.
// It wraps a cancelerr.Consequence.
type Drain struct {
	errtree.Wrapper
	Reader context.Context // that of the stream's loop
	failed atomic.Bool
}

// Fail says that the loop has not got all the values. From then on d is an ordinary error, since it may
// be the very one that the loop fails with.
func (d *Drain) Fail() { d.failed.Store(true) }

// IsDrainIn reports whether err is only the Drain of a loop that runs under the context of a group.
// Such an error is no failure of that group, which must not cancel the loop because of it.
func IsDrainIn(group context.Context, err error) bool {
	if !cancelerr.IsConsequence(err) {
		return false
	}
	d, found := errtree.Find[*Drain](err)
	return found && !d.failed.Load() && descends(d.Reader, group)
}
