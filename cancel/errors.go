package cancel

import (
	"context"
	"errors"

	"github.com/cotask/cotask/internal/errlist"
	"github.com/cotask/cotask/internal/errtree"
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

func (r *reason) contextCause() error {
	if r.inherited {
		return r.cause
	}
	return r
}

// rootCause returns err without this package's wrapping.
func rootCause(err error) error {
	for r, ok := err.(*reason); ok; r, ok = err.(*reason) {
		err = r.cause
	}
	return err
}

// IsBare reports whether err says no more than Err would. It is low-level.
func IsBare(err error) bool {
	_, ok := err.(*reason)
	return ok || err == context.Canceled || err == context.DeadlineExceeded
}

// An explained error is a body's, with the cancellation that came before it. It unwraps
// to the body's alone, or multierr.Errors would take it for two failures.
type explained struct {
	errtree.Wrapper
	why error
}

func (e *explained) Is(target error) bool { return errtree.Is(e.why, target) }
func (e *explained) As(target any) bool   { return errors.As(e.why, target) }

// An echo is an error that only tells of the cancellation.
type echo struct{ explained }

func (e *echo) Error() string {
	text := errtree.Text(e.Err)
	if r, hasCause := e.why.(*reason); hasCause && !errtree.Is(e.Err, rootCause(r)) && rootCause(r) != r.kind {
		return text + " (" + r.Error() + ")"
	}
	return text
}

// Timeout is for os.IsTimeout and url.Error, which do not unwrap.
func (e *echo) Timeout() bool { return errtree.Is(e.why, context.DeadlineExceeded) }

// A timedOut error is whatever a body returned once its own timeout had fired.
type timedOut struct{ explained }

// TimedOut returns the error of a task that returned err after its own timeout, which is
// why, had fired. It is low-level.
func TimedOut(why, err error) error {
	cause := why.(*reason).cause
	named := errtree.Is(err, cause)
	switch netErr, ok := err.(netError); {
	case err == context.DeadlineExceeded:
		return why
	case errlist.IsList(err) && named:
		return errlist.AsTimeout(err)
	case errlist.IsList(err):
		return errlist.AsTimeout(errlist.Combine(err, why))
	case ok && named && errtree.Ask(netErr.Timeout) && (&ending{kind: context.DeadlineExceeded, cause: why}).echoedBy(err):
		return err // a *url.Error stays one
	}
	return &timedOut{explained{errtree.Wrapper{Err: err}, why}}
}

// netError is net.Error, without the import.
type netError interface {
	Timeout() bool
	Temporary() bool
}

func (e *timedOut) Error() string {
	cause := e.why.(*reason).cause
	if errtree.Is(e.Err, cause) {
		return errtree.Text(e.Err)
	}
	return cause.Error() + ": " + errtree.Text(e.Err)
}

func (*timedOut) Timeout() bool   { return true }
func (*timedOut) Temporary() bool { return true }
