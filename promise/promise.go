package promise

import (
	"context"
	"sync"

	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/trycontainer"
)

// A Promise is a result that callback code settles once, and any number of waiters read.
// It is safe for concurrent use, and must not be copied.
type Promise[T any] struct {
	settling sync.Once
	result   trycontainer.Try[T] // written before settled
	settled  sched.Event
}

// New returns a promise that is not settled.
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

func (p *Promise[T]) settle(result trycontainer.Try[T]) (first bool) {
	p.settling.Do(func() { // the others wait, so that they too can read the result
		first, p.result = true, result
		p.settled.Set()
	})
	return first
}

// Await waits until p is settled and returns its result.
//
// Cancellation: it ends this wait and nothing else. A promise that is already
// settled is read even if ctx is cancelled.
func (p *Promise[T]) Await(ctx context.Context) (T, error) { return p.AwaitTry(ctx).Get() }

// AwaitTry is Await with the result, or the cancellation, as a Try.
func (p *Promise[T]) AwaitTry(ctx context.Context) trycontainer.Try[T] {
	if !p.settled.Happened() {
		at, err := AwaitTransform(ctx, OpPromise)
		if err == nil {
			err = p.settled.Wait(sched.Wait[struct{}]{Site: sched.Site(at), Op: string(OpPromise)})
		}
		if err != nil && !p.settled.Happened() {
			return errorTry[T](err)
		}
	}
	return p.result
}

// Result returns the result without waiting. It is empty until p is settled.
func (p *Promise[T]) Result() trycontainer.Try[T] {
	if !p.settled.Happened() {
		return trycontainer.Try[T]{}
	}
	return p.result
}

// Done returns a channel that is closed once p is settled. Receiving from it
// keeps the executor's turn; Await gives it up.
func (p *Promise[T]) Done() <-chan struct{} { return p.settled.Done() }

func errorTry[T any](err error) trycontainer.Try[T] {
	var zero T
	return trycontainer.Of(zero, err)
}
