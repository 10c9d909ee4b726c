package promise

import (
	"context"

	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/internal/sealed"
)

// running is a TaskPromise with the methods that the engine calls. sched.Promise documents them.
// They trust their caller, so they are kept out of sight.
type running[T any] TaskPromise[T]

// Run is the whole life of a task.
//
// Its stack frame and that of Attempt stay under every body that is parked. They are kept small, so
// that such a body fits in the stack that a goroutine starts with.
func (r *running[T]) Run(at sched.Site, parent sched.Parent) {
	t, returned := sealed.Content(&r.core), false
	defer func() {
		if !returned {
			t.RecordUnwind(recover())
		}
		FinalAwaiter{t, parent}.end()
	}()
	ctx := begin(t, at)
	if g := at.Watched(); g != nil && ctx != nil {
		t.Err = g.Attempt(ctx, t)
	} else if ctx != nil {
		t.Err = t.Outermost.Attempt(ctx, t) // with no modifiers, this is one of the methods below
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

func (r *running[T]) Value() *T   { return &r.value }
func (r *running[T]) ClearValue() { r.value = *new(T) }

// A task's body is its innermost sched.Step. The attempt ends inside the modifiers, so each of those
// sees the errors of the clean-ups, and a retry begins only after them.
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
