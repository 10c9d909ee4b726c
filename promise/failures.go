package promise

import (
	"context"
	"slices"
	"sync"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/errlist"
	"github.com/cotask/cotask/internal/report"
	"github.com/cotask/cotask/trycontainer"
)

// Failures reduces the outcomes of many tasks to the one that their owner
// reports. The zero value is ready, and is safe for concurrent use.
// It is low-level.
type Failures struct {
	mu      sync.Mutex
	errs    []errlist.Member // earliest first
	echo    error            // the first that says more than the cancellation does
	panics  []error          // other than worst
	worst   Outcome          // the first panic, or else a Goexit; empty if neither
	overdue report.Overdue
}

func isPanic(o Outcome) bool { return o.Unwound() && o.Err() != trycontainer.ErrGoexit }

// Real returns o without the errors that echo the cancellation of any of the
// contexts, which may leave a success. It is low-level.
//
// A cancellation spreads from the top, and a body may be using a context from
// further up than its own. So pass each, from the owner's down.
func Real(o Outcome, contexts ...context.Context) Outcome {
	err := o.Err()
	if err == nil || o.Unwound() {
		return o
	}
	for _, ctx := range contexts {
		if cancel.Ended(ctx) != nil {
			err = errlist.Without(err, func(err error) bool { return cancel.Is(ctx, err) })
		}
	}
	return errorTry[struct{}](err)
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
	if _, unstarted := err.(notStarted); err == nil || unstarted || cancel.IsBare(err) {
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
	if why := cancel.Ended(ctx); echo == nil || why == nil {
		return why
	}
	return cancel.Echo(ctx, echo)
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
	case !o.Unwound():
		from.Err = err
		f.errs = append(f.errs, from)
	case err == f.worst.Err(): // raised again by a task that awaited it
	case isPanic(f.worst):
		if isPanic(o) {
			f.panics = append(f.panics, err)
			f.overdue.Add(ctx, err)
		}
	default:
		if f.worst = o; isPanic(o) {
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
		return errorTry[struct{}](err)
	}
	report.Displaced(ctx, displaced...)
	report.Displaced(ctx, err)
	return worst
}

// Log logs the failures, for an owner that is itself panicking or exiting.
func (f *Failures) Log(ctx context.Context) {
	worst, displaced, err := f.take()
	if isPanic(worst) {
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
	f.worst, f.panics, f.errs = Outcome{}, nil, nil
	return worst, panics, err
}

// Explain makes an echo of ctx match its cancellation and the cause, and returns any
// other error as it is. It is low-level.
func Explain(ctx context.Context, err error) error {
	if cancel.Is(ctx, err) {
		return cancel.Echo(ctx, err)
	}
	return err
}
