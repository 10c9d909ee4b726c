package cancel

import (
	"context"
	"errors"

	"github.com/cotask/cotask/internal/errlist"
	"github.com/cotask/cotask/internal/report"
)

// Err returns nil if ctx is not cancelled, and otherwise an error that matches
// both ctx.Err() and context.Cause(ctx).
func Err(ctx context.Context) error {
	kind := ctx.Err()
	if kind == nil {
		return nil
	}
	return explain(kind, context.Cause(ctx))
}

// Is reports whether err is the cancellation of ctx and holds no other failure.
//
// It looks through wrapping, and accepts ctx.Err() as well as the cause, since
// libraries return either. Of joined errors, every one must qualify. An error
// from Err that names another cause, such as a task's own timeout, does not.
func Is(ctx context.Context, err error) bool {
	if err == nil {
		return false
	}
	kind := ctx.Err()
	return kind != nil && (err == kind || echoes(err, kind, context.Cause(ctx)))
}

func echoes(err, kind, cause error) bool {
	for ; err != nil; err = errors.Unwrap(err) {
		if err == kind || carries(cause, err) {
			return true
		}
		switch err := err.(type) {
		case *reason:
			// A token may be made from ctx, or from one of its ancestors.
			return carries(cause, err.cause) || err.fromToken && echoes(err.cause, kind, cause)
		case interface{ Unwrap() []error }:
			members := err.Unwrap()
			for _, member := range members {
				if !echoes(member, kind, cause) {
					return false
				}
			}
			return len(members) > 0
		case interface{ Is(error) bool }:
			if err.Is(kind) {
				return true
			}
		}
	}
	return false
}

// carries reports whether cause is err, or is err in this package's wrapping.
func carries(cause, err error) bool {
	for !errlist.Same(cause, err) {
		r, ok := cause.(*reason)
		if !ok {
			return false
		}
		if r.fromToken && err == context.Canceled {
			return true // what a std context under a Merge says, even of a deadline
		}
		cause = r.cause
	}
	return true
}

// A reason is a cancellation with its cause. It matches both, because net/http
// returns the cause over HTTP/1 and ctx.Err() over HTTP/2.
type reason struct {
	kind  error // context.Canceled or context.DeadlineExceeded
	cause error

	whole     bool // the cause is the library's own text, and is not cut
	fromToken bool // a merged token fired
	inherited bool // a Context reports cause itself as its cause, not this wrapper
}

// Reason returns an error that matches both kind, which is context.Canceled or
// context.DeadlineExceeded, and cause. It is low-level.
func Reason(kind, cause error) error { return &reason{kind: kind, cause: cause, whole: true} }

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
	case errors.Is(r.cause, r.kind):
		return report.Quote(r.cause)
	}
	return r.kind.Error() + ": " + report.Quote(r.cause)
}

func (r *reason) Is(target error) bool { return target == r.kind }
func (r *reason) Unwrap() error        { return r.cause }

// Timeout keeps os.IsTimeout and net.Error true of a deadline with a cause.
func (r *reason) Timeout() bool { return r.kind == context.DeadlineExceeded }

func (r *reason) contextCause() error {
	if r.inherited {
		return r.cause
	}
	return r
}
