package promise

import (
	"context"

	"github.com/cotask/cotask/internal/always"
	"github.com/cotask/cotask/internal/report"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/trycontainer"
)

// A FinalAwaiter ends a task, every task, whether or not it began. In this order, it
//
//  1. runs the clean-ups, last first, and joins their failures to the result;
//  2. calls the Finally functions, and then the Finish hooks, and ends the span;
//  3. publishes the result, or stops the process if a detached task panicked;
//  4. resumes the parent. For a task that was called, that is a return. For one with a
//     goroutine of its own it tells the owner, passes on the turn, and wakes the waiters.
//
// The first two run users' code, which may panic or call runtime.Goexit. A panic is
// caught, but Goexit can only be outlived, so the later steps are deferred.
//
// It is low-level, and has no exported methods: a TaskPromise runs it.
type FinalAwaiter[T any] struct {
	promise *engine[T]
	parent  *sched.Job // nil for a task that was called
}

// end is for a body that has returned. Most have nothing to do in the first two steps.
func (fa FinalAwaiter[T]) end(outcome sched.Outcome) {
	p := fa.promise
	f := p.core.Frame()
	if p.callbacks != nil || f.Observation() != nil || f.Eventful() || f.Discarded() || outcome.Unwound() {
		fa.finish(outcome)
		return
	}
	fa.store(outcome)
	if !f.SettleUneventful() {
		fa.finish(outcome)
	} else if fa.parent != nil {
		fa.parent.Resume()
	}
}

// skip is for a body that will never begin.
func (fa FinalAwaiter[T]) skip(s sched.Site, why error) {
	f, outcome := fa.promise.core.Frame(), sched.Failed(sched.NotStarted(why))
	f.Withdraw(&s)
	defer fa.finish(outcome)
	if !f.Is(sched.Anonymous) {
		hooksAt(s).skip(s, fa.promise, outcome.Err())
	}
}

// finish takes all four steps.
func (fa FinalAwaiter[T]) finish(outcome sched.Outcome) {
	f := fa.promise.core.Frame()
	exit := &sched.Exit{Frame: f, Context: f, Outcome: outcome}
	defer fa.resume()
	defer fa.publish(exit)
	if f.Observation() != nil {
		defer func() { hooksAt(sched.Locate(f)).finish(f, exit.Outcome) }()
	}
	if c := fa.promise.callbacks; c != nil && c.finally != nil {
		defer fa.step(exit, func() { fa.callFinally(exit, c) })
	}
	fa.step(exit, func() { exit.CleanUp(true) })
}

// endAttempt is step 1 alone, for a body that has modifiers around it.
func (fa FinalAwaiter[T]) endAttempt(ctx context.Context, outcome *sched.Outcome) {
	exit := &sched.Exit{Frame: fa.promise.core.Frame(), Context: ctx, Outcome: *outcome}
	defer func() {
		exit.Done()
		*outcome = exit.Outcome
	}()
	fa.step(exit, func() { exit.CleanUp(false) })
}

// step runs users' code. If the task has failed by the end of that, it releases what will
// not be delivered: any value that the failure has displaced, and the Keeps.
func (fa FinalAwaiter[T]) step(exit *sched.Exit, run func()) {
	var zero T
	p, hadValue := fa.promise, exit.Outcome.Err() == nil
	if exit.Outcome.Unwound() {
		hadValue = exit.Frame.TakeStranded()
	}
	if exit.Outcome.Unwound() && !hadValue {
		p.value = zero // of an earlier attempt
	}
	defer func() {
		switch value := p.value; {
		case exit.Outcome.Err() == nil:
		case hadValue:
			p.value = zero
			exit.Frame.Dispose(false)
			p.discard(exit, value)
		default:
			exit.LetGo()
		}
	}()
	run()
}

func (fa FinalAwaiter[T]) callFinally(exit *sched.Exit, c *callbacks[T]) {
	always.Each(len(c.finally), func(i int) {
		exit.Guard(func() error {
			result := trycontainer.WithValue(exit.Outcome, fa.promise.value)
			if result.Unwound() {
				result = trycontainer.WithValue(exit.Outcome, *new(T))
			}
			c.finally[i](result)
			return nil
		})
	})
}

func (fa FinalAwaiter[T]) store(outcome sched.Outcome) {
	p := fa.promise
	p.core.DropModifiers()
	p.stage = nil
	if outcome.Err() != nil {
		p.stage = &failed{outcome}
	}
}

func (fa FinalAwaiter[T]) publish(exit *sched.Exit) {
	exit.Done()
	f, succeeded := exit.Frame, exit.Outcome.Err() == nil
	if f.Is(sched.Fatal) && exit.Outcome.Panicked() {
		report.Crash(exit.Outcome.Err())
	}
	if succeeded {
		f.Undiscard()
	}
	if c := fa.promise.callbacks; c != nil {
		c.finally = nil
		if !succeeded {
			c.onDiscard = nil
		}
	}
	fa.store(exit.Outcome)
	f.Settle()
}

func (fa FinalAwaiter[T]) resume() {
	if fa.parent != nil {
		fa.parent.Resume()
	}
}
