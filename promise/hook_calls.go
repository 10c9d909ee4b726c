package promise

import (
	"context"
	"slices"
	"time"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/failure/report"
	"github.com/cotask/cotask/internal/failure/unwind"
	"github.com/cotask/cotask/internal/sched"
)

// A hookList is the hooks of a context, oldest first. It never changes. It implements sched.Hooks.
type hookList []Hooks

func hooksAt(s sched.Site) hookList {
	hooks, _ := s.Hooks().(hookList)
	return hooks
}

// await and start call the two hooks that decide something. A panic in those is the task's.

func (hooks hookList) await(s sched.Site, op Op) (sched.Site, error) {
	for i := range hooks {
		if await := hooks[i].Await; await != nil {
			ctx, err := await(s.Context(), infoAt(s.Context()), op)
			if err != nil {
				return s, err
			}
			s = sched.Locate(mustDerive(ctx, "Await"))
		}
	}
	return s, nil
}

func (hooks hookList) start(f *sched.Frame, seen *sched.Observation) context.Context {
	var ctx context.Context = f
	for i := range hooks {
		seen.Started = append(seen.Started, ctx)
		if start := hooks[i].Start; start != nil {
			ctx = mustDerive(start(ctx, infoOf(f, f.Executor())), "Start")
			seen.Started[i] = ctx
		}
	}
	return ctx
}

func mustDerive(ctx context.Context, hook string) context.Context {
	if ctx == nil {
		panic("promise: the " + hook + " hook returned a nil context")
	}
	return ctx
}

// guard makes a call of any other hook, or of the tracer, and logs its panic.
func guard(ctx context.Context, call func()) {
	defer func() {
		if recovered := recover(); recovered != nil {
			report.ObserverPanic(ctx, sched.Locate(ctx).Task().Recovered(recovered))
		}
	}()
	call()
}

func (hooks hookList) each(ctx context.Context, call func(*Hooks)) {
	for i := range hooks {
		guard(ctx, func() { call(&hooks[i]) })
	}
}

// finishObserving calls the hooks of a task that is ending, newest first, and then ends its span.
// A test's hook may call t.FailNow here, and the rest are still called.
func finishObserving(t *sched.Task, seen *sched.Observation) {
	f, err := t.Frame(), unwind.Unmark(t.Err)
	if seen.Span.Exists() {
		defer guard(f, func() { seen.Span.End(f, sched.OwnContext(f), f.Name(), f.Depth(), t.Err) })
	}
	hooks := hooksAt(sched.Locate(f))
	unwind.AlwaysEach(len(hooks), func(step int) {
		guard(f, func() {
			switch i := len(hooks) - 1 - step; {
			case i < len(seen.Started) && hooks[i].Finish != nil:
				hooks[i].Finish(seen.Started[i], infoOf(f, f.Executor()), err)
			case i >= len(seen.Started) && hooks[i].Skip != nil: // an earlier Start has panicked
				hooks[i].Skip(f, infoOf(f, f.Executor()), err)
			}
		})
	})
}

func (hooks hookList) skip(s sched.Site, t *sched.Task) {
	hooks.each(s.Context(), func(h *Hooks) {
		if h.Skip != nil && t.Frame().IsTask() {
			h.Skip(s.Context(), preview(s.Context(), t.Describe(s.Executor())), unwind.Unmark(t.Err))
		}
	})
}

func (hooks hookList) Suspend(ctx context.Context, op string, blocker sched.Blocker) {
	hooks.each(ctx, func(h *Hooks) {
		if h.Suspend != nil {
			info := infoAt(ctx)
			info.Blocker = blocker
			h.Suspend(ctx, info, Op(op))
		}
	})
}

func (hooks hookList) Resume(ctx context.Context) {
	hooks.each(ctx, func(h *Hooks) {
		if h.Resume != nil {
			h.Resume(ctx, infoAt(ctx))
		}
	})
}

func (hooks hookList) Retry(ctx context.Context, attempt int, err error) {
	hooks.each(ctx, func(h *Hooks) {
		if h.Retry != nil {
			h.Retry(ctx, infoAt(ctx), attempt, err)
		}
	})
}

func (hooks hookList) Fallback(ctx context.Context, err error) {
	hooks.each(ctx, func(h *Hooks) {
		if h.Fallback != nil {
			h.Fallback(ctx, infoAt(ctx), err)
		}
	})
}

func (hooks hookList) Queue(ctx context.Context, unstarted *sched.Unstarted, on executor.Executor) {
	hooks.each(ctx, func(h *Hooks) {
		switch {
		case h.Queue == nil:
		case unstarted != nil:
			h.Queue(ctx, preview(ctx, unstarted))
		default:
			h.Queue(ctx, infoOf(sched.Locate(ctx).Task(), on))
		}
	})
}

func (hooks hookList) Branch(ctx context.Context, on executor.Executor) (ended func()) {
	return hooks.open(ctx, infoOf(sched.Locate(ctx).Task(), on), func(h *Hooks) opener { return h.Branch })
}

func (hooks hookList) Keep(ctx context.Context) (released func()) {
	return hooks.open(ctx, infoAt(ctx), func(h *Hooks) opener { return h.Keep })
}

// An opener is a hook that returns the function to call at the end.
type opener = func(context.Context, Info) func()

func (hooks hookList) open(ctx context.Context, info Info, choose func(*Hooks) opener) (closeAll func()) {
	var closers []func()
	hooks.each(ctx, func(h *Hooks) {
		if open := choose(h); open != nil {
			closers = append(closers, open(ctx, info))
		}
	})
	return func() {
		for _, closer := range slices.Backward(closers) {
			if closer != nil {
				guard(ctx, closer)
			}
		}
	}
}

// scheduler returns the newest hooks that have Schedule, or nil.
func (hooks hookList) scheduler() (newest *Hooks) {
	for i := range hooks {
		if hooks[i].Schedule != nil {
			newest = &hooks[i]
		}
	}
	return newest
}

func (hooks hookList) Schedules() bool { return hooks.scheduler() != nil }

func (hooks hookList) Schedule(ctx context.Context, op string, starting *sched.Unstarted) (gate sched.Gate) {
	info := infoAt(ctx)
	if starting != nil {
		info = preview(ctx, starting)
	}
	guard(ctx, func() { gate = hooks.scheduler().Schedule(ctx, info, Op(op)) })
	return gate
}

func (hooks hookList) Timer(ctx context.Context, d time.Duration) (stopped func()) {
	if timer := hooks.scheduler().Timer; timer != nil {
		guard(ctx, func() { stopped = timer(ctx, infoAt(ctx), d) })
	}
	return stopped
}
