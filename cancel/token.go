package cancel

import (
	"context"

	"github.com/cotask/cotask/internal/lazyctx"
)

// A Token tells of a cancellation, and cannot cause one.
// The zero value never fires.
type Token lazyctx.Token

// FromContext returns a token that fires when ctx is cancelled.
func FromContext(ctx context.Context) Token { return Token(lazyctx.TokenOf(ctx)) }

// Done returns a channel that is closed when the token fires.
// It may be nil if the token never can.
func (t Token) Done() <-chan struct{} { return t.context().Done() }

// Err returns nil until the token fires, and then an error that matches both
// the cause and context.Canceled or context.DeadlineExceeded.
func (t Token) Err() error { return Err(t.context()) }

// OnCancel arranges for fn to be called with t.Err(), on a goroutine of its
// own, once the token fires. As with [context.AfterFunc], stop reports whether
// it prevented the call, and does not wait for one that has begun.
func (t Token) OnCancel(fn func(error)) (stop func() bool) {
	if fn == nil {
		panic("cancel: Token.OnCancel with a nil function")
	}
	return context.AfterFunc(t.context(), func() { fn(t.Err()) })
}

func (t Token) context() context.Context { return lazyctx.Token(t).Context() }

// Merge returns a context with the values of ctx that is cancelled as soon as
// ctx or any of the tokens is, for the same reason. It starts no goroutine
// until then. Call the CancelFunc when the work is done, to release it.
func Merge(ctx context.Context, tokens ...Token) (context.Context, context.CancelFunc) {
	if ctx == nil {
		panic("cancel: Merge with a nil context")
	}
	inputs := make([]context.Context, len(tokens))
	for i, t := range tokens {
		inputs[i] = t.context()
	}
	merged := new(lazyctx.Context)
	merged.Init(ctx, inputs...)
	return merged, func() { merged.Cancel(lazyctx.Canceled) }
}
