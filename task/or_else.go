package task

import (
	"context"

	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/sched"
)

// OrElse gives the task a fallback. If the body fails, with the modifiers to the left of OrElse
// applied, fn is called with the error. The value and error that fn returns become the task's
// result.
//
// fn is not called if the task panics, or if the task's error only repeats a cancellation by its
// owner or by a modifier to the right of OrElse. fn is called if a [Task.Timeout] or
// [Task.CancelOn] to the left of OrElse has fired.
//
// Unless fn returns the original error, as it is or wrapped, that error is recorded as an event on
// the task's span and is counted by package [github.com/cotask/cotask/task/taskmetrics].
func (t *Task[T]) OrElse(fn func(error) (T, error)) *Task[T] {
	t.modifiableWith("OrElse", fn == nil, "function").Wrap(&orElse[T]{fallback: fn})
	return t
}

type orElse[T any] struct {
	sched.Modifier
	fallback func(error) (T, error)
}

func (m *orElse[T]) Attempt(ctx context.Context, t *sched.Task) error {
	failure := m.Inner.Attempt(ctx, t)
	// The fallback is also skipped if any part of the error is an echo, as when a Retry was cancelled.
	if !isReturned(failure) || !errtree.Same(cancelerr.WithoutEchoes(failure, ctx), failure) {
		return failure
	}
	err := handling(ctx, failure, func() (err error) {
		*sched.ValueOf[T](t), err = m.fallback(failure)
		return err
	})
	if err == nil {
		t.Value = sched.Made
	}
	if !errtree.Is(err, failure) {
		site := sched.Locate(ctx)
		site.Span().Fallback(failure)
		if hooks := site.Hooks(); hooks != nil {
			hooks.Fallback(ctx, failure)
		}
	}
	return err
}
