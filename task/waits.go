package task

import (
	"context"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// Sleep waits until d has passed, and returns nil. While it waits, the calling task gives up its
// turn on the executor, so that other tasks can run.
//
// Cancellation: Sleep returns the cancellation error as soon as ctx is cancelled.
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

// Recv receives a value from ch. As in v, ok := <-ch, ok is false if ch is closed and empty. If
// Recv has to wait, the calling task gives up its turn on the executor, so that other tasks can
// run.
//
// Cancellation: Recv returns the cancellation error if ctx is cancelled while it waits. If ctx is
// already cancelled, Recv fails even if a value is ready. If Recv returns an error, it has not
// received anything.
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

// Send sends v on ch. Like ch <- v, it panics if ch is closed. If Send has to wait, the calling
// task gives up its turn on the executor, so that other tasks can run.
//
// Cancellation: Send returns the cancellation error if ctx is cancelled while it waits. If ctx is
// already cancelled, Send fails even if ch has room. If Send returns an error, it has not sent
// anything.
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

// Blocking calls fn on the calling goroutine, and returns its error. While fn runs, the calling
// task gives up its turn on the executor, so that other tasks can run. Use Blocking around I/O or
// another blocking call in a task that runs on a limited executor; see [Task.On]. Inside fn, the
// current executor is the default executor.
//
// Cancellation: if ctx is already cancelled, Blocking returns the cancellation error and does not
// call fn. Once fn has been called, Blocking waits for it to return.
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
