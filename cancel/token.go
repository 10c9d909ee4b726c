package cancel

import (
	"context"

	"github.com/cotask/cotask/internal/sched"
)

// A Token tells of a cancellation, and cannot cause one.
// The zero value never fires.
type Token struct{ ctx context.Context }

// FromContext returns a token that fires when ctx is cancelled.
func FromContext(ctx context.Context) Token { return Token{ctx} }

// Done returns a channel that is closed when the token fires.
// It may be nil if the token never can.
func (t Token) Done() <-chan struct{} { return t.Context().Done() }

// Err returns nil until the token fires, and then an error that matches both
// the cause and context.Canceled or context.DeadlineExceeded.
func (t Token) Err() error { return Err(t.Context()) }

// OnCancel arranges for fn to be called with t.Err(), on a goroutine of its
// own, once the token fires. As with [context.AfterFunc], stop reports whether
// it prevented the call, and does not wait for one that has begun.
func (t Token) OnCancel(fn func(error)) (stop func() bool) {
	if fn == nil {
		panic("cancel: Token.OnCancel with a nil function")
	}
	return context.AfterFunc(t.Context(), func() { fn(t.Err()) })
}

// Context returns a context that is cancelled when the token fires.
func (t Token) Context() context.Context {
	if t.ctx == nil {
		return context.Background()
	}
	return t.ctx
}

// Merge returns a context with the values of ctx that is cancelled as soon as
// ctx or any of the tokens is, for the same reason. It starts no goroutine
// until then. Call the CancelFunc when the work is done, to release it.
func Merge(ctx context.Context, tokens ...Token) (context.Context, context.CancelFunc) {
	if ctx == nil {
		panic("cancel: Merge with a nil context")
	}
	inputs := make([]context.Context, len(tokens))
	for i, t := range tokens {
		inputs[i] = t.Context()
	}
	return sched.Merge(ctx, inputs)
}
