package promise

import (
	"context"

	"github.com/cotask/cotask/internal/sched"
)

// running is a TaskPromise with the methods that the engine calls. sched.Promise documents them.
// They trust their caller, so they are kept out of sight.
type running[T any] TaskPromise[T]

// Run is the whole life of a task.
//
// Its stack frame and that of Attempt stay under every body that is parked. They are kept small, so
// that such a body fits in the stack that a goroutine starts with.
func (r *running[T]) Run(at sched.Site, parent sched.Parent) {
	t, returned := sched.SealedContent(&r.core), false
	defer func() {
		if !returned {
			t.RecordUnwind(recover())
		}
		FinalAwaiter{t, parent}.end()
	}()
	if ctx, step := begin(t, at); ctx != nil {
		t.Err = step.Attempt(ctx, t) // with no modifiers and no debug page, this is one of the methods below
	}
	returned = true
}

// begin links t to its parent, starts its span and calls the Start hooks. It returns the context for
// the body, and the step to run. If the body must not run, it returns nils.
func begin(t *sched.Task, at sched.Site) (context.Context, sched.Step) {
	if !t.Begin(at) {
		hooksAt(at).skip(at, t)
		return nil, nil
	}
	var ctx context.Context = t.Frame()
	if seen := t.Observe(at); seen != nil {
		ctx = hooksAt(at).start(t.Frame(), seen)
	}
	if watched := at.Watched(); watched != nil {
		return ctx, watched
	}
	return ctx, t.Outermost
}

func (r *running[T]) Value() *T   { return &r.value }
func (r *running[T]) ClearValue() { r.value = *new(T) }

// A task's body is its innermost sched.Step. The attempt ends inside the modifiers, so each of those
// sees the errors of the cleanups, and a retry begins only after them.
type (
	valueBody[T any] func(context.Context) (T, error)
	voidBody         func(context.Context) error
)

func (body valueBody[T]) Attempt(ctx context.Context, t *sched.Task) (err error) {
	t.BeginAttempt(ctx)
	defer t.EndAttempt(ctx, &err)
	t.Promise.(*running[T]).value, t.Err = body(ctx)
	return
}

func (body voidBody) Attempt(ctx context.Context, t *sched.Task) (err error) {
	t.BeginAttempt(ctx)
	defer t.EndAttempt(ctx, &err)
	t.Err = body(ctx)
	return
}
