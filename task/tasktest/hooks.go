package tasktest

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/cotask/cotask/internal/explore"
	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/internal/observe/watched"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/internal/sched/gls"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task"
)

// ErrInjected is the cause with which [CancelEverywhere] cancels the context. It is what
// [context.Cause] returns after that cancellation.
var ErrInjected = errors.New("tasktest: cancelled on purpose")

// runAsTask is one run of the test.
func runAsTask(t *testing.T, r *explore.Run, fn func(*testing.T, context.Context)) {
	// Not t.Context, whose end would stop the very leaks that are looked for.
	ctx, cancel := context.WithCancelCause(context.Background())
	r.Cancel = func(injected bool) {
		if injected {
			cancel(ErrInjected)
		}
		cancel(errRunOver)
	}
	test := task.NewVoid("test", func(ctx context.Context) error { fn(t, ctx); return nil })
	sched.TaskOf(test.Promise()).Code = callsite.Func(fn)
	h := hooks{run: r, t: t, main: gls.ID()}
	r.Begin()
	result := test.AwaitTry(promise.WithHooks(ctx, promise.Hooks{
		Await: h.safePoint, Schedule: h.schedule, Start: h.started, Finish: h.finished, Suspend: h.suspended,
		Resume: func(context.Context, promise.Info) { r.Resumed() },
		Keep:   func(_ context.Context, t promise.Info) func() { return r.Kept(here(t, "")) },
		Branch: func(ctx context.Context, _ promise.Info) func() { h.enter(ctx); return h.leave },
		Timer:  func(_ context.Context, _ promise.Info, d time.Duration) func() { return r.Timer(d) },
	}))
	if result.Unwound() {
		t.Error(result.Err())
	}
}

var errRunOver = errors.New("tasktest: this run is over")

// hooks tell the scheduler of a run what its tasks do.
type hooks struct {
	run  *explore.Run
	t    *testing.T
	main uintptr // the goroutine of t
}

func here(t promise.Info, op promise.Op) explore.Place {
	return explore.Place{Task: t.Name, Op: string(op), Site: callsite.Here()}
}

func (h hooks) safePoint(ctx context.Context, t promise.Info, op promise.Op) (context.Context, error) {
	var deadline time.Time
	if h.run.Faults == explore.Timeouts && ctx.Err() == nil {
		deadline, _ = ctx.Deadline()
	}
	switch fails, mustExit := h.run.SafePoint(here(t, op), deadline); {
	case mustExit && gls.ID() == h.main: // a loop that ignores errors
		h.t.FailNow() // package testing allows no other Goexit of the test's goroutine
	case mustExit:
		runtime.Goexit()
	case fails:
		return ctx, h.run.FailWith
	}
	return ctx, nil
}

// schedule stops a task that begins, or wakes, while it is another's step.
func (h hooks) schedule(_ context.Context, t promise.Info, op promise.Op) (proceed func()) {
	switch op {
	case promise.OpStart, promise.OpSpare, promise.OpCallback:
		return h.run.Fork(here(t, op))
	case promise.OpBegin: // on a goroutine that has run something else, and may be far from the user's call
		return h.run.Fork(explore.Place{Task: t.Name, Op: string(promise.OpStart), Site: callsite.Of(t.Body)})
	}
	return h.run.Sleep(here(t, op))
}

func (h hooks) started(ctx context.Context, t promise.Info) context.Context {
	h.enter(ctx)
	h.run.Started(explore.Task{ID: t.ID, Name: t.Name})
	return ctx
}

func (h hooks) finished(_ context.Context, t promise.Info, _ error) {
	h.run.Finished(t.ID)
	h.leave()
}

// enter is for a goroutine that begins a task, or part of one. It lets a zero errgroup.Group there find the
// hooks, which are in ctx.
func (h hooks) enter(ctx context.Context) {
	h.run.Enter()
	(&watched.Ambient{Context: ctx}).Enter()
}

func (h hooks) leave() {
	watched.CurrentAmbient().Leave()
	h.run.Leave()
}

func (h hooks) suspended(_ context.Context, t promise.Info, op promise.Op) {
	var holder func() uint64
	if t.Blocker != nil {
		holder = t.Blocker.Holder
	}
	h.run.Suspended(here(t, op), holder)
}
