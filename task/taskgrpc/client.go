package taskgrpc

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/task"
)

// A Method says how a client calls a unary method. The zero value makes one attempt, with no
// limit but the caller's context.
type Method struct {
	// Timeout limits each attempt, and is sent to the server as its deadline. Zero means none.
	Timeout time.Duration

	// Policies apply to each attempt, as by calls of Task.Through in this order. So the first is the
	// innermost, and the time spent waiting for a policy does not count against Timeout.
	Policies []task.Policy

	// Idempotent says that it is safe for the server to receive the same call twice.
	// Nothing is retried unless it is set. Without it, the error of a call that may have been sent is also
	// task.Permanent, unless the server has named a delay.
	Idempotent bool

	// Retry is used if the method is Idempotent and MaxAttempts is not zero.
	//
	// If RetryIf is nil, these are retried: Unavailable, DeadlineExceeded, any code for which the server
	// has named a delay, and a refusal by a policy unless that is task.Permanent.
	Retry task.RetryPolicy
}

// UnaryClientInterceptor returns an interceptor that runs each call as a task, named by its method,
// and sends the trace to the server.
//
// The keys of methods are full names, such as "/shop.Orders/Get". A method that has an entry uses only
// that, and any other uses byDefault.
//
// A delay that the server names, in the trailer grpc-retry-pushback-ms or in a RetryInfo, is the least
// that Retry waits. If the trailer says not to retry, the error is task.Permanent.
//
// Every error has a status, for status.Code and status.FromError, and errors.Is still finds what it was
// made from. A refusal by a rate limit or a bulkhead is ResourceExhausted. One by any other policy is
// Unavailable, unless the policy's error has a status of its own.
func UnaryClientInterceptor(byDefault Method, methods map[string]Method) grpc.UnaryClientInterceptor {
	fallback, known := byDefault.checked("the default"), make(map[string]*Method, len(methods))
	for name, m := range methods {
		if !strings.HasPrefix(name, "/") || !strings.Contains(name[1:], "/") || strings.HasSuffix(name, "/") {
			panic(fmt.Sprintf(`taskgrpc: UnaryClientInterceptor with the method %q; a full name is like "/shop.Orders/Get"`, name))
		}
		known[name] = m.checked(name)
	}
	madeAt := callsite.Caller()
	return func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		m, ok := known[method]
		if !ok {
			m = fallback
		}
		c := newClientCall(method, req, reply, conn, invoke, opts)
		t := task.New(nameOf(method), c.attempt)
		if sched.Locate(ctx).Hooks() != nil {
			sched.TaskOf(t.Promise()).Code = cmp.Or(userCall(), madeAt)
		}
		if _, err := m.apply(ctx, t).Await(ctx); err != nil {
			c.clearReply()
			if c.sent && !m.Idempotent && !errtree.Is(err, errInvited) {
				err = task.Permanent(err) // for a Retry further up
			}
			return withStatus(ctx, err)
		}
		return nil
	}
}

// checked returns a copy of m, and panics now if a call would.
func (m Method) checked(name string) *Method {
	var mistake string
	switch {
	case m.Timeout < 0 || m.Retry.InitialDelay < 0 || m.Retry.MaxDelay < 0:
		mistake = "a negative duration"
	case m.Retry.MaxAttempts < 0 && m.Retry.MaxAttempts != task.NoLimit:
		mistake = "a negative MaxAttempts"
	case slices.ContainsFunc(m.Policies, func(p task.Policy) bool { return p == nil }):
		mistake = "a nil policy"
	default:
		m.Policies = slices.Clone(m.Policies)
		return &m
	}
	panic(fmt.Sprintf("taskgrpc: UnaryClientInterceptor with %s for %s", mistake, name))
}

// apply gives t the modifiers of m, for a call under ctx.
func (m *Method) apply(ctx context.Context, t *task.Task[any]) *task.Task[any] {
	if sched.Locate(ctx).Tracer() != nil { // otherwise the kind would be allocated for nothing
		t.SpanKind(trace.SpanKindClient)
	}
	if m.Timeout > 0 {
		t.Timeout(m.Timeout)
	}
	for _, p := range m.Policies {
		t.Through(p)
	}
	if m.Idempotent && m.Retry.MaxAttempts != 0 {
		retry := m.Retry
		retry.RetryIf = func(err error) bool { return m.retries(withStatus(ctx, err)) }
		t.Retry(retry)
	}
	return t
}

// retries reports whether an attempt that has failed with err is worth another.
func (m *Method) retries(err *statusError) bool {
	if m.Retry.RetryIf != nil {
		return m.Retry.RetryIf(err)
	}
	code := err.status.Code()
	return code == codes.Unavailable || code == codes.DeadlineExceeded || errtree.Is(err, errInvited) || errtree.Is(err, task.ErrRefused)
}

// StreamClientInterceptor returns an interceptor that sends the trace to the server with each
// streaming call.
//
// It does nothing else. A stream outlives the call that opens it, and only the caller knows what
// has to be sent again after a failure. So put the code that opens and reads a stream in a task,
// and give that task its Timeout, policies and Retry.
func StreamClientInterceptor() grpc.StreamClientInterceptor {
	return func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
		return open(new(outgoing).inject(ctx), desc, conn, method, opts...)
	}
}
