package sched

import (
	"cmp"
	"context"
	"sync"

	"github.com/cotask/cotask/internal/cancelerr"
	"github.com/cotask/cotask/internal/errlist"
	"github.com/cotask/cotask/internal/report"
)

// Failures reduces the outcomes of many tasks to the one that their owner reports.
// The zero value is ready, and is safe for concurrent use.
type Failures struct {
	mu          sync.Mutex
	errs        []errlist.Member // earliest first
	echo        error            // the first echo that says more than the cancellation does
	consequence error            // the first error that is only a cancelerr.Consequence
	worst       Outcome          // the first panic, or else a Goexit; empty if there is neither
	panics      []error          // the later panics
	overdue     report.Overdue
}

// WithoutEchoes returns o without the errors that only repeat the cancellation of one of the
// contexts. That may leave a success.
//
// A cancellation spreads from the top, and a body may be using a context from further up than
// its own. So pass every context from the owner's down.
func WithoutEchoes(o Outcome, contexts ...context.Context) Outcome {
	err := o.Err()
	if err == nil || o.Unwound() {
		return o
	}
	for _, ctx := range contexts {
		if err != nil && cancelerr.HasEnded(ctx) {
			err = errlist.Without(err, func(err error) bool { return cancelerr.Is(ctx, err) })
		}
	}
	return Returned(err)
}

// Record adds the outcome of a task, without its echoes, and returns what it has added. The task
// ran under the last of the contexts. item counts from 1, and is zero for a task that is no item.
func (f *Failures) Record(task string, item int, o Outcome, contexts ...context.Context) Outcome {
	failure := WithoutEchoes(o, contexts...)
	if failure.Err() == nil {
		f.NoteEcho(o.Err())
	} else {
		f.add(contexts[len(contexts)-1], failure, errlist.Member{Task: task, Item: item, Real: true})
	}
	return failure
}

// NoteEcho keeps err for Cancellation, if it is the first echo to say what was cut short.
func (f *Failures) NoteEcho(err error) {
	if _, unstarted := err.(notStarted); err == nil || unstarted || cancelerr.IsBare(err) {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.echo = cmp.Or(f.echo, err)
}

// Cancellation returns what an owner under ctx reports if its tasks returned only echoes.
func (f *Failures) Cancellation(ctx context.Context) error {
	f.mu.Lock()
	echo := f.echo
	f.mu.Unlock()
	if why := cancelerr.Ended(ctx); echo == nil || why == nil {
		return why
	}
	return cancelerr.Echo(ctx, echo)
}

// Add records o, unless it is a success. A panic is logged under ctx, unless Outcome, Log or
// Forget is called within a second.
func (f *Failures) Add(ctx context.Context, o Outcome) {
	if o.Err() != nil {
		f.add(ctx, o, errlist.Member{})
	}
}

func (f *Failures) add(ctx context.Context, o Outcome, from errlist.Member) {
	err := o.Err()
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case !o.Unwound() && cancelerr.IsConsequence(err):
		f.consequence = cmp.Or(f.consequence, err)
	case !o.Unwound():
		from.Err = err
		f.errs = append(f.errs, from)
	case err == f.worst.Err(): // a task that awaited it has raised it again
	case !f.worst.Panicked():
		f.worst = o
		if o.Panicked() {
			f.overdue.Add(ctx, err)
		}
	case o.Panicked():
		f.panics = append(f.panics, err)
		f.overdue.Add(ctx, err)
	}
}

// Unwound reports whether a panic or a Goexit has been added.
func (f *Failures) Unwound() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.worst.Unwound()
}

// Outcome removes the failures, and returns them as one. A panic or a Goexit comes before any
// error, and what it displaces is logged.
func (f *Failures) Outcome(ctx context.Context) Outcome {
	worst, panics, err := f.take()
	if !worst.Unwound() {
		return Returned(err)
	}
	report.Displaced(ctx, panics...)
	report.Displaced(ctx, err)
	return worst
}

// Log removes the failures and logs them. It is for an owner that is itself panicking or exiting.
func (f *Failures) Log(ctx context.Context) {
	if o := f.Outcome(ctx); o.Panicked() || !o.Unwound() {
		report.Displaced(ctx, o.Err())
	}
}

// Forget removes the failures, which have been delivered in some other way.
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

// LogDisplaced logs an outcome that a panic or Goexit has overridden, unless it is an echo of ctx.
func LogDisplaced(ctx context.Context, o Outcome) {
	if o.Panicked() || !o.Unwound() {
		report.Displaced(ctx, WithoutEchoes(o, ctx).Err())
	}
}
