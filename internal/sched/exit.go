package sched

import (
	"context"
	"fmt"

	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/failure/errlist"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/failure/report"
	"github.com/cotask/cotask/internal/failure/unwind"
)

// An exit runs the user's code at the end of a task, and joins the failures of that code to the
// task's error. It catches panics. runtime.Goexit cannot be stopped, so a caller that has more
// to do afterwards must defer it.
type exit struct {
	frame *Frame
	ctx   context.Context // the one that the error came from
	err   error

	overdue *report.Overdue // nil until the error is a panic
}

// cleanup runs the cleanups, last first.
func (e *exit) cleanup() {
	x, bodyFailed := e.frame.ownExtras(), e.err != nil
	if x == nil {
		return
	}
	unwind.AlwaysWhile(func() bool {
		c, ok := x.nextCleanup(bodyFailed)
		if ok {
			e.guard(c.run)
		}
		return ok
	})
}

func (c cleanup) run() error {
	ctx, lower := Shield(c.ctx, c.grace)
	defer lower()
	return cancelerr.Explain(ctx, c.fn(ctx))
}

// undo runs the Undos that were set aside when the body succeeded.
func (e *exit) undo() {
	var undos []cleanup
	e.frame.withExtras(func(x *extras) {
		undos, x.undos = x.undos, nil
		x.undone = x.undone || undos != nil
	})
	unwind.AlwaysEach(len(undos), func(i int) { e.guard(undos[i].runLate) })
}

// runLate runs an Undo whose task may have ended. The caller may be on another executor by now,
// and the Undo needs a frame of its own in case it calls Defer.
func (c cleanup) runLate() (err error) {
	// The time in the executor's queue does not count against the grace.
	Locate(context.WithoutCancel(c.ctx)).hop(c.undo, func(there Site, withdrawn error) {
		if withdrawn != nil {
			err = fmt.Errorf("an Undo could not run: %w", unwind.Unmark(withdrawn))
			return
		}
		ctx, lower := Shield(c.ctx, c.grace)
		defer lower()
		f := Locate(ctx).layer()
		f.Role = ItemRole
		e := exit{frame: f, ctx: f}
		defer func() { err = e.done() }()
		defer e.cleanup() // for any that another goroutine slips in
		defer f.End(nil)
		defer e.cleanup()
		e.guard(func() error {
			defer there.RaiseRefusal()
			return cancelerr.Explain(f, c.fn(f))
		})
	})
	return err
}

// guard calls fn, and joins its error, panic or Goexit to the task's error.
func (e *exit) guard(fn func() error) {
	if e.overdue == nil && unwind.IsPanic(e.err) {
		e.overdue = new(report.Overdue) // fn may never return
		e.overdue.Add(e.ctx, e.err)
	}
	e.frame.Catch(fn, e.fail)
}

// done returns the error, for the caller to pass on.
func (e *exit) done() error {
	if e.overdue != nil {
		e.overdue.Stop()
	}
	return e.err
}

// fail joins a later failure to the task's error.
func (e *exit) fail(later error) {
	switch err := e.err; {
	case unwind.Is(err) || unwind.Is(later):
		var failures Failures
		failures.Add(e.ctx, cancelerr.WithoutEchoes(err, e.ctx))
		failures.Add(e.ctx, later)
		e.err = failures.Take(e.ctx)
	case err != nil:
		name := e.frame.Task().Name()
		e.err = errlist.Of(
			errlist.Member{Err: cancelerr.Explain(e.ctx, err), Task: name},
			errlist.Member{Err: later, Task: name, Real: true})
	case e.frame.outer.inRetry && !errtree.IsPermanent(later):
		// Another attempt of the task further up would repeat a body that has succeeded.
		e.err = errtree.Permanent(later)
	default:
		e.err = later
	}
}

// Discard is Task.Discard for an item that has ended, and whose task is gone.
func (f *Frame) Discard() error {
	defer f.ReleaseKeeps(0)
	e := exit{frame: f, ctx: f}
	e.undo()
	return e.done()
}
