package taskhttp

import (
	"context"
	"net/http"
	"runtime"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/failure/report"
	"github.com/cotask/cotask/internal/observe/callsite"
	"github.com/cotask/cotask/internal/observe/semconv"
	"github.com/cotask/cotask/internal/observe/spans"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/internal/sched/gls"
	"github.com/cotask/cotask/promise"
)

// Handler returns a handler that calls h in a new task for each request. The request's context is
// the context of that task. The tasks that h starts are therefore its children, and h may call
// task.Defer and task.Undo to register functions that run when the request ends. An error from one
// of those functions is logged. Handler panics if h is nil.
//
// The task is named after the pattern of the request's route, such as "GET /users/{id}", or after
// the method alone if no route is known. Handler cannot see the route if a middleware copies the
// request before it reaches the [http.ServeMux]. In that case, wrap the mux in Handler as well. The
// request still runs as one task.
//
// The task fails if h sends a status of 500 or higher, or if h panics. If the client has
// disconnected, and h returns without having sent a status below 500, the task counts as cancelled
// instead. Handler passes a panic on to net/http as a *trycontainer.PanicError, which includes the
// original stack. A panic with [http.ErrAbortHandler] is passed on unchanged.
//
// The task's span is a server span that continues the caller's trace. If an otelhttp handler wraps
// Handler, the task's span is an ordinary child of otelhttp's span. If h or the handler of the
// route is an otelhttp handler, the task has no span of its own.
//
// Cancellation: h is called even if the request's context is already cancelled, and the returned
// handler always waits for h.
func Handler(h http.Handler) http.Handler {
	if h == nil {
		panic("taskhttp: Handler with a nil handler")
	}
	if _, wrapped := h.(*handler); wrapped {
		return h
	}
	return &handler{next: h, madeAt: callsite.Caller()}
}

type handler struct {
	next   http.Handler
	madeAt uintptr // the call of Handler, which is the source of a request whose handler is not the user's
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == "PRI" && r.RequestURI == "*" { // no request, but the beginning of an HTTP/2 connection
		h.next.ServeHTTP(w, r)
		return
	}
	ctx, route := r.Context(), findRoute(h.next, r)
	switch f, outer := enclosing(r); {
	case f == nil:
	case outer.status.Load() == hijacked:
		ctx = apart(ctx)
	case outer.target == r.RequestURI:
		route.refine(f, r)
		if outer.isOnCallersGoroutine() && !f.Ended() {
			defer route.follow(f, f.Name(), r)
			h.next.ServeHTTP(w, r)
			return
		}
	}
	h.serveAsTask(ctx, w, r, route)
}

func (h *handler) serveAsTask(ctx context.Context, w http.ResponseWriter, r *http.Request, route route) {
	s := &served{target: r.RequestURI, goroutine: gls.ID()}
	e := &exchange{next: h.next, request: r, route: route, response: recorder{inner: w, sent: &s.status}}
	e.promise.InitVoid(route.name(r), e.serve)
	t := sched.TaskOf(&e.promise)
	site := sched.Locate(ctx)
	if site.Hooks() != nil {
		t.Code = h.sourceOf(route.handler)
	}
	switch {
	case !site.NeedsServerSpan():
	case isOtelHTTP(codeOf(route.handler)):
		t.NeedOptions().Span.Omit = true
	default:
		t.NeedOptions().Span.Kind = trace.SpanKindServer
		ctx = spans.Extract(ctx, propagation.HeaderCarrier(r.Header))
	}
	s.Context = ctx
	t.Serve(s)

	if _, err := e.promise.Take().Raise(); !errtree.Same(err, e.err) { // a cleanup has failed
		report.Failure(t.Frame(), t.Frame().Name(), err)
	}
	if e.aborted {
		panic(http.ErrAbortHandler)
	}
}

