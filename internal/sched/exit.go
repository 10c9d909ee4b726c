package sched

import (
	"context"
	"fmt"

	"github.com/cotask/cotask/internal/always"
	"github.com/cotask/cotask/internal/cancelerr"
	"github.com/cotask/cotask/internal/errlist"
	"github.com/cotask/cotask/internal/errtree"
	"github.com/cotask/cotask/internal/report"
)

// An Exit runs the user's code at the end of a task, and joins the failures of that code to the
// task's outcome. It catches panics. runtime.Goexit cannot be stopped, so a caller that has more
// to do afterwards must defer it.
type Exit struct {
	Frame   *Frame
	Context context.Context // the one that the outcome came from
	Outcome *Outcome

	overdue *report.Overdue // nil until the outcome is a panic
}

// NeedsExit reports whether CleanUp may have work to do after an attempt of f has succeeded.
func (f *Frame) NeedsExit() bool { return !f.IsPlain() || executorHasPanicked.Load() }

// CleanUp runs the clean-ups, last first. With last set, the frame then takes no more.
func (e *Exit) CleanUp(last bool) {
	if executorHasPanicked.Load() {
		e.Guard(func() error { current().raiseRefusal(); return nil })
	}
	if last && e.Frame.extras.CompareAndSwap(nil, bare[closing]) {
		return
	}
	x, bodyFailed := e.Frame.ownExtras(), e.Outcome.Err() != nil
	if x == nil {
		return
	}
	always.While(func() bool {
		c, ok := x.nextCleanup(bodyFailed, last)
		if ok {
			e.Guard(c.run)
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
func (e *Exit) undo() {
	if undos := e.Frame.takeUndos(true); undos != nil {
		always.Each(len(undos), func(i int) { e.Guard(undos[i].runLate) })
	}
}

// runLate runs an Undo whose task may have ended. The caller may be on another executor by now,
// and the Undo needs a frame of its own in case it calls Defer.
func (c cleanup) runLate() error {
	f := &Frame{Role: ItemRole}
	exit := Exit{Frame: f, Context: f, Outcome: new(Returned(nil))}
	defer exit.Done()
	// The time in the executor's queue does not count against the grace.
	Locate(context.WithoutCancel(c.ctx)).hop(c.undo, func(_ Site, withdrawn error) {
		if withdrawn != nil {
			*exit.Outcome = Returned(fmt.Errorf("an Undo could not run: %w", withdrawn))
			return
		}
		ctx, lower := Shield(c.ctx, c.grace)
		defer lower()
		f.link(ctx, frameOf(ctx))
		defer f.End(nil)
		defer exit.CleanUp(true)
		exit.Guard(func() error { return cancelerr.Explain(f, c.fn(f)) })
	})
	_, err := exit.Outcome.Raise()
	return err
}

// Guard calls fn, and makes its error, panic or Goexit part of the outcome.
func (e *Exit) Guard(fn func() error) {
	if e.overdue == nil && e.Outcome.Panicked() {
		e.overdue = new(report.Overdue) // fn may never return
		e.overdue.Add(e.Context, e.Outcome.Err())
	}
	returned := false
	defer func() {
		if !returned {
			e.Fail(e.Frame.Recovered(recover()))
		}
	}()
	err := fn()
	returned = true
	if err != nil {
		e.Fail(Returned(err))
	}
}

// Done says that the outcome has been passed on.
func (e *Exit) Done() {
	if e.overdue != nil {
		e.overdue.Stop()
	}
}

// Fail joins a later failure to the outcome.
func (e *Exit) Fail(later Outcome) {
	err, outer := e.Outcome.Err(), e.Frame.outer
	switch {
	case err == nil && !later.Unwound() && !e.Frame.Ended() && outer != nil && outer.inRetry:
		// Another attempt of the task further up would repeat a body that has succeeded.
		*e.Outcome = Returned(errtree.Permanent(later.Err()))
	case err == nil:
		*e.Outcome = later
	case !later.Unwound() && !e.Outcome.Unwound():
		name := e.Frame.Task().Name()
		*e.Outcome = Returned(errlist.Of(
			errlist.Member{Err: cancelerr.Explain(e.Context, err), Task: name},
			errlist.Member{Err: later.Err(), Task: name, Real: true}))
	default:
		var failures Failures
		failures.Add(e.Context, WithoutEchoes(*e.Outcome, e.Context))
		failures.Add(e.Context, later)
		*e.Outcome = failures.Outcome(e.Context)
	}
}

// Discard is Task.LetGo for an item that has ended, and whose task is gone. It returns how the
// Undos ended.
func (f *Frame) Discard() Outcome {
	exit := Exit{Frame: f, Context: f, Outcome: new(Returned(nil))}
	defer exit.Done()
	defer f.ReleaseKeeps(0)
	exit.undo()
	return *exit.Outcome
}
