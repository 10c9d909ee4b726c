package cancel

import (
	"context"

	"github.com/cotask/cotask/internal/sched"
)

// A Token is a signal of cancellation that its holder can watch but cannot trigger. Get a Token from
// [Source.Token] or [FromContext], and use [Merge] to make the Token cancel a context.
//
// A Token may be copied, and is safe for concurrent use. The zero Token is never cancelled.
type Token struct{ ctx context.Context }

// FromContext returns a token that is cancelled when ctx is. Use FromContext with [Merge] to make
// work stop when either of two contexts is cancelled.
func FromContext(ctx context.Context) Token { return Token{ctx} }

// Done returns a channel that is closed when the token is cancelled. Done may return nil if the
// token can never be cancelled.
func (t Token) Done() <-chan struct{} { return t.Context().Done() }

// Err returns nil until the token is cancelled. After that it returns an error that matches the
// cause of the cancellation, and also matches [context.Canceled] or [context.DeadlineExceeded].
func (t Token) Err() error { return Err(t.Context()) }

// OnCancel arranges for fn to be called with t.Err(), in its own goroutine, once the token is
// cancelled. OnCancel panics if fn is nil.
//
// Calling stop unregisters fn. As with [context.AfterFunc], stop reports whether it prevented fn
// from being called, and does not wait for a call of fn that has already begun.
func (t Token) OnCancel(fn func(error)) (stop func() bool) {
	if fn == nil {
		panic("cancel: Token.OnCancel with a nil function")
	}
	return context.AfterFunc(t.Context(), func() { fn(t.Err()) })
}

// Context returns a context that is cancelled when the token is, for use with an API that takes a
// context.
func (t Token) Context() context.Context {
	if t.ctx == nil {
		return context.Background()
	}
	return t.ctx
}

// Merge returns a context that is cancelled as soon as ctx or any of the tokens is cancelled, and
// for the same reason. The returned context has the values of ctx. Merge starts no goroutine before
// a cancellation happens.
//
// Call the returned CancelFunc when the work is done, as you would after [context.WithCancel]. The
// call cancels the merged context and releases its resources. Merge panics if ctx is nil.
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
