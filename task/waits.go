package task

import (
	"context"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/promise"
)

// Sleep waits for d, without the executor's turn.
//
// Cancellation: it returns the error at once.
func Sleep(ctx context.Context, d time.Duration) error {
	site, err := promise.AwaitTransform(ctx, promise.OpSleep)
	if err != nil || d <= 0 {
		return err
	}
	site.Park(promise.OpSleep, func() {
		// On fake time a deadline can fall on the same instant, and chance must not decide.
		if start := time.Now(); sleep(site.Context(), d) != nil && time.Since(start) < d {
			err = cancel.Err(site.Context())
		}
	})
	return err
}

func sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		timer.Stop()
		return cancel.Err(ctx)
	}
}

// Recv receives from ch, without the executor's turn if it has to wait.
// As in v, ok := <-ch, ok is false if ch is closed and empty.
//
// Cancellation: with an error, nothing was received.
func Recv[T any](ctx context.Context, ch <-chan T) (v T, ok bool, err error) {
	site, err := promise.AwaitTransform(ctx, promise.OpRecv)
	if err != nil {
		return v, false, err
	}
	select {
	case v, ok = <-ch:
		return v, ok, nil
	default:
	}
	site.Park(promise.OpRecv, func() {
		select {
		case v, ok = <-ch:
		case <-site.Context().Done():
			err = cancel.Err(site.Context())
		}
	})
	return v, ok, err
}

// Send sends v on ch, without the executor's turn if it has to wait.
// As ch <- v does, it panics if ch is closed.
//
// Cancellation: with an error, nothing was sent.
func Send[T any](ctx context.Context, ch chan<- T, v T) error {
	site, err := promise.AwaitTransform(ctx, promise.OpSend)
	if err != nil {
		return err
	}
	select {
	case ch <- v:
		return nil
	default:
	}
	site.Park(promise.OpSend, func() {
		select {
		case ch <- v:
		case <-site.Context().Done():
			err = cancel.Err(site.Context())
		}
	})
	return err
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
	site, err := promise.AwaitTransform(ctx, promise.OpBlocking)
	if err != nil {
		return err
	}
	site.Park(promise.OpBlocking, func() { err = fn() })
	return err
}
