package cancelerr

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/cotask/cotask/internal/failure/errlist"
	"github.com/cotask/cotask/internal/failure/errtree"
)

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
	root := rootCause(e.why)
	if root == context.Canceled || root == context.DeadlineExceeded || errtree.Is(e.Err, root) {
		return text
	}
	why := e.why.Error()
	if strings.Contains(text, why) { // an error from another process has the cause's message, but does not match it
		return text
	}
	return text + " (" + why + ")"
}

// Timeout is for os.IsTimeout and url.Error, which do not unwrap.
func (e *echo) Timeout() bool { return errtree.Is(e.why, context.DeadlineExceeded) }

// A timedOut error is whatever a body returned once its own timeout had fired.
type timedOut struct {
	errtree.NetTimeout
	explained
}

// TimedOut returns the error of a task that returned err after its own timeout, which is
// cause, had fired.
func TimedOut(cause *TaskTimeout, err error) error {
	named := slices.ContainsFunc(errlist.Head(err), func(err error) bool { return errtree.Is(err, cause) })
	switch netErr, ok := err.(netError); {
	case err == context.DeadlineExceeded:
		return cause
	case errlist.IsList(err) && named:
		return errlist.AsTimeout(err)
	case errlist.IsList(err):
		return errlist.AsTimeout(errlist.Combine(err, cause))
	case ok && named && errtree.Ask(netErr.Timeout) && ending{context.DeadlineExceeded, cause}.echoedBy(err):
		return err // a *url.Error stays one
	}
	return &timedOut{explained: explained{errtree.Wrapper{Err: err}, cause}}
}

// netError is net.Error, without the import.
type netError interface {
	Timeout() bool
	Temporary() bool
}

func (e *timedOut) Error() string {
	if errtree.Is(e.Err, e.why) {
		return errtree.Text(e.Err)
	}
	return e.why.(*TaskTimeout).brief() + ": " + errtree.Text(e.Err)
}
