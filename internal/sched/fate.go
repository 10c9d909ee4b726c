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

// releaseKeeps releases those of t, and those that still hold the regions of its modifiers, up from ctx.
func (t *Task) releaseKeeps(ctx context.Context) {
	for f := frameOf(ctx); f != nil && f.Role > proxyRole; f = f.outer {
		f.ReleaseKeeps(0)
	}
	t.Frame().ReleaseKeeps(0)
}

// Adopt takes over what became of the body of t, which ran as the task fork.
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
