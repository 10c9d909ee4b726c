package sched

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/cotask/cotask/internal/cancelerr"
	"github.com/cotask/cotask/internal/errlist"
	"github.com/cotask/cotask/internal/report"
)

// Failures reduces the outcomes of many tasks to the one that their owner
// reports. The zero value is ready, and is safe for concurrent use.
type Failures struct {
	mu          sync.Mutex
	errs        []errlist.Member // earliest first
	echo        error            // the first that says more than the cancellation does
	consequence error            // the first that is only a cancelerr.Consequence
	panics      []error          // other than worst
	worst       Outcome          // the first panic, or else a Goexit; empty if neither
	overdue     report.Overdue
}

// Real returns o without the errors that echo the cancellation of any of the
// contexts, which may leave a success.
//
// A cancellation spreads from the top, and a body may be using a context from
// further up than its own. So pass each, from the owner's down.
func Real(o Outcome, contexts ...context.Context) Outcome {
	err := o.Err()
	if err == nil || o.Unwound() {
		return o
	}
	for _, ctx := range contexts {
		if cancelerr.HasEnded(ctx) {
			err = errlist.Without(err, func(err error) bool { return cancelerr.Is(ctx, err) })
		}
	}
	return Failed(err)
}

// Record adds what is Real of the outcome of a task, or of its item counted from 1, and
// returns that. The task ran under the last of the contexts.
func (f *Failures) Record(task string, item int, o Outcome, contexts ...context.Context) Outcome {
	failure := Real(o, contexts...)
	if !f.add(contexts[len(contexts)-1], failure, errlist.Member{Task: task, Item: item, Real: true}) {
		f.NoteEcho(o.Err())
	}
	return failure
}

// NoteEcho keeps err for Cancellation, if it is the first to say where that struck.
func (f *Failures) NoteEcho(err error) {
	if _, unstarted := err.(notStarted); err == nil || unstarted || cancelerr.IsBare(err) {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.echo == nil {
		f.echo = err
	}
}

// Cancellation returns what an owner under ctx reports if there were only echoes.
func (f *Failures) Cancellation(ctx context.Context) error {
	f.mu.Lock()
	echo := f.echo
	f.mu.Unlock()
	if why := cancelerr.Ended(ctx); echo == nil || why == nil {
		return why
	}
	return cancelerr.Echo(ctx, echo)
}

// Add records o, and reports whether it is a failure. A panic is logged, under
// ctx, unless Outcome, Log or Forget is called within a second.
func (f *Failures) Add(ctx context.Context, o Outcome) bool { return f.add(ctx, o, errlist.Member{}) }

func (f *Failures) add(ctx context.Context, o Outcome, from errlist.Member) bool {
	err := o.Err()
	if err == nil {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case !o.Unwound() && cancelerr.IsConsequence(err):
		f.consequence = cmp.Or(f.consequence, err)
	case !o.Unwound():
		from.Err = err
		f.errs = append(f.errs, from)
	case err == f.worst.Err(): // raised again by a task that awaited it
	case f.worst.Panicked():
		if o.Panicked() {
			f.panics = append(f.panics, err)
			f.overdue.Add(ctx, err)
		}
	default:
		f.worst = o
		if o.Panicked() {
			f.overdue.Add(ctx, err)
		}
	}
	return true
}

// Unwound reports whether a panic or Goexit has been added.
func (f *Failures) Unwound() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.worst.Unwound()
}

// Outcome returns the first panic, or else a Goexit, and logs what that
// displaces. Failing those it returns the real errors combined, or success.
func (f *Failures) Outcome(ctx context.Context) Outcome {
	worst, displaced, err := f.take()
	if !worst.Unwound() {
		return Failed(err)
	}
	report.Displaced(ctx, displaced...)
	report.Displaced(ctx, err)
	return worst
}

// Log logs the failures, for an owner that is itself panicking or exiting.
func (f *Failures) Log(ctx context.Context) {
	worst, displaced, err := f.take()
	if worst.Panicked() {
		displaced = slices.Insert(displaced, 0, worst.Err())
	}
	report.Displaced(ctx, displaced...)
	report.Displaced(ctx, err)
}

// Forget drops the failures, which have been delivered some other way.
func (f *Failures) Forget() { _, _, _ = f.take() }

func (f *Failures) take() (worst Outcome, panics []error, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.overdue.Stop()
	worst, panics, err = f.worst, f.panics, errlist.Of(f.errs...)
	if err == nil && !worst.Unwound() {
		err = f.consequence
	}
	f.worst, f.panics, f.errs, f.consequence = Outcome{}, nil, nil, nil
	return worst, panics, err
}

// LogDisplaced logs what is real of an outcome under ctx that a panic or Goexit overrides.
func LogDisplaced(ctx context.Context, o Outcome) {
	var failures Failures
	failures.Add(ctx, Real(o, ctx))
	failures.Log(ctx)
}
