package policy

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/multierr"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/trycontainer"
)

// ErrBreakerOpen matches the error of a task that a breaker has refused.
var ErrBreakerOpen = errors.New("refused by a circuit breaker")

// A TwoStepBreaker is a circuit breaker, such as gobreaker.TwoStepCircuitBreaker.
type TwoStepBreaker[State comparable] interface {
	// Allow refuses a call, or returns the function that takes its result.
	Allow() (done func(error), err error)

	// State returns the zero State while the breaker is closed.
	State() State
}

// Breaker returns a policy that asks b before each call, and tells it the result. A refusal
// matches ErrBreakerOpen and is task.Permanent, so Retry gives up and Hedge goes on to the next.
//
// A call that was only cancelled, or that a policy to the left refused, says nothing of the
// backend, and b does not hear of it. The exception is a trial call of a breaker that is not
// closed, which would wait for it for ever. That one is reported as a success.
//
// A deadline from the right is a cancellation, so put the Timeout that should count to the left.
func Breaker[State comparable](b TwoStepBreaker[State]) task.Policy {
	if b == nil {
		panic("policy: Breaker with a nil breaker")
	}
	return func(ctx context.Context, call func(context.Context) error) error {
		done, err := b.Allow()
		if err != nil {
			return task.Permanent(fmt.Errorf("%w: %w", ErrBreakerOpen, err))
		}
		err = trycontainer.ErrGoexit // unless call returns
		defer func() {
			var closed State
			if err == nil || !cancel.Is(ctx, err) && !wasRefused(err) {
				done(err)
			} else if b.State() != closed {
				done(nil)
			}
		}()
		err = call(ctx)
		return err
	}
}

// wasRefused reports whether all that err says is that nothing was sent.
func wasRefused(err error) bool {
	return trycontainer.Catch(func() (bool, error) { // the methods of a user's error may panic
		return errors.Is(err, task.ErrRefused) && len(multierr.Errors(err)) == 1, nil
	}).ValueOr(false)
}
