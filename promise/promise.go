package promise

import (
	"context"
	"errors"

	"github.com/cotask/cotask/internal/errlist"
	"github.com/cotask/cotask/internal/errtree"
	"github.com/cotask/cotask/trycontainer"
)

// A Promise is a result that is settled once and read by any number of waiters.
// One made by New is settled by Resolve or Reject; a task's is settled by its
// body. It is safe for concurrent use, and must not be copied.
type Promise[T any] struct {
	frame Frame

	// The result is a Try, kept in two halves: this, and frame.stage, which holds the
	// body until there is a result. Others may read them once the frame has settled.
	value T
}

// A stage is what a Promise[T] holds besides its value: a body, and then a *failed,
// an *undelivered[T], or nil for any other success.
type stage interface {
	code() uintptr // Info.Body
}

type failed struct{ Outcome }

// undelivered is a success whose value may yet go to the OnDiscard functions.
type undelivered[T any] struct{ onDiscard []func(T) } // the owner's alone

func (*failed) code() uintptr         { return 0 }
func (*undelivered[T]) code() uintptr { return 0 }

func (p *Promise[T]) setResult(result trycontainer.Try[T]) {
	var err error
	if p.value, err = result.Get(); err == nil {
		p.frame.stage = nil
	} else {
		p.frame.stage = &failed{outcomeOf(result)}
	}
}

// Outcome returns how a settled p ended. It is low-level.
func (p *Promise[T]) Outcome() Outcome {
	if f, ok := p.frame.stage.(*failed); ok {
		return f.Outcome
	}
	return trycontainer.Of(struct{}{}, nil)
}

// Ended returns how a settled p ended: its Result, without ErrDiscarded.
// It is low-level.
func (p *Promise[T]) Ended() trycontainer.Try[T] { return trycontainer.WithValue(p.Outcome(), p.value) }

// An Outcome is a result without its value. It is low-level.
type Outcome = trycontainer.Try[struct{}]

func outcomeOf[T any](t trycontainer.Try[T]) Outcome { return trycontainer.WithValue(t, struct{}{}) }

func failWith[T any](o Outcome) trycontainer.Try[T] {
	var zero T
	return trycontainer.WithValue(o, zero)
}

func errorTry[T any](err error) trycontainer.Try[T] {
	var zero T
	return trycontainer.Of(zero, err)
}

// New returns a promise for callback code to settle.
func New[T any]() *Promise[T] { return new(Promise[T]) }

// Resolve settles p with v, and reports whether it was the first to settle it.
func (p *Promise[T]) Resolve(v T) bool { return p.settle(trycontainer.Of(v, nil)) }

// Reject settles p with err, and reports whether it was the first to settle it.
// It panics if err is nil.
func (p *Promise[T]) Reject(err error) bool {
	if err == nil {
		panic("promise: Reject with a nil error")
	}
	return p.settle(errorTry[T](err))
}

func (p *Promise[T]) settle(result trycontainer.Try[T]) bool {
	r := p.frame.needRare()
	first := false
	r.settling.Do(func() { // the others wait, so that they too can read the result
		first = true
		p.setResult(result)
		p.frame.publish()
		p.frame.wakeWaiters()
	})
	return first
}

// Await waits until p is settled and returns its result.
//
// Cancellation: it ends this wait and nothing else. A promise that is already
// settled is read even if ctx is cancelled.
func (p *Promise[T]) Await(ctx context.Context) (T, error) { return p.AwaitTry(ctx).Raise() }

// AwaitTry is Await with the result, or the cancellation, as a Try.
func (p *Promise[T]) AwaitTry(ctx context.Context) trycontainer.Try[T] {
	if !p.frame.Settled() {
		site, err := AwaitTransform(ctx, OpPromise)
		if err == nil {
			err = p.frame.Wait(&site, OpPromise)
		}
		if err != nil && !p.frame.Settled() {
			return errorTry[T](err)
		}
	}
	return p.Result()
}

// Result returns the result without waiting. It is empty until p is settled.
func (p *Promise[T]) Result() trycontainer.Try[T] {
	state := p.frame.state.Load()
	switch {
	case state&settled == 0:
		return trycontainer.Try[T]{}
	case state&discarded == 0 || p.Outcome().Unwound():
		return p.Ended()
	}
	return errorTry[T](errlist.Combine(p.Outcome().Err(), ErrDiscarded))
}

// Done returns a channel that is closed once p is settled. Receiving from it
// keeps the executor's turn; Await gives it up.
func (p *Promise[T]) Done() <-chan struct{} {
	r := p.frame.lockRare()
	defer r.mu.Unlock()
	if r.done == nil {
		r.done = make(chan struct{})
		if p.frame.state.Or(eventful)&settled != 0 {
			close(r.done)
		}
	}
	return r.done
}

var (
	// ErrNotStarted is task.ErrNotStarted.
	ErrNotStarted = errors.New("task not started")

	// ErrDiscarded is task.ErrDiscarded.
	ErrDiscarded = errors.New("task's value was discarded")

	// ErrTooDeep is task.ErrTooDeep.
	ErrTooDeep = errors.New("tasks nested more than 100000 deep")
)

// NotStarted returns an error that matches ErrNotStarted and why.
// It is low-level.
func NotStarted(why error) error { return notStarted{errtree.Wrapper{Err: why}} }

// notStarted unwraps to the one error only, so that it is an echo when that is.
type notStarted struct{ errtree.Wrapper }

func (e notStarted) Error() string        { return ErrNotStarted.Error() + ": " + e.Wrapper.Error() }
func (e notStarted) Is(target error) bool { return target == ErrNotStarted }
