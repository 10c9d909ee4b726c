package sched

import (
	"context"
	"errors"

	"github.com/cotask/cotask/internal/errtree"
	"github.com/cotask/cotask/internal/report"
	"github.com/cotask/cotask/trycontainer"
)

// An Outcome is a result without its value.
type Outcome = trycontainer.Try[struct{}]

// Failed returns the Outcome of a function that returned err, which may be nil.
func Failed(err error) Outcome { return trycontainer.Of(struct{}{}, err) }

// These are documented in package task.
var (
	ErrNotStarted = errors.New("task not started")
	ErrDiscarded  = errors.New("task's value was discarded")
	ErrTooDeep    = errors.New("tasks are nested too deeply")
)

// ErrInterrupted is why a task is skipped when its owner panics or exits before starting it.
var ErrInterrupted = errors.New("its owner did not get to start it")

// NotStarted returns an error that matches ErrNotStarted and why.
func NotStarted(why error) error { return notStarted{errtree.Wrapper{Err: why}} }

// notStarted unwraps to the one error only, so that it is an echo when that is.
type notStarted struct{ errtree.Wrapper }

func (e notStarted) Error() string        { return ErrNotStarted.Error() + ": " + e.Wrapper.Error() }
func (e notStarted) Is(target error) bool { return target == ErrNotStarted }

// Dispose deals with the result of a task under ctx that nobody is left to receive: a value
// is discarded, and a failure logged. With crash, a panic ends the process instead.
func Dispose(ctx context.Context, t Runnable, crash bool) {
	o := t.Outcome()
	if o.Err() == nil {
		o = t.Discard()
	}
	if crash && o.Panicked() {
		report.Crash(o.Err())
	}
	if err := Real(o, ctx).Err(); err != nil {
		report.Failure(ctx, t.Core().Name(), err)
	}
}
