package taskhttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/internal/observe/spans"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/trycontainer"
)

// Request returns a task that sends req with client. A nil client means [http.DefaultClient]. The
// task's value is the response, whatever its status. The caller must close the response body, which
// stays readable until then. If the response never reaches a caller, for example because the task
// lost a race, it is closed automatically. Request panics if req is nil.
//
// The request is sent with the task's context, and also sees the values of its own context.
//
// A request is idempotent if its method is GET, HEAD, OPTIONS or TRACE, or if it has an
// Idempotency-Key or X-Idempotency-Key header. This is the definition that net/http uses. If any
// other request fails after it may have taken effect, the error is marked with [task.Permanent], so
// Retry does not send the request again.
//
// You may pass the same req to several tasks, and each of those tasks may be retried. The first
// attempt to send the request reads req.Body. Every other attempt calls req.GetBody, or fails with
// an error that matches [ErrBodyConsumed] if GetBody is nil. The tasks close req.Body, as an
// [http.Client] does. All attempts share req.Trailer, so do not send a request twice at the same
// time if its body sets trailers.
//
// Cancellation: cancelling the task or the context of req aborts the request and ends any retries.
// The server may still have acted on the request. A cancellation or a Timeout also interrupts
// reading the response body.
func Request(name string, client *http.Client, req *http.Request) *task.Task[*http.Response] {
	return newTask("Request", callsite.Caller(), name, client, req, func(*http.Response) error { return nil })
}

// RequestOK is like [Request], but the task fails if the response has a status of 400 or higher.
// The error is the one that [CheckStatus] returns, and the response body is then already closed.
// Use RequestOK if you want Retry to act on the status.
func RequestOK(name string, client *http.Client, req *http.Request) *task.Task[*http.Response] {
	return newTask("RequestOK", callsite.Caller(), name, client, req, CheckStatus)
}

func newTask(call string, source uintptr, name string, client *http.Client, req *http.Request, check func(*http.Response) error) *task.Task[*http.Response] {
	if req == nil {
		panic(fmt.Sprintf("taskhttp: %s for %q with a nil request", call, name))
	}
	s := &sender{client: cmp.Or(client, http.DefaultClient), req: req, body: share(req), check: check}
	t := task.New(name, s.attempt).OnDiscard(func(resp *http.Response) {
		if resp != nil && resp.Body != nil { // OrElse may supply anything
			_ = resp.Body.Close()
		}
	})
	sched.TaskOf(t.Promise()).Code = source
	if s.body != nil {
		t.Finally(func(trycontainer.Try[*http.Response]) { s.body.leave() })
	}
	if req.Context().Done() != nil {
		t.CancelOn(cancel.FromContext(req.Context()))
	}
	return t
}

// A sender makes one task's attempts.
type sender struct {
	client *http.Client
	req    *http.Request
	body   *sharedBody // nil if req has none
	check  func(*http.Response) error

	// Under Abandon, attempts overlap.
	previous atomic.Pointer[error] // of the last attempt
	spent    atomic.Bool           // req is not idempotent, and an attempt may take effect or has
}

var errMayHaveTakenEffect = errors.New("taskhttp: the request is not idempotent, and an earlier attempt may have taken effect")

func (s *sender) attempt(ctx context.Context) (*http.Response, error) {
	once := !isIdempotent(s.req)
	if once && s.spent.Swap(true) {
		return nil, s.refuseRetry(errMayHaveTakenEffect)
	}
	resp, harmless, err := s.send(ctx, once)
	if err != nil {
		if harmless {
			s.spent.Store(false)
		}
		s.previous.Store(new(err))
		return nil, err
	}
	resp.Body = keepUntilClosed(ctx, resp)
	return resp, nil
}

// send makes one attempt. If that fails, harmless says that it cannot have taken effect.
func (s *sender) send(ctx context.Context, once bool) (resp *http.Response, harmless bool, err error) {
	client, sendCtx := s.client, s.withOwnValues(ctx)
	var reach *reach
	if once {
		sendCtx, client, reach = watchReach(sendCtx, client)
	}
	req, err := s.prepare(sendCtx)
	if err != nil {
		return nil, true, err
	}
	sent := false
	err = task.Blocking(ctx, func() (err error) {
		sent = true
		if resp, err = client.Do(req); err != nil {
			harmless = !once || reach.nowhere(err)
			return explainFailure(ctx, err, harmless)
		}
		resp.Request = cmp.Or(resp.Request, req) // a RoundTripper need not set it
		harmless = wasTurnedAway(resp)
		return s.check(resp)
	})
	if !sent && req.Body != nil {
		_ = req.Body.Close()
	}
	return resp, harmless || !sent, err
}

// explainFailure rewrites an error of Client.Do, and leaves it a *url.Error.
func explainFailure(ctx context.Context, err error, mayRepeat bool) error {
	failed, ok := err.(*url.Error)
	if !ok {
		return err
	}
	failed.URL, failed.Err = redactURL(failed.URL), redactError(cancelerr.Explain(ctx, failed.Err))
	if !mayRepeat {
		failed.Err = task.Permanent(failed.Err)
	}
	return failed
}

func (s *sender) refuseRetry(why error) error {
	if previous := s.previous.Load(); previous != nil {
		why = fmt.Errorf("%w; cannot retry: %w", *previous, why)
	}
	return task.Permanent(why)
}

// withOwnValues adds the values of the request's own context to the task's.
func (s *sender) withOwnValues(ctx context.Context) context.Context {
	own := s.req.Context()
	if own == context.Background() {
		return ctx
	}
	merged := sched.Locate(ctx).WithValues(&overlay{ctx, own})
	if !sched.Locate(ctx).Span().Exists() {
		return merged
	}
	return trace.ContextWithSpan(merged, trace.SpanFromContext(ctx)) // own has an ancestor's
}

func (s *sender) prepare(ctx context.Context) (*http.Request, error) {
	req := s.req.Clone(ctx)
	req.Trailer = s.req.Trailer // not a copy, since the body may set its values as it is read
	if req.Header == nil {
		req.Header = http.Header{}
	}
	spans.Propagator().Inject(ctx, propagation.HeaderCarrier(req.Header))

	var err error
	switch {
	case s.body == nil:
	case s.body.take():
		req.Body = s.body.ReadCloser
	case req.GetBody != nil:
		req.Body, err = req.GetBody()
		if err != nil {
			err = fmt.Errorf("taskhttp: GetBody: %w", err)
		}
	default:
		err = s.refuseRetry(ErrBodyConsumed)
	}
	return req, err
}
