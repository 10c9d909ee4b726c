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

// A Method holds the settings with which [UnaryClientInterceptor] calls a unary method. The zero
// value makes a single attempt, which only the caller's context limits.
type Method struct {
	// Timeout limits each attempt, and is sent to the server as the deadline of that attempt. Zero
	// means no timeout.
	Timeout time.Duration

	// Policies, such as a circuit breaker or a rate limit, apply to each attempt. They are passed
	// to [task.Task.Through] in this order, so the first policy is the innermost. The time that an
	// attempt spends waiting for a policy does not count against Timeout.
	Policies []task.Policy

	// Idempotent declares that the server can safely receive the same call twice. The interceptor
	// retries a method only if Idempotent is true.
	//
	// If Idempotent is false, the interceptor also keeps a Retry in your own code from repeating
	// the call. It marks the error of a call that may have been sent with [task.Permanent], unless
	// the server has asked for a retry delay.
	Idempotent bool

	// Retry says how often and when a failed call is attempted again. It is used only if Idempotent
	// is true and Retry.MaxAttempts is not zero.
	//
	// If Retry.RetryIf is nil, the interceptor retries these failures:
	//
	//   - the codes Unavailable and DeadlineExceeded;
	//   - any code for which the server has asked for a retry delay;
	//   - a refusal by a policy, unless the refusal is marked with [task.Permanent], as the refusal of
	//     a circuit breaker is.
	Retry task.RetryPolicy
}

// UnaryClientInterceptor returns an interceptor that runs each unary call as a task, with the
// timeout, policies and retries of a [Method]. The task is named after the method, and its trace
// context is sent to the server.
//
// The keys of methods are full method names, such as "/shop.Orders/Get". A method that has an entry
// in the map uses only that entry, and every other method uses byDefault. The map may be nil.
// UnaryClientInterceptor panics if a key is not a full method name, or if a Method has a nil
// policy, a negative duration or an invalid MaxAttempts.
//
// A server can ask for a retry delay with the trailer grpc-retry-pushback-ms, or with a RetryInfo
// in the details of the status. The interceptor then waits at least that long before the next
// attempt. If the trailer says not to retry, the error is marked with [task.Permanent].
//
// Every error that the interceptor returns has a gRPC status, so status.Code and status.FromError
// work as usual, and errors.Is still finds the underlying errors. If a rate limit or a bulkhead
// refuses the call, the code is ResourceExhausted. If any other policy refuses the call, the code
// is Unavailable, unless the policy's error has a status of its own.
//
// Cancellation: cancelling the caller's context aborts the current attempt and ends the retries.
// The error then has the code Canceled, or DeadlineExceeded if the context reached its deadline.
// The server may still have acted on the call.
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

// StreamClientInterceptor returns an interceptor that sends the trace context to the server with
// each streaming call.
//
// The interceptor adds no timeout and no retries, because a stream outlives the call that opens it,
// and only your code knows what to send again after a failure. Instead, put the code that opens and
// reads the stream in a task, and give that task its Timeout, policies and Retry.
func StreamClientInterceptor() grpc.StreamClientInterceptor {
	return func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
		return open(new(outgoing).inject(ctx), desc, conn, method, opts...)
	}
}
