package policy

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/trycontainer"
)

// ErrBreakerOpen matches the error of a task that a breaker has refused.
var ErrBreakerOpen = errors.New("refused by a circuit breaker")

// A TwoStepBreaker is a circuit breaker, such as gobreaker.TwoStepCircuitBreaker.
type TwoStepBreaker[State comparable] interface {
	// Allow refuses a call, or counts it and returns the function that takes its result.
	Allow() (done func(error), err error)

	// State returns the zero State while the breaker is closed, and so refuses nothing.
	State() State
}

// Breaker returns a policy that lets b refuse calls, and tells it their results. A refusal
// matches ErrBreakerOpen and is task.Permanent, so Retry gives up and Hedge goes on to the next.
//
// A call that is with the backend when a deadline passes has failed, whether that deadline is the
// task's own Timeout or its caller's.
//
// Some calls say nothing about the backend: those that a policy to the left refuses, and those
// that end with any error after their caller has cancelled them. b does not hear of these, and
// does not count them as requests. If one was the trial call of a half-open breaker, the next
// call becomes the trial in its place.
//
// Share the policy among the calls to one backend. It can then also tell when a slow call began
// before the breaker last opened, and does not report that call.
func Breaker[State comparable](b TwoStepBreaker[State]) task.Policy {
	if b == nil {
		panic("policy: Breaker with a nil breaker")
	}
	return (&breaker[State]{TwoStepBreaker: b}).guard
}

type breaker[State comparable] struct {
	TwoStepBreaker[State]
	trials atomic.Uint64 // the number of trial calls that this policy has begun
}

func isClosed[State comparable](state State) bool { return state == *new(State) }

func (b *breaker[State]) guard(ctx context.Context, call func(context.Context) error) error {
	tooLate := cancelerr.HasEnded(ctx) // then the backend gets no time, and cannot be blamed
	trial, err := b.admit()
	if err != nil {
		return task.Permanent(fmt.Errorf("%w: %w", ErrBreakerOpen, err))
	}
	trialsBefore := b.trials.Load()
	err = trycontainer.ErrGoexit // unless call returns
	defer func() {
		counts := err == nil || !tooLate && isBackendsFailure(ctx, err)
		switch {
		case trial != nil && counts:
			b.finish(trial, err)
		case trial != nil:
			b.passOn(trial, err)
		case counts && b.trials.Load() == trialsBefore: // a trial since then means that the breaker has been open
			b.report(err)
		}
	}()
	err = call(ctx)
	return err
}

// admit returns an error if the breaker refuses the call, and a trial if the breaker is half-open.
// For a closed breaker it returns neither.
//
// A closed breaker is not asked yet. Allow counts a request, and that cannot be taken back if the
// call is then cancelled. So report asks it afterwards.
func (b *breaker[State]) admit() (*trial, error) {
	state := b.State()
	if isClosed(state) {
		return nil, nil
	}
	t := unfinishedTrials.take(keyOf(b.TwoStepBreaker, state))
	if t == nil {
		done, err := b.Allow()
		if err != nil {
			return nil, err
		}
		t = &trial{key: keyOf(b.TwoStepBreaker, b.State()), done: done} // Allow may have changed the state
	}
	b.trials.Add(1)
	return t, nil
}

// report tells the result of a call that began while the breaker was closed, if it still is.
func (b *breaker[State]) report(result error) {
	if !isClosed(b.State()) {
		return
	}
	if done, err := b.Allow(); err == nil {
		done(result)
	}
}

// finish tells the result of t. If that opens or closes the breaker, its stored trials are dropped.
func (b *breaker[State]) finish(t *trial, result error) {
	t.done(result)
	if !b.awaits(t) {
		unfinishedTrials.drop(t.key)
	}
}

// awaits reports whether the breaker is still in the state in which it allowed t.
func (b *breaker[State]) awaits(t *trial) bool {
	state := b.State()
	return !isClosed(state) && keyOf(b.TwoStepBreaker, state) == t.key
}

// passOn leaves t for the next call, since its own has ended with a result that does not count.
func (b *breaker[State]) passOn(t *trial, result error) {
	if !b.awaits(t) {
		return
	}
	t.lastResult = result
	for _, evicted := range unfinishedTrials.put(t) {
		evicted.done(evicted.lastResult)
	}
}
