package task

import (
	"context"

	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/sched"
)

// OrElse calls fn if the task, with the modifiers to its left, fails, and makes
// what fn returns the result. A panic or a cancellation from outside passes it by.
//
// Unless fn passes the failure on, that is recorded as an event on the task's span, and is
// counted by package taskmetrics.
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
