// Package cancelerr has the errors that tell of a cancellation, and tells them from failures.
package cancelerr

import (
	"context"

	"github.com/cotask/cotask/internal/errtree"
	"github.com/cotask/cotask/internal/report"
)

// Err is cancel.Err.
func Err(ctx context.Context) error {
	kind := ctx.Err()
	if kind == nil {
		return nil
	}
	return explain(kind, context.Cause(ctx))
}

// A reason is a cancellation with its cause. It matches both, because net/http
// returns the cause over HTTP/1 and ctx.Err() over HTTP/2.
type reason struct {
	kind  error // context.Canceled or context.DeadlineExceeded
	cause error

	whole     bool // the cause is the library's own text, and is not cut
	fromToken bool // a merged token fired
}

// Reason returns an error that matches both kind, which is context.Canceled or
// context.DeadlineExceeded, and cause.
func Reason(kind, cause error) error { return &reason{kind: kind, cause: cause, whole: true} }

// Cause returns the cause of a context that is cancelled with a user's cause, or with nil.
func Cause(cause error) error {
	if cause == nil {
		return context.Canceled
	}
	return explain(context.Canceled, cause)
}

// FromToken returns the cause of a context that ends because the token's has.
func FromToken(token context.Context) error {
	return &reason{kind: token.Err(), cause: Err(token), fromToken: true}
}

func explain(kind, cause error) error {
	if r, ok := cause.(*reason); cause == kind || ok && r.kind == kind {
		return cause
	}
	return &reason{kind: kind, cause: cause}
}

func (r *reason) Error() string {
	switch _, nested := r.cause.(*reason); {
	case nested && r.fromToken:
		return r.cause.Error()
	case r.whole:
		return r.kind.Error() + ": " + r.cause.Error()
	case errtree.Is(r.cause, r.kind):
		return report.Quote(r.cause)
	}
	return r.kind.Error() + ": " + report.Quote(r.cause)
}

func (r *reason) Is(target error) bool { return target == r.kind }
func (r *reason) Unwrap() error        { return r.cause }

// Timeout and Temporary make a deadline with a cause a net.Error, as the bare one is.
func (r *reason) Timeout() bool   { return r.kind == context.DeadlineExceeded }
func (r *reason) Temporary() bool { return r.Timeout() }

// rootCause returns err without this package's wrapping.
func rootCause(err error) error {
	for r, ok := err.(*reason); ok; r, ok = err.(*reason) {
		err = r.cause
	}
	return err
}

// IsBare reports whether err says no more than Err would.
func IsBare(err error) bool {
	_, ok := err.(*reason)
	return ok || err == context.Canceled || err == context.DeadlineExceeded
}
