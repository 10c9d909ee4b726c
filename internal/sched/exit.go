package sched

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/always"
	"github.com/cotask/cotask/internal/cancelerr"
	"github.com/cotask/cotask/internal/errlist"
	"github.com/cotask/cotask/internal/errtree"
	"github.com/cotask/cotask/internal/report"
)

// A cleanup is one call of task.Defer or task.Undo.
type cleanup struct {
	ctx   context.Context
	grace time.Duration
	fn    func(context.Context) error
	undo  executor.Executor // where an Undo has to run; nil for a Defer
}

// Defer adds a clean-up to the innermost frame in ctx, and reports whether there was one
// that still takes them.
func Defer(ctx context.Context, grace time.Duration, fn func(context.Context) error, isUndo bool) bool {
	f, c := Locate(ctx).frame, cleanup{ctx: ctx, grace: grace, fn: fn}
	if f == nil {
		return false
	}
	if isUndo {
		c.undo = CurrentExecutor()
	}
	r := f.needRare()
	for proxy := r.proxy.Load(); proxy != nil; proxy = r.proxy.Load() {
		f, r = proxy, proxy.needRare()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if f.state.Or(eventful)&closed != 0 {
		return false
	}
	r.cleanups = append(r.cleanups, c)
	return true
}

// nextCleanup removes the newest clean-up that has to run now, and sets aside the Undos on
// the way unless the body has failed. If there is none and last is set, it closes f.
func (f *Frame) nextCleanup(bodyFailed, last bool) (cleanup, bool) {
	r := f.needRare()
	r.mu.Lock()
	defer r.mu.Unlock()
	for n := len(r.cleanups); n > 0; n-- {
		c := r.cleanups[n-1]
		r.cleanups = r.cleanups[:n-1]
		if c.undo == nil || bodyFailed {
			return c, true
		}
		r.undos = append(r.undos, c)
	}
	r.cleanups = nil
	if last {
		f.state.Or(closed)
	}
	return cleanup{}, false
}

// HasUndos reports whether f's body has succeeded and left an Undo.
func (f *Frame) HasUndos() bool {
	r := f.rare.Load()
	if r == nil {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.undos) > 0
}

// TakeUndos removes them.
func (f *Frame) TakeUndos() (undos []cleanup) { //nolint:revive // callers only drop or move them
	if r := f.rare.Load(); r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		undos, r.undos = r.undos, nil
	}
	return undos
}

// SplitUndos moves the Undos that a running f has got since the last call to a new frame, which is
// good only for Discard. It returns nil if there are none. It keeps its place in searched.
func (f *Frame) SplitUndos(searched *int) *Frame {
	r := f.rare.Load()
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	var undos []cleanup
	fresh := r.cleanups[min(*searched, len(r.cleanups)):]
	for _, c := range slices.Backward(fresh) {
		if c.undo != nil {
			undos = append(undos, c)
		}
	}
	defers := slices.DeleteFunc(fresh, func(c cleanup) bool { return c.undo != nil })
	r.cleanups = r.cleanups[:len(r.cleanups)-len(fresh)+len(defers)]
	*searched = len(r.cleanups)
	if undos == nil {
		return nil
	}
	split := &Frame{base: f.base, name: f.name, Kind: Anonymous}
	split.needRare().undos = undos
	return split
}

// An Exit runs users' code at the end of a frame, and joins its failures to the outcome.
// A panic in that code is caught. runtime.Goexit can only be outlived, so whoever has more
// to do must defer it.
type Exit struct {
	Frame   *Frame
	Context context.Context
	Outcome Outcome

	overdue *report.Overdue // not nil once there is a panic to watch over
}

// CleanUp runs the clean-ups, last first. With last set, the frame then takes no more.
func (e *Exit) CleanUp(last bool) {
	f := e.Frame
	if f.state.Load()&eventful == 0 && (!last || f.state.Or(closed)&eventful == 0) {
		return
	}
	bodyFailed := e.Outcome.Err() != nil
	always.While(func() bool {
		c, ok := f.nextCleanup(bodyFailed, last)
		if ok {
			e.Guard(c.run)
		}
		return ok
	})
}

func (c cleanup) run() error {
	shield := NewShield(c.ctx, c.grace)
	defer shield.Lower()
	return cancelerr.Explain(shield.Context(), c.fn(shield.Context()))
}

// LetGo is for a frame whose value is not delivered. It runs the Undos that were set aside
// while the contexts kept for the value are still alive, and then releases those.
func (e *Exit) LetGo() {
	defer e.Frame.ReleaseKeeps()
	if undos := e.Frame.TakeUndos(); undos != nil {
		e.Frame.state.Or(undone)
		always.Each(len(undos), func(i int) { e.Guard(undos[i].runLate) })
	}
}

// runLate is run for an Undo whose task may have ended. The caller may be on another
// executor by now, and fn needs a frame of its own in case it calls Defer.
func (c cleanup) runLate() error {
	f := &Frame{Kind: Anonymous}
	exit := Exit{Frame: f, Context: f, Outcome: Failed(nil)}
	defer exit.Done()
	if err := Locate(context.WithoutCancel(c.ctx)).Hop(c.undo, f, func() { // the grace is not for queueing
		shield := NewShield(c.ctx, c.grace)
		defer shield.Lower()
		f.Link(new(shield.region.Site()))
		defer f.Settle()
		defer exit.CleanUp(true)
		exit.Guard(func() error { return cancelerr.Explain(f, c.fn(f)) })
	}); err != nil {
		return fmt.Errorf("an Undo could not run: %w", err)
	}
	_, err := exit.Outcome.Raise()
	return err
}

// Guard runs fn, and makes its failure part of the outcome.
func (e *Exit) Guard(fn func() error) {
	if e.overdue == nil && e.Outcome.Panicked() {
		e.overdue = new(report.Overdue) // fn may never return
		e.overdue.Add(e.Context, e.Outcome.Err())
	}
	returned := false
	defer func() {
		if !returned {
			e.fail(e.Frame.Recovered(recover()))
		}
	}()
	err := fn()
	returned = true
	if err != nil {
		e.fail(Failed(err))
	}
}

// Done says that the outcome has been passed on.
func (e *Exit) Done() {
	if e.overdue != nil {
		e.overdue.Stop()
	}
}

func (e *Exit) fail(later Outcome) {
	switch err := e.Outcome.Err(); {
	case err == nil && !later.Unwound() && !e.Frame.Settled() && e.Frame.insideRetry():
		e.Outcome = Failed(errtree.Permanent(later.Err())) // the next attempt would do what has succeeded again
	case err == nil:
		e.Outcome = later
	case !later.Unwound() && !e.Outcome.Unwound():
		name := e.Frame.Task().Name()
		e.Outcome = Failed(errlist.Of(
			errlist.Member{Err: cancelerr.Explain(e.Context, err), Task: name}, errlist.Member{Err: later.Err(), Task: name, Real: true}))
	default:
		var failures Failures
		failures.Add(e.Context, Real(e.Outcome, e.Context))
		failures.Add(e.Context, later)
		e.Outcome = failures.Outcome(e.Context)
	}
}

// Discard is LetGo for a settled frame with no promise left. It returns how the Undos ended.
func (f *Frame) Discard() Outcome {
	exit := Exit{Frame: f, Context: f, Outcome: Failed(nil)}
	defer exit.Done()
	exit.LetGo()
	return exit.Outcome
}
