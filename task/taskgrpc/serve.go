package taskgrpc

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/failure/report"
	"github.com/cotask/cotask/internal/failure/unwind"
	"github.com/cotask/cotask/internal/observe/spans"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/trycontainer"
)

// errInternal is all that a client learns of a panic or a failed cleanup.
var errInternal = status.Error(codes.Internal, "internal error")

// A serverCall is one call that a Server has received.
//
// The handler runs as an item inside the call's task. After a code such as NotFound the item fails, so that its
// Undos run in their place among its cleanups, while the task does not.
type serverCall struct {
	task   promise.TaskPromise[struct{}]
	item   promise.TaskPromise[any]
	handle func(context.Context) (reply any, err error)

	returned error // by the handler
	reply    any
	answer   error // for the client
}

// serve runs handle as the task of a call to service, and returns the answer for the client.
func (s *Server) serve(ctx context.Context, service any, name string, handle func(context.Context) (any, error)) (any, error) {
	ctx = s.withBase(ctx)
	c := &serverCall{handle: handle, answer: errInternal}
	c.task.InitVoid(name, c.run)
	t := sched.TaskOf(&c.task)
	site := sched.Locate(ctx)
	if site.Hooks() != nil {
		t.Code = s.sourceOf(service, name)
	}
	if site.NeedsServerSpan() {
		t.NeedOptions().Span.Kind = trace.SpanKindServer
		ctx = spans.Extract(ctx, incoming{ctx})
	}
	t.Serve(ctx)
	if unwind.Is(t.Err) {
		report.Failure(t.Frame(), name, t.Err)
	}
	return c.reply, c.answer
}

// run is the body of the task.
func (c *serverCall) run(ctx context.Context) error {
	defer func() { describe(ctx, statusOf(c.answer).Code()) }()
	site, item := sched.Locate(ctx), sched.TaskOf(&c.item)
	c.item.Init(site.Task().Name(), c.callHandler)
	item.Claim("Serve", &sched.Frame{Role: sched.ItemRole})
	item.Promise.Run(site, nil)

	_, returnedPanic := errors.AsType[*trycontainer.PanicError](c.returned)
	if c.returned != nil && !returnedPanic {
		c.answer = withoutCause(c.returned)
	}
	reply, err := c.item.Take().Raise()
	if returnedPanic || !errtree.Same(err, c.returned) { // which they are unless a cleanup has failed
		report.Failure(ctx, item.Name, err)
		return err
	}
	if err == nil {
		c.reply, c.answer = reply, nil
	}
	return failureOf(ctx, err, statusOf(err))
}

func (c *serverCall) callHandler(ctx context.Context) (reply any, err error) {
	reply, c.returned = c.handle(ctx)
	return reply, c.returned
}

// withoutCause returns the answer for a handler's error. The message of a cancellation quotes its cause, which
// may be another task's panic, and so is not sent.
func withoutCause(err error) error {
	// statusOf comes first. If a method of err panics, it does so here, in the task, and not later in gRPC.
	if statusOf(err).Code() == codes.Canceled && errtree.Is(err, context.Canceled) {
		return status.FromContextError(context.Canceled).Err()
	}
	return err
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
	case codes.Canceled:
		if hidesFailure(err) {
			return &statusError{err: err, status: s}
		}
	}
	return nil
}

// hidesFailure reports whether err, to which gRPC has given the code Canceled, also holds a real failure.
func hidesFailure(err error) bool {
	return !errtree.Only(err, func(err error) (accepted, decided bool) {
		if _, several := errtree.Unwrap(err); several != nil {
			return false, false
		}
		coded, hasStatus := err.(interface{ GRPCStatus() *status.Status })
		isCancellation := errtree.Matches(err, context.Canceled) || hasStatus && coded.GRPCStatus().Code() == codes.Canceled
		return isCancellation, isCancellation
	})
}
