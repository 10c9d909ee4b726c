package promise

import (
	"context"
	"sync"

	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/trycontainer"
)

// A Promise holds a result that arrives later, typically in a callback. The callback settles the
// promise with a value by calling [Promise.Resolve], or with an error by calling [Promise.Reject].
// Only the first such call has any effect. Any number of goroutines can wait for the result with
// [Promise.Await], and they all get the same result.
//
// A Promise is safe for concurrent use, and must not be copied.
type Promise[T any] struct {
	settling sync.Once
	result   trycontainer.Try[T] // written before settled
	settled  sched.Event
}

// New returns a promise that has not been settled yet.
func New[T any]() *Promise[T] { return new(Promise[T]) }

// Resolve settles p with the value v, wakes the callers that are waiting for p, and returns true.
// If p is already settled, Resolve changes nothing and returns false.
func (p *Promise[T]) Resolve(v T) bool { return p.settle(trycontainer.Of(v, nil)) }

// Reject settles p with the error err, wakes the callers that are waiting for p, and returns true.
// If p is already settled, Reject changes nothing and returns false. Reject panics if err is nil.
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

// Await waits until p is settled, and returns its value or its error. The calling task gives up its
// turn on its executor while it waits.
//
// If ctx is cancelled before p is settled, Await returns the cancellation error. The cancellation
// affects only this call: p can still be settled, and other callers go on waiting. If p is already
// settled, Await returns the result even if ctx is cancelled.
func (p *Promise[T]) Await(ctx context.Context) (T, error) { return p.AwaitTry(ctx).Get() }

// AwaitTry is like [Promise.Await], but returns the value and the error together as a
// [trycontainer.Try]. If ctx is cancelled before p is settled, the Try holds the cancellation
// error, and p is not affected.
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

// Result returns the result of p without waiting. If p has not been settled yet, Result returns an
// empty [trycontainer.Try].
func (p *Promise[T]) Result() trycontainer.Try[T] {
	if !p.settled.Happened() {
		return trycontainer.Try[T]{}
	}
	return p.result
}

// Done returns a channel that is closed when p is settled, for use in a select statement. After the
// channel is closed, [Promise.Result] returns the result.
//
// A task that blocks on the channel keeps its turn on its executor, which can hold up other tasks.
// Prefer [Promise.Await], which gives up the turn.
func (p *Promise[T]) Done() <-chan struct{} { return p.settled.Done() }

func errorTry[T any](err error) trycontainer.Try[T] {
	var zero T
	return trycontainer.Of(zero, err)
}
