package task

import (
	"context"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// Sleep waits for d, without the executor's turn.
//
// Cancellation: it returns the error at once.
func Sleep(ctx context.Context, d time.Duration) error {
	at, err := promise.AwaitTransform(ctx, promise.OpSleep)
	if err != nil || d <= 0 {
		return err
	}
	until := time.Now().Add(d)
	parked := sched.Site(at).Park(string(promise.OpSleep), nil)
	defer parked.Unpark()
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-at.Context().Done():
		if time.Until(until) > 0 { // on fake time a deadline can fall on the same instant, and chance must not decide
			return cancel.Err(at.Context())
		}
	}
	return nil
}

// Recv receives from ch, without the executor's turn if it has to wait.
// As in v, ok := <-ch, ok is false if ch is closed and empty.
//
// Cancellation: with an error, nothing was received.
func Recv[T any](ctx context.Context, ch <-chan T) (v T, ok bool, err error) {
	at, err := promise.AwaitTransform(ctx, promise.OpRecv)
	if err != nil {
		return v, false, err
	}
	select {
	case v, ok = <-ch:
		return v, ok, nil
	default:
	}
	parked := sched.Site(at).Park(string(promise.OpRecv), nil)
	defer parked.Unpark()
	select {
	case v, ok = <-ch:
		return v, ok, nil
	case <-at.Context().Done():
		return v, false, cancel.Err(at.Context())
	}
}

// Send sends v on ch, without the executor's turn if it has to wait.
// As ch <- v does, it panics if ch is closed.
//
// Cancellation: with an error, nothing was sent.
func Send[T any](ctx context.Context, ch chan<- T, v T) error {
	at, err := promise.AwaitTransform(ctx, promise.OpSend)
	if err != nil {
		return err
	}
	select {
	case ch <- v:
		return nil
	default:
	}
	parked := sched.Site(at).Park(string(promise.OpSend), nil)
	defer parked.Unpark()
	select {
	case ch <- v:
		return nil
	case <-at.Context().Done():
		return cancel.Err(at.Context())
	}
}

// Blocking calls fn on this goroutine without the executor's turn, so that other
// tasks run while it blocks. Inside fn, the current executor is the default one.
//
// Cancellation: if ctx is cancelled already, fn is not called. Otherwise
// Blocking waits for it, and returns its error.
func Blocking(ctx context.Context, fn func() error) error {
	if fn == nil {
		panic("task: Blocking with a nil function")
	}
	at, err := promise.AwaitTransform(ctx, promise.OpBlocking)
	if err != nil {
		return err
	}
	parked := sched.Site(at).Park(string(promise.OpBlocking), nil)
	defer parked.Unpark()
	return fn()
}
