package promise

import (
	"context"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/always"
	"github.com/cotask/cotask/internal/errtree"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/trycontainer"
)

// An engine is a TaskPromise with the methods of sched.Typed, where they are documented.
// They trust their caller, and so are kept out of sight.
type engine[T any] TaskPromise[T]

func (e *engine[T]) Core() *sched.Task { return &e.core }

// Run's frame is on the stack of every task that is parked, so all that is rare is elsewhere.
func (e *engine[T]) Run(s *sched.Site, job *sched.Job) {
	returned := false
	defer func() {
		if !returned {
			FinalAwaiter[T]{e, job}.finish(e.core.Frame().Recovered(recover()))
		}
	}()
	var outcome sched.Outcome
	switch ctx := e.begin(s); {
	case ctx == nil:
		returned = true
		e.Skip(s, sched.ErrTooDeep, job)
		return
	case e.core.Modified():
		outcome = e.core.Whole(e).Run(ctx)
	default:
		outcome = sched.Failed(e.call(ctx))
	}
	returned = true
	FinalAwaiter[T]{e, job}.end(outcome)
}

// begin returns the context for the body, or nil if that would be too deep.
func (e *engine[T]) begin(s *sched.Site) context.Context {
	f := e.core.Frame()
	switch {
	case !f.Link(s):
		return nil
	case f.Is(sched.Anonymous):
		return f
	}
	if tracer, hooks := s.Tracer(), hooksAt(*s); tracer != nil || hooks != nil {
		return hooks.start(f, sched.StartObserving(e, s, tracer))
	}
	return f
}

func (e *engine[T]) call(ctx context.Context) (err error) {
	if body, ok := e.stage.(valueBody[T]); ok {
		e.value, err = body(ctx)
		return err
	}
	if body, ok := e.stage.(voidBody); ok {
		return body(ctx)
	}
	return e.stage.(plainBody)()
}

// runBound is Run for an awaited task that may be bound to an executor.
func (e *engine[T]) runBound(s sched.Site) {
	on := e.core.TakeBinding()
	if on == nil {
		e.Run(&s, nil)
		return
	}
	if hooks := hooksAt(s); hooks != nil && on != executor.Default() {
		hooks.Queue(s, e, on)
	}
	if err := s.Hop(on, e.core.Frame(), func() { e.Run(&s, nil) }); err != nil {
		e.skipAt(s, err)
	}
}

// interrupted tidies up after an Await that does not return, because of Goexit or a panic
// in a hook or an executor.
func (e *engine[T]) interrupted(ctx context.Context) {
	if ctx == nil { // which is the panic
		ctx = context.Background()
	}
	if !e.core.Frame().Settled() {
		e.skipAt(sched.Locate(ctx), sched.ErrInterrupted)
	}
	var failures sched.Failures
	defer failures.Log(ctx)
	if !errtree.Is(e.Outcome().Err(), sched.ErrInterrupted) {
		failures.Add(ctx, sched.Real(e.Outcome(), ctx))
	}
	failures.Add(ctx, e.Discard())
}

func (e *engine[T]) Skip(s *sched.Site, why error, job *sched.Job) {
	FinalAwaiter[T]{e, job}.skip(*s, why)
}

func (e *engine[T]) skipAt(s sched.Site, why error) { FinalAwaiter[T]{e, nil}.skip(s, why) }

// Attempt ends the body inside the modifiers, so that each sees the errors of the
// clean-ups, and a retry begins after them.
func (e *engine[T]) Attempt(ctx context.Context) (outcome sched.Outcome) {
	if seen := e.core.Frame().Observation(); seen != nil && len(seen.Started) > 0 { // only hooks ask
		seen.SetBodyContext(new(ctx))
		defer seen.SetBodyContext(nil)
	}
	returned := false
	defer func() {
		if !returned { // all that Run will see is the Goexit
			sched.LogDisplaced(ctx, outcome)
		}
	}()
	e.attempt(ctx, &outcome)
	returned = true
	return outcome
}

func (e *engine[T]) attempt(ctx context.Context, outcome *sched.Outcome) {
	returned := false
	defer func() {
		if !returned {
			*outcome = e.core.Frame().Recovered(recover())
		}
		if !returned || e.core.Frame().Eventful() {
			FinalAwaiter[T]{promise: e}.endAttempt(ctx, outcome)
		}
	}()
	*outcome = sched.Failed(e.call(ctx))
	returned = true
}

func (e *engine[T]) Outcome() sched.Outcome {
	if f, ok := e.stage.(*failed); ok {
		return f.Outcome
	}
	return sched.Failed(nil)
}

func (e *engine[T]) Ended() trycontainer.Try[T] { return (*TaskPromise[T])(e).ended() }

func (e *engine[T]) Deliver() bool {
	f := e.core.Frame()
	if f.Is(sched.Shared) || e.callbacks != nil || f.Eventful() {
		if !f.Dispose(true) {
			return !f.Discarded()
		}
		f.TakeUndos()
		if e.callbacks != nil {
			e.callbacks.onDiscard = nil
		}
	}
	return true
}

func (e *engine[T]) Discardable() bool {
	return e.callbacks != nil && e.callbacks.discards || e.core.Frame().HasUndos()
}

func (e *engine[T]) Discard() sched.Outcome {
	f := e.core.Frame()
	if e.Outcome().Err() != nil || !f.Dispose(false) {
		return sched.Failed(nil)
	}
	exit := sched.Exit{Frame: f, Context: f, Outcome: sched.Failed(nil)}
	defer exit.Done()
	if c := e.callbacks; c != nil {
		defer func() { c.onDiscard = nil }()
	}
	e.discard(&exit, e.value)
	return exit.Outcome
}

func (e *engine[T]) Drop(ctx context.Context, why sched.Outcome) sched.Outcome {
	exit, value := sched.Exit{Frame: e.core.Frame(), Context: ctx, Outcome: why}, e.value
	defer exit.Done()
	e.value = *new(T)
	exit.Frame.Drop()
	e.discard(&exit, value)
	return exit.Outcome
}

// discard hands value to the OnDiscard functions, and then lets go of all that it needed.
func (e *engine[T]) discard(exit *sched.Exit, value T) {
	defer exit.LetGo()
	if c := e.callbacks; c != nil {
		always.Each(len(c.onDiscard), func(i int) {
			exit.Guard(func() error { c.onDiscard[i](value); return nil })
		})
	}
}

func (e *engine[T]) Code() uintptr {
	if e.callbacks != nil && e.callbacks.code != 0 {
		return e.callbacks.code
	}
	return e.stage.code()
}

func (e *engine[T]) SetCode(code uintptr) { e.needCallbacks().code = code }
func (e *engine[T]) SetValue(v T)         { e.value = v }

func (e *engine[T]) Finally(fn func(trycontainer.Try[T])) {
	c := e.needCallbacks()
	c.finally = append(c.finally, fn)
}

func (e *engine[T]) OnDiscard(fn func(T)) {
	c := e.needCallbacks()
	c.onDiscard, c.discards = append(c.onDiscard, fn), true
}

func (e *engine[T]) needCallbacks() *callbacks[T] {
	if e.callbacks == nil {
		e.callbacks = new(callbacks[T])
	}
	return e.callbacks
}

func (e *engine[T]) Fork(inner sched.Inner) sched.Typed[T] {
	fork := &engine[T]{stage: e.stage}
	fork.core.SetName(e.core.Name())
	inner.MoveTo(&fork.core)
	if c := e.callbacks; c != nil {
		fork.callbacks = &callbacks[T]{onDiscard: c.onDiscard, discards: c.discards}
	}
	return fork
}