// An exchange is one request and its response.
type exchange struct {
	promise  promise.TaskPromise[struct{}]
	next     http.Handler
	request  *http.Request // as it arrived
	route    route
	response recorder

	aborted bool  // the response has to end with a panic of http.ErrAbortHandler
	err     error // what serve has returned
}

// serve is the body of the task.
func (e *exchange) serve(ctx context.Context) error {
	site, r := sched.Locate(ctx), e.request.WithContext(ctx)
	defer e.describe(site)
	defer e.route.follow(site.Task(), sched.TaskOf(&e.promise).Name, r)
	defer copyBack(e.request, r)
	e.call(r)
	e.err = e.result(ctx)
	if e.err == nil {
		site.Task().WithdrawUndos() // the client has its answer, so not even a cleanup that fails may undo the work
	} else if e.response.status() == unsent && site.Task().WouldUndo() {
		e.aborted = true // or net/http would send 200 for work that is undone
	}
	return e.err
}

// call stops a panic with http.ErrAbortHandler, which is no bug. A reverse proxy, for one, ends
// that way whenever its client hangs up.
func (e *exchange) call(r *http.Request) {
	defer func() {
		switch recovered := recover(); recovered {
		case nil:
		case http.ErrAbortHandler:
			e.aborted = true
		default:
			panic(recovered) // the stack still shows where it began
		}
	}()
	e.next.ServeHTTP(e.response.writer(), r)
}

// result returns the task's error, once the handler has ended.
func (e *exchange) result(ctx context.Context) error {
	status := e.response.status()
	switch {
	case !e.aborted && status != unsent && status < http.StatusInternalServerError:
		return nil
	case cancelerr.HasEnded(ctx): // many handlers answer a cancellation with a 500
		return cancelerr.Ended(ctx)
	case e.aborted:
		return http.ErrAbortHandler
	case status == unsent:
		e.response.note(http.StatusOK) // which net/http is about to send
		return nil
	}
	return failedStatus(status)
}

// describe gives the task's span the attributes that OpenTelemetry has for an HTTP server.
func (e *exchange) describe(site sched.Site) {
	span := site.Span()
	if !span.IsRecording() {
		return
	}
	method := semconv.HTTPRequestMethodKey.String(semconv.Other)
	if isStandard(e.request.Method) {
		method = semconv.HTTPRequestMethodKey.String(e.request.Method)
	}
	attributes, name := append(make([]attribute.KeyValue, 0, 3), method), site.Task().Name()
	if path := strings.IndexByte(name, '/'); path >= 0 {
		attributes = append(attributes, semconv.HTTPRouteKey.String(name[path:]))
	}
	if status := e.response.status(); status > unsent {
		attributes = append(attributes, semconv.HTTPResponseStatusCodeKey.Int(status))
	}
	span.SetAttributes(attributes...) // in one call, since the SDK makes room anew for each
}

// copyBack gives the original request what the handler has stored in its copy. Middleware further
// out may read the Pattern, and net/http removes the temporary files of a MultipartForm.
//
// A field is written only if the handler has written it, so as not to cause a data race.
func copyBack(original, copied *http.Request) {
	if original.Pattern != copied.Pattern {
		original.Pattern = copied.Pattern
	}
	if original.MultipartForm != copied.MultipartForm {
		original.MultipartForm = copied.MultipartForm
	}
}

// isOtelHTTP reports whether code is that of an otelhttp handler. Such a handler starts a server
// span whatever its context holds, and has no type to be known by. If its package is ever renamed,
// a second server span is all that changes.
func isOtelHTTP(code uintptr) bool {
	return strings.HasPrefix(runtime.FuncForPC(code).Name(), "go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp.")
}

// A failedStatus is the error of a request that was answered with a status of 500 or more.
type failedStatus int

func (s failedStatus) Error() string {
	return strings.TrimSpace(s.ErrorType() + " " + http.StatusText(int(s)))
}

// ErrorType is as for StatusError.
func (s failedStatus) ErrorType() string { return strconv.Itoa(int(s)) }
