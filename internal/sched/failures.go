package sched

import (
	"cmp"
	"context"
	"sync"

	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/failure/errlist"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/failure/report"
	"github.com/cotask/cotask/internal/failure/unwind"
)

// Failures reduces the errors of many tasks to the one that their owner reports.
// The zero value is ready, and is safe for concurrent use.
type Failures struct {
	mu          sync.Mutex
	errs        []errlist.Member // earliest first
	echo        error            // the first echo that says more than the cancellation does
	consequence error            // the first error that is only a cancelerr.Consequence
	worst       error            // the first panic, or else a Goexit; nil if there is neither
	panics      []error          // the later panics
	overdue     report.Overdue
}

// Record adds the error of a task, without its echoes, and reports whether anything was left. The task
// ran under the last of the contexts. item counts from 1, and is zero for a task that is no item.
func (f *Failures) Record(task string, item int, err error, contexts ...context.Context) (isReal bool) {
	failure := cancelerr.WithoutEchoes(err, contexts...)
	if failure == nil {
		f.NoteEcho(err)
	} else {
		f.add(contexts[len(contexts)-1], errlist.Member{Err: failure, Task: task, Item: item, Real: true})
	}
	return failure != nil
}

// NoteEcho keeps err for Cancellation, if it is the first echo to say what was cut short.
func (f *Failures) NoteEcho(err error) {
	if err == nil || errtree.Matches(err, ErrNotStarted) || cancelerr.IsBare(err) {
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

// Add records err, unless it is nil. A panic is logged under ctx, unless Take or Log is
// called within a second.
func (f *Failures) Add(ctx context.Context, err error) {
	if err != nil {
		f.add(ctx, errlist.Member{Err: err})
	}
}

func (f *Failures) add(ctx context.Context, failure errlist.Member) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch err := failure.Err; {
	case cancelerr.IsConsequence(err):
		f.consequence = cmp.Or(f.consequence, err)
	case !unwind.Is(err):
		f.errs = append(f.errs, failure)
	case err == unwind.Goexit:
		f.worst = cmp.Or(f.worst, err)
	case !unwind.IsPanic(f.worst):
		f.worst = err
		f.overdue.Add(ctx, err)
	case unwind.Unmark(err) != unwind.Unmark(f.worst): // else a task that awaited it has raised it again
		f.panics = append(f.panics, unwind.Unmark(err))
		f.overdue.Add(ctx, err)
	}
}

// Unwound reports whether a panic or a Goexit has been added.
func (f *Failures) Unwound() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.worst != nil
}

// Take removes the failures, and returns them as one. A panic or a Goexit comes before any
// error, and what it displaces is logged.
func (f *Failures) Take(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.overdue.Stop()
	err := errlist.Of(f.errs...)
	if f.worst != nil {
		report.Displaced(ctx, f.panics...)
		report.Displaced(ctx, err)
	}
	err = cmp.Or(f.worst, err, f.consequence)
	f.worst, f.panics, f.errs, f.consequence = nil, nil, nil, nil
	return err
}

// Log removes the failures and logs them. It is for an owner that is itself panicking or exiting.
func (f *Failures) Log(ctx context.Context) { report.Displaced(ctx, f.Take(ctx)) }

// LogDisplaced logs an error that a panic or Goexit has overridden, unless it is an echo of ctx.
func LogDisplaced(ctx context.Context, err error) {
	report.Displaced(ctx, cancelerr.WithoutEchoes(err, ctx))
}
