package promise

import (
	"context"
	"slices"
	"time"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/always"
	"github.com/cotask/cotask/internal/report"
	"github.com/cotask/cotask/internal/sched"
)

// A hookList is the hooks of a context, oldest first, and its sched.Hooks. It is immutable.
type hookList []Hooks

func hooksAt(s sched.Site) hookList {
	if o := s.Observers(); o != nil && o.Hooks != nil {
		return o.Hooks.(hookList)
	}
	return nil
}

// await and start call the two hooks that decide something, and so may unwind the task.

func (hooks hookList) await(s sched.Site, op Op) (sched.Site, error) {
	info := infoAt(s)
	for i := range hooks {
		if await := hooks[i].Await; await != nil {
			ctx, err := await(s.Context(), info, op)
			if err != nil {
				return s, err
			}
			s = s.Under(mustDerive(ctx, "Await"))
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

// logPanic must be deferred around each call of any other hook.
func logPanic(s sched.Site) {
	if recovered := recover(); recovered != nil {
		report.ObserverPanic(s.Context(), s.Frame().Recovered(recovered).Err())
	}
}

// each makes one call for each hook.
func (hooks hookList) each(s sched.Site, call func(*Hooks)) {
	for i := range hooks {
		hooks[i].guard(s, call)
	}
}

func (h *Hooks) guard(s sched.Site, call func(*Hooks)) {
	defer logPanic(s)
	call(h)
}

// finish calls the hooks newest first, and then ends the span. A test's hook may call
// t.FailNow here, and the rest are still called.
func (hooks hookList) finish(f *sched.Frame, ended sched.Outcome) {
	s, seen := sched.Locate(f), f.Observation()
	if seen.Span.Exists() {
		defer func() {
			defer logPanic(s)
			seen.Span.End(f, sched.OwnContext(f), f.Name(), f.Depth(), ended)
		}()
	}
	if hooks == nil {
		return
	}
	info := infoOf(f, f.Executor())
	always.Each(len(hooks), func(step int) {
		defer logPanic(s)
		switch i := len(hooks) - 1 - step; {
		case i < len(seen.Started) && hooks[i].Finish != nil:
			hooks[i].Finish(seen.Started[i], info, ended.Err())
		case i >= len(seen.Started) && hooks[i].Skip != nil: // an earlier Start has panicked
			hooks[i].Skip(f, info, ended.Err())
		}
	})
}

func (hooks hookList) skip(s sched.Site, t sched.Runnable, err error) {
	hooks.each(s, func(h *Hooks) {
		if h.Skip != nil {
			on := t.Core().Frame().Executor()
			if on == nil {
				on = sched.CurrentExecutor()
			}
			h.Skip(s.Context(), preview(t, s, on), err)
		}
	})
}

func (hooks hookList) Suspend(s sched.Site, op Op, blocker sched.Blocker) {
	hooks.each(s, func(h *Hooks) {
		if h.Suspend != nil {
			info := infoAt(s)
			info.Blocker = blocker
			h.Suspend(s.Context(), info, op)
		}
	})
}

func (hooks hookList) Resume(s sched.Site) {
	hooks.each(s, func(h *Hooks) {
		if h.Resume != nil {
			h.Resume(s.Context(), infoAt(s))
		}
	})
}

func (hooks hookList) Retry(s sched.Site, attempt int, err error) {
	hooks.each(s, func(h *Hooks) {
		if h.Retry != nil {
			h.Retry(s.Context(), infoAt(s), attempt, err)
		}
	})
}

func (hooks hookList) Fallback(s sched.Site, err error) {
	hooks.each(s, func(h *Hooks) {
		if h.Fallback != nil {
			h.Fallback(s.Context(), infoAt(s), err)
		}
	})
}

func (hooks hookList) Queue(s sched.Site, unstarted sched.Runnable, on executor.Executor) {
	hooks.each(s, func(h *Hooks) {
		switch {
		case h.Queue == nil:
		case unstarted != nil:
			h.Queue(s.Context(), preview(unstarted, s, on))
		default:
			h.Queue(s.Context(), infoOf(s.Frame().Task(), on))
		}
	})
}

func (hooks hookList) Branch(s sched.Site, on executor.Executor) (ended func()) {
	return hooks.open(s, infoOf(s.Frame().Task(), on), func(h *Hooks) opener { return h.Branch })
}

func (hooks hookList) Keep(s sched.Site) (released func()) {
	return hooks.open(s, infoAt(s), func(h *Hooks) opener { return h.Keep })
}

// An opener is a hook that returns the function to call at the end.
type opener = func(context.Context, Info) func()

func (hooks hookList) open(s sched.Site, info Info, choose func(*Hooks) opener) (closeAll func()) {
	var closers []func()
	hooks.each(s, func(h *Hooks) {
		if open := choose(h); open != nil {
			if closer := open(s.Context(), info); closer != nil {
				closers = append(closers, closer)
			}
		}
	})
	if closers == nil {
		return nil
	}
	return func() {
		for _, closer := range slices.Backward(closers) {
			func() {
				defer logPanic(s)
				closer()
			}()
		}
	}
}

func (hooks hookList) Timer(s sched.Site, d time.Duration) (stopped func()) {
	defer logPanic(s)
	for _, h := range slices.Backward(hooks) {
		if h.Schedule != nil && h.Timer != nil {
			return h.Timer(s.Context(), infoAt(s), d)
		} else if h.Schedule != nil {
			break
		}
	}
	return nil
}

func (hooks hookList) Schedule(s sched.Site, op Op, starting sched.Runnable) sched.Gate {
	defer logPanic(s)
	info := infoAt(s)
	if starting != nil && !starting.Core().Frame().Is(sched.Anonymous) {
		info = preview(starting, s, info.Executor)
	}
	for i := len(hooks) - 1; i >= 0; i-- { //nolint:modernize // a frame in package slices would pass for the user's call
		if schedule := hooks[i].Schedule; schedule != nil {
			return schedule(s.Context(), info, op)
		}
	}
	return nil
}
