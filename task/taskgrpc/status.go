package taskgrpc

import (
	"context"
	"errors"
	"time"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/policy"
)

// A statusError is the failure of a call, with its status.
type statusError struct {
	err    error
	status *status.Status

	invited bool          // the server has asked for another attempt
	delay   time.Duration // how long it has asked the client to wait for that
}

func (e *statusError) Error() string { return errtree.Text(e.err) }

// errInvited matches an error whose server has asked for another attempt, however a policy has wrapped it.
var errInvited = errors.New("the server has asked for another attempt")

func (e *statusError) Is(target error) bool { return e.invited && target == errInvited }

// GRPCStatus is for status.FromError.
func (e *statusError) GRPCStatus() *status.Status { return e.status }

// RetryAfter is for Task.Retry.
func (e *statusError) RetryAfter() time.Duration { return e.delay }

// ErrorType returns the name of the code, which OpenTelemetry's conventions ask for in the
// error.type attribute.
func (e *statusError) ErrorType() string { return codeName(e.status.Code()) }

// Unwrap returns a slice so that cancel.Is goes by err. It would otherwise take the code Canceled
// for an echo, even if err also holds the real failure of an earlier attempt.
func (e *statusError) Unwrap() []error { return []error{e.err} }

// codeName returns the name that c has in every language, such as "NOT_FOUND".
func codeName(c codes.Code) string { return code.Code(c).String() } //nolint:gosec // a code is 31 bits on the wire

// withStatus gives a status to the error of a client's task, which may hold several failures.
// A cancellation or a deadline comes first, then what the server has said, and then a refusal.
// A deadline that the server's delay would only pass later does not hide the server's status.
func withStatus(ctx context.Context, err error) *statusError {
	if e, ok := err.(*statusError); ok {
		return e
	}
	as := func(c codes.Code) *statusError {
		return &statusError{err: err, status: status.New(c, errtree.Text(err))}
	}
	answer, answered := errtree.Find[interface{ GRPCStatus() *status.Status }](err)
	switch {
	case ctx.Err() == context.Canceled && errtree.Is(err, context.Canceled):
		return as(codes.Canceled)
	case errtree.Is(err, context.DeadlineExceeded) && (cancelerr.HasEnded(ctx) || !errtree.Is(err, errInvited)):
		return as(codes.DeadlineExceeded)
	case answered && answer.GRPCStatus() != nil:
		return &statusError{err: err, status: answer.GRPCStatus()}
	case errtree.Is(err, context.Canceled):
		return as(codes.Canceled)
	case errtree.Is(err, policy.ErrRateLimited) || errtree.Is(err, policy.ErrBulkheadFull):
		return as(codes.ResourceExhausted)
	case errtree.Is(err, task.ErrRefused):
		return as(codes.Unavailable)
	}
	return as(codes.Unknown)
}
