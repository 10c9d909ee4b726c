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

// ErrBreakerOpen matches the error of a task that a [Breaker] policy has refused to run.
var ErrBreakerOpen = errors.New("refused by a circuit breaker")

// A TwoStepBreaker is a circuit breaker that is first asked whether a call may go ahead, and is
// later told the result. *TwoStepCircuitBreaker in github.com/sony/gobreaker/v2 implements it.
type TwoStepBreaker[State comparable] interface {
	// Allow returns an error if the breaker refuses the call. Otherwise it counts the call, and
	// returns a function that is to be called with the call's result.
	Allow() (done func(error), err error)

	// State returns the breaker's current state. The zero State must mean that the breaker is
	// closed, and so lets every call through.
	State() State
}

// Breaker returns a policy that runs a task only if the circuit breaker b allows it, and reports
// the task's result to b. It panics if b is nil.
//
// When b refuses a task, the error matches [ErrBreakerOpen] and is marked with [task.Permanent]. So
// [task.Task.Retry] gives up, and [task.Hedge] goes on to its next task.
//
// If a deadline passes while a call is waiting for the backend, the call counts as a failure. The
// deadline may be the task's own Timeout or the caller's deadline.
//
// Two kinds of call say nothing about the backend, so b is not told of them and does not count them
// as requests:
//
//   - A call that is refused by a policy inside the breaker, which is a policy that was applied to
//     the task before this one.
//   - A call that fails, with any error, after its caller has cancelled it.
//
// If such a call was the trial call of a half-open breaker, the next call becomes the trial call
// instead.
//
// Call Breaker once for each backend, and share the policy among the calls to that backend. A
// shared policy can tell that a slow call began before the breaker last opened, and does not report
// the outdated result of that call.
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
