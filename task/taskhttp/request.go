package taskhttp

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/trycontainer"
)

// Request returns a task that sends req with client, or with http.DefaultClient if
// that is nil. Its value is the response, whatever the status. The caller must
// close the body, which stays readable until then.
//
// The request is sent under the task's context, with its trace context in the
// headers. Cancelling req's own context cancels it too.
//
// Several tasks may be given the same req, and each may be retried. As
// http.Client does, they close req.Body. The first to send reads it, and the others
// call req.GetBody; if there is none, their error matches ErrBodyConsumed.
func Request(name string, client *http.Client, req *http.Request) *task.Task[*http.Response] {
	return newTask("Request", name, client, req, func(*http.Response) error { return nil })
}

// RequestOK is Request, but fails with the error of CheckStatus.
func RequestOK(name string, client *http.Client, req *http.Request) *task.Task[*http.Response] {
	return newTask("RequestOK", name, client, req, CheckStatus)
}

func newTask(call, name string, client *http.Client, req *http.Request, check func(*http.Response) error) *task.Task[*http.Response] {
	if req == nil {
		panic(fmt.Sprintf("taskhttp: %s for %q with a nil request", call, name))
	}
	s := &sender{client: cmp.Or(client, http.DefaultClient), req: req, body: share(req), check: check}
	t := task.New(name, s.attempt).OnDiscard(func(resp *http.Response) {
		if resp != nil { // OrElse may supply anything
			_ = resp.Body.Close()
		}
	})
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

	previous atomic.Pointer[error] // of the last attempt; under Abandon they overlap
}

func (s *sender) attempt(ctx context.Context) (*http.Response, error) {
	req, err := s.prepare(ctx)
	if err != nil {
		return nil, err
	}
	var resp *http.Response
	sent := false
	err = task.Blocking(ctx, func() (err error) {
		sent = true
		if resp, err = s.client.Do(req); err != nil {
			return err
		}
		return s.check(resp)
	})
	if !sent && req.Body != nil {
		_ = req.Body.Close()
	}
	if err != nil {
		if failed, ok := err.(*url.Error); ok {
			failed.Err = explain(ctx, failed.Err)
		}
		if s.req.Context().Err() != nil {
			err = hopelessError{err}
		}
		s.previous.Store(new(err))
		return nil, err
	}
	resp.Body = keepUntilClosed(ctx, resp.Body)
	return resp, nil
}

// A hopelessError is that of a request whose own context has ended. Retry uses up its
// attempts at once. Permanent would also end a Hedge, whose other requests may be fine.
type hopelessError struct{ error }

func (e hopelessError) Unwrap() error           { return e.error }
func (hopelessError) RetryAfter() time.Duration { return 0 }

func (s *sender) prepare(ctx context.Context) (*http.Request, error) {
	req := s.req.Clone(ctx)
	if req.Header == nil {
		req.Header = http.Header{}
	}
	// The global propagator does nothing until a program sets it.
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(req.Header))
	otel.GetTextMapPropagator().Inject(ctx, propagation.HeaderCarrier(req.Header))

	var err error
	switch previous := s.previous.Load(); {
	case s.body == nil:
	case s.body.take():
		req.Body = s.body.ReadCloser
	case req.GetBody != nil:
		if req.Body, err = req.GetBody(); err != nil {
			err = fmt.Errorf("taskhttp: GetBody: %w", err)
		}
	case previous != nil:
		err = task.Permanent(fmt.Errorf("%w; cannot retry: %w", *previous, ErrBodyConsumed))
	default:
		err = ErrBodyConsumed // not Permanent, which would cancel the hedge that has the body
	}
	return req, err
}

// explain makes a cancellation match both its kind and its cause.
// HTTP/1 reports only the cause, and HTTP/2 only the kind.
func explain(ctx context.Context, err error) error {
	if cancel.Is(ctx, err) {
		return cancel.Err(ctx)
	}
	return err
}
