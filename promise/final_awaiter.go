package promise

import (
	"context"

	"github.com/cotask/cotask/internal/always"
	"github.com/cotask/cotask/internal/errlist"
	"github.com/cotask/cotask/internal/errtree"
	"github.com/cotask/cotask/internal/report"
	"github.com/cotask/cotask/trycontainer"
)

// A FinalAwaiter ends a task. In this order, it
//
//  1. runs the clean-ups, last first, and joins their failures to the result;
//  2. calls the Finally functions, and then the Finish hooks;
//  3. publishes the result, or stops the process if a detached task panicked;
//  4. resumes the parent. For an awaited task that is a return. For one with a
//     goroutine of its own it tells the owner, passes on the turn, and wakes
//     the waiters.
//
// Each step runs users' code, which may panic or call runtime.Goexit. A panic
// is caught, but Goexit can only be outlived, so the later steps are deferred.
//
// It is low-level, and has no exported methods: a Promise runs it.
type FinalAwaiter[T any] struct {
	frame     *Frame
	ctx       context.Context
	result    trycontainer.Try[T]
	onDiscard []func(T)
	dropped   *T              // a value that a later failure has displaced
	overdue   *report.Overdue // not nil once there is a panic to watch over
}

// finish ends p, whose body ended with result or never began.
func (p *Promise[T]) finish(ctx context.Context, result trycontainer.Try[T]) {
	final := FinalAwaiter[T]{frame: &p.frame, ctx: ctx, result: result}
	defer final.publish(p)
	if p.frame.seen() != nil {
		defer final.finishHooks(0)
	}
	if m, ok := p.frame.stage.(*modified[T]); ok {
		if final.onDiscard = m.onDiscard; m.finally != nil {
			defer final.callFinally(m.finally)
		}
	}
	if p.frame.closeUnlessRare() {
		return
	}
	final.cleanUp(true)
}

// finishSkipped ends p, which will never begin.
func (p *Promise[T]) finishSkipped(s *Site, result trycontainer.Try[T]) {
	final := FinalAwaiter[T]{frame: &p.frame, ctx: s.ctx, result: result}
	defer func() { p.finish(s.ctx, final.result) }()
	defer final.stopWatch()
	if s.hooks == nil || p.frame.Task() != &p.frame {
		return
	}
	on := p.frame.executor()
	if on == nil {
		on = CurrentExecutor()
	}
	always.Each(len(s.hooks.list), func(i int) {
		if skip := s.hooks.list[i].Skip; skip != nil {
			final.guard(func() error { skip(s.ctx, p.frame.preview(*s, on), result.Err()); return nil })
		}
	})
}

// runAndCleanUp is step 1 alone, for a body that has modifiers around it.
func (fa *FinalAwaiter[T]) runAndCleanUp(b stage) {
	returned := false
	defer func() {
		if !returned {
			fa.result = trycontainer.Recovered[T](recover(), fa.frame.taskNames)
		}
		if fa.frame.rare() != nil {
			fa.cleanUp(false)
		}
	}()
	fa.result = trycontainer.Of(call[T](fa.ctx, b))
	returned = true
}

func (fa *FinalAwaiter[T]) cleanUp(last bool) {
	defer fa.letGo()
	always.While(func() bool {
		cleanup := fa.frame.popCleanup(last)
		if cleanup != nil {
			fa.guard(cleanup)
		}
		return cleanup != nil
	})
}

func (fa *FinalAwaiter[T]) callFinally(finally []func(trycontainer.Try[T])) {
	defer fa.letGo()
	always.Each(len(finally), func(i int) {
		fa.guard(func() error { finally[i](fa.result); return nil })
	})
}

