package sched

import (
	"cmp"
	"context"

	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/failure/report"
	"github.com/cotask/cotask/internal/failure/unwind"
)

// This file has the steps of a task's end, and what then becomes of its value.

func (t *Task) exit(ctx context.Context, err error) exit {
	return exit{frame: t.Frame(), ctx: ctx, err: err}
}

// RecordUnwind records that a hook or a modifier did not return. recovered is the result of recover.
func (t *Task) RecordUnwind(recovered any) {
	e := t.exit(t.Frame(), t.Err)
	e.fail(e.frame.Recovered(recovered))
	t.Err = e.err
}

// Cleanup runs the cleanups that t has so far, last first. ctx is where its error came from.
//
// If the task's executor has panicked since the last safe point, that becomes the task's panic first.
func (t *Task) Cleanup(ctx context.Context) {
	if executorHasPanicked.Load() && t.Frame().Began() && current().refusal != nil {
		t.RecordUnwind(unwind.Unmark(current().takeRefusal()))
	}
	if t.Frame().ownExtras() != nil || t.Err != nil && t.Value == Made {
		t.RunCallbacks(ctx, nil)
	} else if t.Err != nil {
		t.releaseKeeps(ctx)
	}
	if unwind.Is(t.Err) {
		t.Promise.ClearValue() // an earlier attempt may have returned one with its error
	}
}

// Close ends the frame of t, which then takes no more cleanups. It runs any that another goroutine
// has registered since the last ones ran. If an executor panicked during a Finally function, t fails with that panic.
func (t *Task) Close() {
	f := t.Frame()
	f.End(nil)
	if f.ownExtras() != nil || executorHasPanicked.Load() {
		t.Cleanup(f)
	}
}

// RunCallbacks does the work of Cleanup, and also calls the Finally functions that it is given. If t has
// failed by then, it releases what t will not deliver.
func (t *Task) RunCallbacks(ctx context.Context, finally []Callback) {
	e := t.exit(ctx, t.Err)
	defer func() { t.Err = e.done() }()
	defer func() {
		if e.err != nil {
			t.drop(&e, Spoiled)
		}
	}()
	e.cleanup()
	t.callEach(&e, finally)
}

func (t *Task) callEach(e *exit, fns []Callback) {
	unwind.AlwaysEach(len(fns), func(i int) {
		e.guard(func() error { fns[i](t, e.err); return nil })
	})
}

// Drop is for modifiers. If the latest attempt has made a value, Drop discards it. It returns why,
// which may be nil, joined with any failure in doing so.
func (t *Task) Drop(ctx context.Context, why error) error {
	e := t.exit(ctx, why)
	if t.Value == Made {
		t.drop(&e, Dropped)
	}
	return e.done()
}

// drop lets go of all that an attempt has left. If that includes a value, drop sets t.Value to the given state.
func (t *Task) drop(e *exit, to ValueState) {
	hasValue := t.Value == Made
	if hasValue {
		t.Value = to
		defer t.Promise.ClearValue()
	}
	t.letGo(e, hasValue)
}

// letGo gives the value, if there is one, to the OnDiscard functions, and runs the Undos. Only then
// does it release the contexts that were kept for the value, since those functions may need them.
func (t *Task) letGo(e *exit, hasValue bool) {
	// Only a task in a Generate can have an error from SparingKeeps. Every frame there has earlyHolds, so testing
	// that first saves other failures the search.
	isSpared := !hasValue && t.Frame().env.earlyHolds && sparesKeeps.Holds(e.err)
	if !isSpared {
		defer t.releaseKeeps(e.ctx)
	}
	defer e.undo()
	if hasValue {
		t.callEach(e, t.options().OnDiscard)
	}
}

// releaseKeeps releases the Keeps made in t. Some may still be on the regions of t's modifiers, which
// lie between ctx and the frame of t.
func (t *Task) releaseKeeps(ctx context.Context) {
	if t.Piecemeal {
		return
	}
	innermost, own := frameOf(ctx), t.Frame()
	if own.contains(innermost) {
		for f := innermost; f != own; f = f.outer {
			f.ReleaseKeeps(0)
		}
	}
	own.ReleaseKeeps(0)
}

// End publishes the result of t.
func (t *Task) End() {
	t.Outermost = nil
	t.fate.Store(undecided)
	if t.Err != nil {
		t.Deliver() // there is no value to discard
	}
}

// Deliver says that the result of t, which has ended, has reached somebody. It reports false if the
// value had been discarded first.
func (t *Task) Deliver() bool {
	if t.Options == nil && t.Frame().ownExtras() == nil {
		return true // the task has no Undo, OnDiscard or Future, so nothing depends on the delivery
	}
	if !t.fate.CompareAndSwap(undecided, delivered) {
		return t.fate.Load() == delivered
	}
	t.Frame().DropUndos()
	t.Options.forget()
	return true
}

// Discard gives the value of t, which has ended, to the OnDiscard and Undo functions, and returns
// their failures. It does nothing if t has failed, or its value has been delivered or discarded already.
func (t *Task) Discard() error {
	e := t.exit(t.Frame(), nil)
	if t.Err == nil && t.fate.CompareAndSwap(undecided, discarded) {
		defer t.Options.forget()
		t.letGo(&e, true)
	}
	return e.done()
}

// forget lets go of the user's functions, once the fate of the value is known. o may be nil.
func (o *Options) forget() {
	if o == nil {
		return
	}
	o.Finally, o.OnDiscard = nil, nil
	if o.OnRead != nil {
		o.OnRead()
	}
}

// NeedsDiscard reports whether t has a value that is not delivered yet, and something for Discard to call.
func (t *Task) NeedsDiscard() bool {
	hasUndos, _ := t.Frame().HasUndos()
	return t.fate.Load() == undecided && (hasUndos || t.options().HasOnDiscard)
}

// WasDiscarded reports whether t, which has ended, has made a value that was discarded.
func (t *Task) WasDiscarded() bool { return t.Value >= Dropped || t.fate.Load() == discarded }

// Adopt is for Abandon, which runs the body of t as another task, fork. It copies what has become
// of the fork's value to t, and moves the fork's Undos to t.
func (t *Task) Adopt(fork *Task) {
	t.Value, t.Frame().withdrawn = fork.Value, fork.Frame().withdrawn
	fork.Frame().withExtras(func(from *extras) {
		to := t.Frame().needExtras()
		to.mu.Lock()
		defer to.mu.Unlock()
		to.undos, from.undos = append(to.undos, from.undos...), nil
	})
}

// Dispose deals with the result of a task that ran under ctx, when nobody is left to receive it.
// A value is discarded, and a failure is logged. With crash, a panic ends the process instead.
func (t *Task) Dispose(ctx context.Context, crash bool) {
	err := cancelerr.WithoutEchoes(cmp.Or(t.Err, t.Discard()), ctx)
	if crash && unwind.IsPanic(err) {
		report.Crash(err)
	}
	if err != nil {
		report.Failure(ctx, t.Name, err)
	}
}
