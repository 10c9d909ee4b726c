package task

import (
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/cancelerr"
	"github.com/cotask/cotask/internal/lazyctx"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/trycontainer"
)

// On runs the task, with the modifiers to its left, on e. The tasks that it
// awaits inherit e, and its owner goes on where it was.
//
// A task that is cancelled while it is queued for its first turn is withdrawn,
// and its error matches ErrNotStarted.
func (t *Task[T]) On(e executor.Executor) *Task[T] {
	t.mustBeModifiable("On", e == nil || e == (*executor.Queue)(nil), "executor")
	t.core().Bind(e)
	return t
}

// Timeout cancels the task, with the modifiers to its left, d after it begins,
// and still waits for it. A body that succeeds late has succeeded. Any error that comes
// late is a net.Error that matches context.DeadlineExceeded, names the task and d, and
// wraps what the body returned.
//
// So On(e).Timeout(d) counts the time spent queued, and Timeout(d).On(e) does not.
func (t *Task[T]) Timeout(d time.Duration) *Task[T] {
	t.mustBeModifiable("Timeout", false, "")
	m := &timeout{after: d}
	t.core().Wrap(&m.Modifier, m)
	return t
}

type timeout struct {
	sched.Modifier
	after time.Duration
}

func (m *timeout) Run(ctx context.Context, inner sched.Inner) sched.Outcome {
	site, r := sched.Locate(ctx), new(struct {
		sched.Region
		deadline lazyctx.Timeout
	})
	r.OpenTimed(&site, &r.deadline, inner.Task.Core().Name(), m.after)
	defer r.Close()
	defer site.Pending(m.after).Stop()
	o := inner.Run(r.Context())
	if !returnedError(o) {
		return o
	}
	if why := r.deadline.Fired(); why != nil {
		return sched.Failed(cancelerr.TimedOut(why, o.Err()))
	}
	return sched.Failed(cancelerr.Explain(r.Context(), o.Err()))
}

// returnedError reports whether o is an error, and not a success, a panic or a Goexit.
func returnedError(o sched.Outcome) bool { return o.Err() != nil && !o.Unwound() }

// CancelOn cancels the task, with the modifiers to its left, when token fires as
// well as when its owner's context does. A Retry to its right then gives up.
func (t *Task[T]) CancelOn(token cancel.Token) *Task[T] {
	t.mustBeModifiable("CancelOn", false, "")
	m := &cancelOn{token: token}
	t.core().Wrap(&m.Modifier, m)
	return t
}

type cancelOn struct {
	sched.Modifier
	token cancel.Token
}

func (m *cancelOn) Run(ctx context.Context, inner sched.Inner) sched.Outcome {
	site, r := sched.Locate(ctx), new(sched.Region)
	r.Open(&site, lazyctx.Token(m.token).Context())
	defer r.Close()
	o := inner.Run(r.Context())
	if !returnedError(o) {
		return o
	}
	if m.token.Err() != nil {
		site.Frame().Task().NoteCancelOn(r)
	}
	return sched.Failed(cancelerr.Explain(r.Context(), o.Err()))
}

// NewTrace makes the task's span the root of a new trace, with a link to its owner's span.
// It is for each round of a loop that would otherwise be one endless trace. The task is
// still its owner's in every other way.
func (t *Task[T]) NewTrace() *Task[T] {
	t.mustBeModifiable("NewTrace", false, "")
	t.core().MarkSpan().NewTrace = true
	return t
}

// SpanKind sets the kind of the task's span, for a task that calls or serves another process.
func (t *Task[T]) SpanKind(kind trace.SpanKind) *Task[T] {
	t.mustBeModifiable("SpanKind", false, "")
	t.core().MarkSpan().Kind = kind
	return t
}

// OnDiscard calls fn with a value that the body returned with a nil error but
// that will not be delivered: a sibling failed, it lost a race, or a clean-up
// failed. The call comes before the owner returns. Use it to close or roll back.
func (t *Task[T]) OnDiscard(fn func(T)) *Task[T] {
	t.mustBeModifiable("OnDiscard", fn == nil, "function")
	t.promise.Engine().OnDiscard(fn)
	return t
}

// Finally calls fn with the task's result, once, after the clean-ups and before
// the owner goes on, even if the body never began. A value that it sees may yet
// be discarded. Several are called in the order given.
func (t *Task[T]) Finally(fn func(trycontainer.Try[T])) *Task[T] {
	t.mustBeModifiable("Finally", fn == nil, "function")
	t.promise.Engine().Finally(fn)
	return t
}

func (t *Task[T]) mustBeModifiable(call string, argIsNil bool, arg string) {
	if t.core().Frame() != nil {
		panic(fmt.Sprintf("task: %s on task %q, which already has an owner", call, t.name()))
	}
	if argIsNil {
		panicNil(call, t.name(), arg)
	}
}
