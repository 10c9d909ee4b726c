package sched

import (
	"context"

	"github.com/cotask/cotask/internal/report"
)

// A Fate is what has become of the value that a body returned with a nil error.
type Fate = uint32

// The fates.
const (
	Undecided Fate = iota
	Delivered
	Discarded
	Spoiled // discarded because a clean-up failed; the body must not be run again
)

// Fate returns what has become of the value of t's latest attempt.
func (t *Task) Fate() Fate { return t.fate.Load() }

// SetFate is for the task's own goroutine, before the task has ended.
func (t *Task) SetFate(fate Fate) {
	if t.fate.Load() != fate {
		t.fate.Store(fate)
	}
}

// Decide settles the fate of the value of a task that has ended, and reports whether this call did so.
func (t *Task) Decide(fate Fate) bool { return t.fate.CompareAndSwap(Undecided, fate) }

// LetGo is for a task whose value is not delivered. It runs the Undos while the contexts that were
// kept for the value are still alive, and then releases those.
func (t *Task) LetGo(exit *Exit) {
	if !t.Piecemeal {
		defer t.releaseKeeps(exit.Context)
	}
	exit.undo()
}

// releaseKeeps releases the Keeps made in t. Some may still be on the regions of t's modifiers, which
// lie between ctx and the frame of t.
func (t *Task) releaseKeeps(ctx context.Context) {
	innermost, own := frameOf(ctx), t.Frame()
	if own.contains(innermost) {
		for f := innermost; f != own; f = f.outer {
			f.ReleaseKeeps(0)
		}
	}
	own.ReleaseKeeps(0)
}

// Adopt is for Abandon, which runs the body of t as another task, fork. It copies what has become
// of the fork's value to t, and moves the fork's Undos to t.
func (t *Task) Adopt(fork *Task) {
	t.SetFate(fork.Fate())
	t.Frame().withdrawn = fork.Frame().withdrawn
	if undos := fork.Frame().takeUndos(false); undos != nil {
		x := t.Frame().needExtras()
		x.mu.Lock()
		defer x.mu.Unlock()
		x.undos = append(x.undos, undos...)
	}
}

// Dispose deals with the result of a task that ran under ctx, when nobody is left to receive it.
// A value is discarded, and a failure is logged. With crash, a panic ends the process instead.
func (t *Task) Dispose(ctx context.Context, crash bool) {
	o := t.Outcome
	if o.Err() == nil {
		o = t.Promise.Discard()
	}
	if crash && o.Panicked() {
		report.Crash(o.Err())
	}
	if err := WithoutEchoes(o, ctx).Err(); err != nil {
		report.Failure(ctx, t.Name, err)
	}
}
