package sched

import (
	"context"
	"sync/atomic"

	"github.com/cotask/cotask/internal/failure/errlist"
	"github.com/cotask/cotask/internal/failure/errtree"
)

// A Drain is the error with which a stream refuses new values while it delivers those that it has.
// It wraps a cancelerr.Consequence.
type Drain struct {
	errtree.Wrapper
	Reader context.Context // that of the stream's loop
	failed atomic.Bool
}

// Fail says that the loop has not got all the values. From then on d is an ordinary error. A loop that
// sends to its own pipe fails with d itself, and its group must not take that for a writer's.
func (d *Drain) Fail() { d.failed.Store(true) }

// Refuse returns d as the error of a Send under ctx. It records d in the frame of ctx and in every frame
// above that, so that a loop which has had another goroutine call Send can find d.
func (d *Drain) Refuse(ctx context.Context) error {
	for f := frameOf(ctx); f != root; f = f.outer {
		f.needExtras().refusedBy.Store(d)
	}
	return d
}

// FailRefusal calls Fail on the last Drain that has refused a Send at or below s, if there is one.
// It is for a loop that is left with a value which Until had promised to deliver.
func (s Site) FailRefusal() {
	if x := s.frame.ownExtras(); x != nil && x.refusedBy.Load() != nil {
		x.refusedBy.Load().Fail()
	}
}

// IsDrainIn reports whether err is only the Drain of a loop that runs under the context of a group.
// Such an error is no failure of that group, which must not cancel the loop because of it.
func IsDrainIn(group context.Context, err error) bool {
	return errtree.Only(err, func(err error) (accepted, decided bool) {
		d, isDrain := err.(*Drain)
		return isDrain && !d.failed.Load() && d.runsUnder(group), isDrain || errlist.IsList(err) // a list may be long, and is not worth searching
	})
}

func (d *Drain) runsUnder(group context.Context) bool {
	if f, isFrame := group.(*Frame); isFrame {
		return f.contains(frameOf(d.Reader))
	}
	return descends(d.Reader, group) // that of an errgroup
}
