package task

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/failure/unwind"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/trycontainer"
)

// On makes the task run on the executor e, which limits how many tasks run code at the same time.
// The modifiers to the left of On run on e too, and so do the tasks that the body runs, unless they
// have an On of their own. The task's owner stays on its own executor.
//
// If the task is cancelled while it is queued for its first turn on e, it is removed from the queue
// without running. Its error then matches [ErrNotStarted].
func (t *Task[T]) On(e executor.Executor) *Task[T] {
	t.modifiableWith("On", e == nil || e == (*executor.Queue)(nil), "executor").Bind(e)
	return t
}

// Timeout cancels the task's context when the task has run for d. The owner still waits for the
// body to return. For a body that ignores its context, see [Task.Abandon].
//
// If the body succeeds after the timeout has passed, the task succeeds. If the body fails after the
// timeout has passed, the task's error is a [net.Error] that matches [context.DeadlineExceeded].
// That error names the task and d, and wraps the error of the body.
//
// The timeout covers the modifiers to its left. So t.On(e).Timeout(d) counts the time that the task
// is queued for the executor, and t.Timeout(d).On(e) does not.
//
// The context is also cancelled when the body returns in time. If the task's result still needs the
// context, the body must call [Keep].
func (t *Task[T]) Timeout(d time.Duration) *Task[T] {
	core := t.modifiable("Timeout")
	switch any(t).(type) {
	case *Task[*http.Response], *Task[io.ReadCloser]:
		// If the body forgets Keep, reading the response fails with the cause of the request's context.
		// Only a region that has no timer can pass on the cause which says so.
		core.Wrap(new(cancelOn))
	}
	core.Wrap(&guard{timeout: cmp.Or(d, -1)})
	return t
}

// CancelOn gives the task a second source of cancellation. The task is cancelled when token fires,
// as well as when its owner's context is cancelled.
//
// The token cancels the body and the modifiers to the left of CancelOn. Once the token has fired, a
// [Task.Retry] to the right of CancelOn makes no more attempts either.
func (t *Task[T]) CancelOn(token cancel.Token) *Task[T] {
	t.modifiable("CancelOn").Wrap(&cancelOn{token: token})
	return t
}

type cancelOn struct {
	sched.Modifier
	token cancel.Token
}

func (m *cancelOn) Attempt(ctx context.Context, t *sched.Task) error {
	r := new(sched.Region)
	r.OpenMerged(sched.Locate(ctx), m.token.Context())
	defer r.Close()
	err := m.Inner.Attempt(r.Context(), t)
	if isReturned(err) && m.token.Err() != nil {
		r.NoteCancelOn()
	}
	return cancelerr.Explain(r.Context(), err)
}

// NewTrace makes the task's span the root of a new trace, with a link to the span of its owner. Use
// it for each round of a long-running loop, which would otherwise produce one endless trace.
// NewTrace affects only tracing: the owner still cancels the task and waits for it.
func (t *Task[T]) NewTrace() *Task[T] {
	t.modifiable("NewTrace").NeedOptions().Span.NewTrace = true
	return t
}

// SpanKind sets the kind of the task's OpenTelemetry span. Use it for a task that calls another
// process, or that serves a call from one.
func (t *Task[T]) SpanKind(kind trace.SpanKind) *Task[T] {
	t.modifiable("SpanKind").NeedOptions().Span.Kind = kind
	return t
}

// OnDiscard registers fn to be called with the task's value if no caller will receive that value.
// Use it to close a file or a connection that would otherwise leak, or to roll back.
//
// A value is discarded when the body has returned it with a nil error, but the task has lost a
// race, another task in its group has failed, or one of its own cleanups has failed. The call of fn
// comes before the task's owner returns. fn is not called for a value that the body returns
// together with an error, nor for a value that a caller receives.
func (t *Task[T]) OnDiscard(fn func(T)) *Task[T] {
	o := t.modifiableWith("OnDiscard", fn == nil, "function").NeedOptions()
	o.OnDiscard, o.HasOnDiscard = append(o.OnDiscard, func(t *sched.Task, _ error) { fn(*sched.ValueOf[T](t)) }), true
	return t
}

// Finally registers fn to be called once with the task's result. Unlike a defer statement in the
// body, fn is called even if the body never began. So Finally is the way to release something that
// was acquired before the task was run.
//
// The call comes after the task's cleanups, and before the owner gets the result. A value that fn
// sees may still be discarded afterwards. If a task has several Finally functions, they are called
// in the order in which they were registered.
func (t *Task[T]) Finally(fn func(trycontainer.Try[T])) *Task[T] {
	o := t.modifiableWith("Finally", fn == nil, "function").NeedOptions()
	o.Finally = append(o.Finally, func(t *sched.Task, err error) {
		var value T
		if !unwind.Is(err) {
			value = *sched.ValueOf[T](t)
		}
		fn(trycontainer.Of(value, err))
	})
	return t
}

// modifiable returns the core of t, and panics in the name of call if t has an owner.
func (t *Task[T]) modifiable(call string) *sched.Task {
	core := t.core()
	core.MustBeMade(call)
	if core.Frame() != nil {
		panic(fmt.Sprintf("task: %s on task %q, which already has an owner", call, core.Name))
	}
	return core
}

// modifiableWith is modifiable for a call whose argument, which is a what, must not be nil.
func (t *Task[T]) modifiableWith(call string, argIsNil bool, what string) *sched.Task {
	core := t.modifiable(call)
	if argIsNil {
		panicNil(call, core.Name, what)
	}
	return core
}
