package task

import (
	"context"
	"time"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/lazyctx"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// Sleep waits for d, without the executor's turn.
//
// Cancellation: it returns the error at once.
func Sleep(ctx context.Context, d time.Duration) error {
	s, err := beginSleep(ctx, d)
	if s == nil {
		return err
	}
	select {
	case <-s.timer.C:
		s.parked.Unpark()
		return nil
	case <-s.done:
		return s.interrupt()
	}
}

// A sleep is on the heap, to keep the stack of a task that sleeps small.
type sleep struct {
	ctx    context.Context
	done   <-chan struct{}
	until  time.Time
	timer  *time.Timer
	parked *sched.Parked
}

// beginSleep returns nil if there is no need to wait.
func beginSleep(ctx context.Context, d time.Duration) (*sleep, error) {
	at, err := promise.AwaitTransform(ctx, promise.OpSleep)
	if err != nil || d <= 0 {
		return nil, err
	}
	s := &sleep{ctx: at.Context(), done: at.Context().Done(), until: time.Now().Add(d)}
	s.parked = at.Park(promise.OpSleep)
	s.timer = time.NewTimer(d)
	return s, nil
}

func (s *sleep) interrupt() error {
	defer s.parked.Unpark()
	s.timer.Stop()
	if time.Until(s.until) <= 0 { // on fake time a deadline can fall on the same instant, and chance must not decide
		return nil
	}
	return cancel.Err(s.ctx)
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
	parked := at.Park(promise.OpRecv)
	defer parked.Unpark()
	select {
	case v, ok = <-ch:
		return v, ok, nil
	case <-at.Context().Done():
	case <-lazyctx.Upstream(at.Context()):
		<-at.Context().Done()
	}
	return v, false, at.Err()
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
	parked := at.Park(promise.OpSend)
	defer parked.Unpark()
	select {
	case ch <- v:
		return nil
	case <-at.Context().Done():
	case <-lazyctx.Upstream(at.Context()):
		<-at.Context().Done()
	}
	return at.Err()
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
	parked := at.Park(promise.OpBlocking)
	defer parked.Unpark()
	return fn()
}