// finishHooks is always.Each written out, since every traced task comes this way.
func (fa *FinalAwaiter[T]) finishHooks(step int) {
	seen := fa.frame.seen()
	steps := seen.finishers()
	defer func() {
		if step < steps {
			fa.finishHooks(step + 1)
		} else {
			fa.letGo()
		}
	}()
	for ; step < steps; step++ {
		fa.guard(func() error { seen.finish(fa.frame, step, outcomeOf(fa.result)); return nil })
	}
}

func (fa *FinalAwaiter[T]) publish(p *Promise[T]) {
	fa.stopWatch()
	err := fa.result.Err()
	if fa.result.Unwound() && err != trycontainer.ErrGoexit && fa.frame.state.Load()&fatal != 0 {
		report.Crash(err)
	}
	p.setResult(fa.result)
	if err == nil {
		if fa.frame.state.Load()&discarded != 0 {
			fa.frame.state.And(^discarded) // that was an earlier attempt's value
		}
		if len(fa.onDiscard) > 0 {
			p.frame.stage = &undelivered[T]{fa.onDiscard}
		}
	}
	fa.frame.publish()
	fa.frame.leaveKeeps()
}

// resume is the last step for a task with a goroutine of its own. The owner
// hears first, so that no queued sibling begins after a failure. Nobody wakes
// until the turn is passed on, so that whoever returns finds the executor free.
func (b *Binding) resume(holdsTurn bool) {
	defer b.job.Released()
	if f := b.job.Frame(); f != nil {
		defer f.wakeWaiters()
	}
	if holdsTurn {
		defer b.turn.Retire()
		defer held.Clear()
	}
	b.job.Settled()
}

// guard runs a user's function, and makes its failure part of the result.
func (fa *FinalAwaiter[T]) guard(fn func() error) {
	if fa.overdue == nil && isPanic(outcomeOf(fa.result)) {
		fa.overdue = new(report.Overdue) // fn may never return
		fa.overdue.Add(fa.ctx, fa.result.Err())
	}
	returned := false
	defer func() {
		if !returned {
			fa.fail(trycontainer.Recovered[struct{}](recover(), fa.frame.taskNames))
		}
	}()
	err := fn()
	returned = true
	if err != nil {
		fa.fail(errorTry[struct{}](err))
	}
}

func (fa *FinalAwaiter[T]) stopWatch() {
	if fa.overdue != nil {
		fa.overdue.Stop()
	}
}

// fail adds a failure to the result.
func (fa *FinalAwaiter[T]) fail(later Outcome) {
	value, err := fa.result.Get()
	switch {
	case err == nil:
		fa.result, fa.dropped = failWith[T](later), &value
		if !later.Unwound() && fa.frame.insideRetry() {
			// An ancestor's next attempt would run a body like this one again.
			fa.result = errorTry[T](errtree.Permanent(later.Err()))
		}
	case !later.Unwound() && !fa.result.Unwound():
		name := fa.frame.Task().Name()
		fa.result = trycontainer.Of(value, errlist.Of(
			errlist.Member{Err: Explain(fa.ctx, err), Task: name}, errlist.Member{Err: later.Err(), Task: name, Real: true}))
	default:
		var failures Failures
		failures.Add(fa.ctx, Real(outcomeOf(fa.result), fa.ctx))
		failures.Add(fa.ctx, later)
		fa.result = failWith[T](failures.Outcome(fa.ctx))
	}
}

// letGo releases what a failed task will not deliver.
func (fa *FinalAwaiter[T]) letGo() {
	if fa.result.Err() != nil {
		fa.discard()
	}
}

// discard hands over the dropped value, if any, while the contexts kept for it
// are still alive, and then releases those.
func (fa *FinalAwaiter[T]) discard() Outcome {
	defer fa.frame.releaseKeeps()
	if value := fa.dropped; value != nil {
		fa.frame.state.Or(discarded)
		defer func() { fa.dropped = nil }()
		always.Each(len(fa.onDiscard), func(i int) {
			fa.guard(func() error { fa.onDiscard[i](*value); return nil })
		})
	}
	return outcomeOf(fa.result)
}
