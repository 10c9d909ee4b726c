package promise

import (
	"context"
	"reflect"

	"github.com/cotask/cotask/internal/always"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/internal/sealed"
	"github.com/cotask/cotask/trycontainer"
)

// running is a TaskPromise with the methods that the engine calls. sched.Typed documents them.
// They trust their caller, so they are kept out of sight.
type running[T any] TaskPromise[T]

func (r *running[T]) task() *sched.Task { return sealed.Content(&r.core) }

// Run is the whole life of a task.
//
// Its stack frame and that of Attempt stay under every body that is parked. They are kept small, so
// that such a body fits in the stack that a goroutine starts with.
func (r *running[T]) Run(at sched.Site, parent sched.Parent) {
	t, returned := r.task(), false
	defer func() {
		var final FinalAwaiter[T]
		final.init(r.task().Frame(), r)
		if !returned {
			final.unwind(recover())
		}
		final.end(parent)
	}()
	if ctx := begin(t, at); ctx != nil {
		t.Outcome = t.Outermost.Attempt(ctx, t) // with no modifiers, this is the method below
	}
	returned = true
}

// begin links t to its parent, starts its span and calls the Start hooks. It returns the context for
// the body. If the body must not run, it returns nil.
func begin(t *sched.Task, at sched.Site) context.Context {
	if !t.Begin(at) {
		hooksAt(at).skip(at, t)
		return nil
	}
	if seen := t.Observe(at); seen != nil {
		return hooksAt(at).start(t.Frame(), seen)
	}
	return t.Frame()
}

// Attempt calls the body, and ends it inside the modifiers. So each modifier sees the errors of the
// clean-ups, and a retry begins only after them.
func (*running[T]) Attempt(ctx context.Context, t *sched.Task) (outcome sched.Outcome) {
	r := t.Promise.(*running[T]) // under Abandon that is a fork, which shares the modifiers
	t.BeginAttempt(ctx)
	returned := false
	defer func() {
		var final FinalAwaiter[T]
		final.init(ctx, r)
		if !returned {
			final.unwind(recover())
		}
		outcome = final.endAttempt()
	}()
	var err error
	if r.body != nil {
		r.value, err = r.body(ctx)
	} else {
		err = r.voidBody(ctx)
	}
	t.Outcome, returned = sched.Returned(err), true
	return t.Outcome
}

func (r *running[T]) Drop(ctx context.Context, why sched.Outcome) sched.Outcome {
	exit := sched.Exit{Frame: r.task().Frame(), Context: ctx, Outcome: &why}
	defer exit.Done()
	r.task().SetFate(sched.Discarded)
	r.discard(&exit, r.takeValue())
	return why
}

func (r *running[T]) takeValue() (value T) {
	value, r.value = r.value, value
	return value
}

func (r *running[T]) Deliver() bool {
	t := r.task()
	if t.Options == nil && r.callbacks == nil && t.Frame().IsPlain() {
		return true // nobody could tell, so there is no need to record it
	}
	if !t.Decide(sched.Delivered) {
		return t.Fate() == sched.Delivered
	}
	t.Frame().DropUndos()
	if r.callbacks != nil {
		r.callbacks.onDiscard = nil
	}
	if t.Options != nil && t.Options.OnRead != nil {
		t.Options.OnRead()
	}
	return true
}

func (r *running[T]) Discard() sched.Outcome {
	t := r.task()
	if t.Outcome.Err() != nil || !t.Decide(sched.Discarded) {
		return sched.Returned(nil)
	}
	ended := sched.Returned(nil)
	exit := sched.Exit{Frame: t.Frame(), Context: t.Frame(), Outcome: &ended}
	defer exit.Done()
	if c := r.callbacks; c != nil {
		defer func() { c.onDiscard = nil }()
	}
	r.discard(&exit, r.value)
	return ended
}

// discard hands value to the OnDiscard functions, and then lets go of all that the value needed.
func (r *running[T]) discard(exit *sched.Exit, value T) {
	defer r.task().LetGo(exit)
	if c := r.callbacks; c != nil {
		always.Each(len(c.onDiscard), func(i int) {
			exit.Guard(func() error { c.onDiscard[i](value); return nil })
		})
	}
}

func (r *running[T]) Discardable() bool {
	hasUndos, _ := r.task().Frame().HasUndos()
	return hasUndos || r.callbacks != nil && r.callbacks.discards
}

func (r *running[T]) Code() uintptr {
	switch options := r.task().Options; {
	case options != nil && options.Code != 0:
		return options.Code
	case r.body != nil:
		return reflect.ValueOf(r.body).Pointer()
	}
	return reflect.ValueOf(r.voidBody).Pointer()
}

func (r *running[T]) Ended() trycontainer.Try[T] {
	return trycontainer.WithValue(r.task().Outcome, r.value)
}
func (r *running[T]) SetValue(v T) { r.value = v }

func (r *running[T]) Finally(fn func(trycontainer.Try[T])) {
	c := r.needCallbacks()
	c.finally = append(c.finally, fn)
}

func (r *running[T]) OnDiscard(fn func(T)) {
	c := r.needCallbacks()
	c.onDiscard, c.discards = append(c.onDiscard, fn), true
}

func (r *running[T]) needCallbacks() *callbacks[T] {
	if r.callbacks == nil {
		r.callbacks = new(callbacks[T])
	}
	return r.callbacks
}

func (r *running[T]) Fork() *sched.Task {
	fork := &TaskPromise[T]{voidBody: r.voidBody}
	fork.Init(r.task().Name, r.body)
	if c := r.callbacks; c != nil {
		fork.callbacks = &callbacks[T]{onDiscard: c.onDiscard, discards: c.discards}
	}
	return fork.task()
}
