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

// On runs the task, with the modifiers to its left, on e. The tasks that it
// awaits inherit e, and its owner goes on where it was.
//
// A task that is cancelled while it is queued for its first turn is withdrawn,
// and its error matches ErrNotStarted.
func (t *Task[T]) On(e executor.Executor) *Task[T] {
	t.modifiableWith("On", e == nil || e == (*executor.Queue)(nil), "executor").Bind(e)
	return t
}

// Timeout cancels the task, with the modifiers to its left, d after it begins,
// and still waits for it. A body that succeeds late has succeeded. Any error that comes
// late is a net.Error that matches context.DeadlineExceeded, names the task and d, and
// wraps what the body returned.
//
// So On(e).Timeout(d) counts the time spent queued, and Timeout(d).On(e) does not.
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

// CancelOn cancels the task, with the modifiers to its left, when token fires as
// well as when its owner's context does. A Retry to its right then gives up.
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

// NewTrace makes the task's span the root of a new trace, with a link to its owner's span.
// It is for each round of a loop that would otherwise be one endless trace. The task is
// still its owner's in every other way.
func (t *Task[T]) NewTrace() *Task[T] {
	t.modifiable("NewTrace").NeedOptions().Span.NewTrace = true
	return t
}

// SpanKind sets the kind of the task's span, for a task that calls or serves another process.
func (t *Task[T]) SpanKind(kind trace.SpanKind) *Task[T] {
	t.modifiable("SpanKind").NeedOptions().Span.Kind = kind
	return t
}

// OnDiscard calls fn with a value that the body returned with a nil error but
// that will not be delivered: a sibling failed, it lost a race, or a cleanup
// failed. The call comes before the owner returns. Use it to close or roll back.
func (t *Task[T]) OnDiscard(fn func(T)) *Task[T] {
	o := t.modifiableWith("OnDiscard", fn == nil, "function").NeedOptions()
	o.OnDiscard, o.HasOnDiscard = append(o.OnDiscard, func(t *sched.Task, _ error) { fn(*sched.ValueOf[T](t)) }), true
	return t
}

// Finally calls fn with the task's result, once, after the cleanups and before
// the owner goes on, even if the body never began. A value that it sees may yet
// be discarded. Several are called in the order given.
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
