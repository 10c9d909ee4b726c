package taskgrpc

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/errtree"
	"github.com/cotask/cotask/internal/report"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/internal/spans"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/trycontainer"
)

// errInternal is all that a client learns of a panic or a failed clean-up.
var errInternal = status.Error(codes.Internal, "internal error")

// A serverCall is one call that a Server has received.
type serverCall struct {
	promise promise.TaskPromise[any]
	handle  func(context.Context) (reply any, err error)

	answer  error // for the client
	failure error // what run has returned, unless that has to be logged
}

// serve runs handle as the task of a call, and returns the answer for the client.
func serve(ctx context.Context, name string, handle func(context.Context) (any, error)) (any, error) {
	c := &serverCall{handle: handle}
	c.promise.Init(name, c.run)
	t := sched.TaskOf(&c.promise)
	if sched.Locate(ctx).NeedsServerSpan() {
		t.NeedOptions().Span.Kind = trace.SpanKindServer
		ctx = spans.Extract(ctx, incoming{ctx})
	}
	t.Serve(ctx)

	// After a code such as NotFound the task has not failed, but its work has been in vain.
	if c.answer != nil {
		if err := t.Discard(); err != nil {
			report.Failure(t.Frame(), name, err)
		}
	}
	reply, err := c.promise.Take().Get()
	if err != nil && !errtree.Same(err, c.failure) { // a panic, or a clean-up has failed
		report.Failure(t.Frame(), name, err)
		if c.answer == nil {
			return nil, errInternal
		}
	}
	return reply, c.answer
}

// run is the body of the task.
func (c *serverCall) run(ctx context.Context) (any, error) {
	code := codes.Internal // unless the handler returns, and with no panic in its error
	defer func() { describe(ctx, code) }()
	reply, err := c.handle(ctx)
	if _, panicked := errors.AsType[*trycontainer.PanicError](err); panicked {
		return nil, err
	}
	answered := statusOf(err)
	code, c.answer, c.failure = answered.Code(), err, failureOf(ctx, err, answered)
	return reply, c.failure
}

// statusOf returns the status that gRPC sends for a handler's error.
func statusOf(err error) *status.Status {
	if s, ok := status.FromError(err); ok {
		return s
	}
	return status.FromContextError(err)
}

// failureOf returns the error of a task whose handler has returned err, with the status s.
func failureOf(ctx context.Context, err error, s *status.Status) error {
	if s.Code() == codes.Unavailable && ctx.Err() == context.Canceled { // Send reports a lost connection this way
		return cancel.Echo(ctx, err)
	}
	if cancel.Is(ctx, err) {
		return err
	}
	switch s.Code() {
	case codes.Unknown, codes.DeadlineExceeded, codes.Unimplemented, codes.Internal, codes.Unavailable, codes.DataLoss:
		return &statusError{err: err, status: s}
	}
	return nil
}
