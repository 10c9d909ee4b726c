// Package cancelerr has the errors that report a cancellation, and the test that separates them from failures.
package cancelerr

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/failure/report"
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
	kind  error        // context.Canceled or context.DeadlineExceeded
	cause error        // nil if token is set
	token func() error // returns the error of the merged token that has fired; nil for any other cause
	whole bool         // the cause is the library's own text, and is not cut
}

// why returns the cause, which for a merged token is the error of that token.
func (r *reason) why() error {
	if r.token != nil {
		return r.token()
	}
	return r.cause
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

// FromToken returns the cause of a merged context that token has cancelled, or is going to, with
// an error of that kind.
//
// For a deadline the cause is made ahead of time. The merged context has a timer of its own, which
// may fire just before the token's, so the first reader of the cause waits a moment for the token.
func FromToken(token context.Context, kind error) error {
	return &reason{kind: kind, token: sync.OnceValue(func() error {
		patience := time.NewTimer(100 * time.Millisecond)
		defer patience.Stop()
		select {
		case <-token.Done():
		case <-patience.C:
		}
		return cmp.Or(Err(token), kind)
	})}
}

// A TaskTimeout is the cause with which a task's own Timeout cancels it. It is a net.Error.
type TaskTimeout struct {
	errtree.NetTimeout
	Task  string
	After time.Duration
}

func (t *TaskTimeout) Error() string { return context.DeadlineExceeded.Error() + ": " + t.brief() }
func (t *TaskTimeout) brief() string {
	return fmt.Sprintf("task %q timed out after %v", t.Task, t.After)
}

// Is makes t match context.DeadlineExceeded.
func (*TaskTimeout) Is(target error) bool { return target == context.DeadlineExceeded }

// CancellingTask is for package taskdebug.
func (t *TaskTimeout) CancellingTask() string { return t.Task }

func explain(kind, cause error) error {
	if r, ok := cause.(*reason); cause == kind || ok && r.kind == kind {
		return cause
	}
	if _, ok := cause.(*TaskTimeout); ok && kind == context.DeadlineExceeded {
		return cause
	}
	return &reason{kind: kind, cause: cause}
}

func (r *reason) Error() string {
	cause := r.why()
	switch _, nested := cause.(*reason); {
	case nested && r.token != nil:
		return cause.Error()
	case r.whole:
		return r.kind.Error() + ": " + cause.Error()
	case errtree.Is(cause, r.kind):
		return report.Quote(cause)
	}
	return r.kind.Error() + ": " + report.Quote(cause)
}

func (r *reason) Is(target error) bool { return target == r.kind }
func (r *reason) Unwrap() error        { return r.why() }

// Timeout and Temporary make a deadline with a cause a net.Error, as the bare one is.
func (r *reason) Timeout() bool   { return r.kind == context.DeadlineExceeded }
func (r *reason) Temporary() bool { return r.Timeout() }

// rootCause returns err without this package's wrapping.
func rootCause(err error) error {
	for r, ok := err.(*reason); ok; r, ok = err.(*reason) {
		err = r.why()
	}
	return err
}

// IsBare reports whether err says no more than Err would.
func IsBare(err error) bool {
	switch err.(type) {
	case *reason, *TaskTimeout:
		return true
	}
	return err == context.Canceled || err == context.DeadlineExceeded
}
