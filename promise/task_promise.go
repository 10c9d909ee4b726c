package promise

import (
	"context"
	"reflect"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/errlist"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/trycontainer"
)

// A TaskPromise is what a task.Task wraps: a body until it has run, and then its result,
// with the token and the executor that it runs under. It is low-level.
type TaskPromise[T any] struct {
	core      sched.Task
	callbacks *callbacks[T] // nil if there are none

	// The result is a Try, kept in two halves so that a task is small. Others may read them
	// once the frame is settled.
	stage stage
	value T
}

// A stage is a valueBody[T], a voidBody or a plainBody, and then a *failed, or nil for a success.
// A func in an interface needs no allocation; a closure around it would.
type stage interface{ code() uintptr }

type (
	valueBody[T any] func(context.Context) (T, error)
	voidBody         func(context.Context) error
	plainBody        func() error
	failed           struct{ sched.Outcome }
)

func (b valueBody[T]) code() uintptr { return reflect.ValueOf(b).Pointer() }
func (b voidBody) code() uintptr     { return reflect.ValueOf(b).Pointer() }
func (b plainBody) code() uintptr    { return reflect.ValueOf(b).Pointer() }
func (*failed) code() uintptr        { return 0 }

type callbacks[T any] struct {
	finally   []func(trycontainer.Try[T])
	onDiscard []func(T)
	discards  bool    // onDiscard has been set; unlike that, anyone may read it
	code      uintptr // stands for the body's, unless it is zero
}

// Result returns the result without waiting. It is empty until p is settled.
func (p *TaskPromise[T]) Result() trycontainer.Try[T] {
	f := p.core.Frame()
	if f == nil || !f.Settled() {
		return trycontainer.Try[T]{}
	}
	if f.Is(sched.Shared) {
		p.engine().Deliver()
	}
	if o := p.engine().Outcome(); f.Discarded() && !o.Unwound() {
		return errorTry[T](errlist.Combine(o.Err(), sched.ErrDiscarded))
	}
	return p.ended()
}

// Token returns the task's cancellation, without what its own modifiers add.
// It is for the body, and for others once p is settled.
func (p *TaskPromise[T]) Token() cancel.Token {
	if f := p.core.Frame(); f != nil {
		return cancel.FromContext(f)
	}
	return cancel.Token{}
}

// Executor returns where the task runs. Until it has an owner, that is what On has bound it
// to, or nil. From then on it is as for Token.
func (p *TaskPromise[T]) Executor() executor.Executor {
	f := p.core.Frame()
	if f == nil {
		return p.core.Home(nil)
	}
	for ; f != nil; f = f.Parent() {
		if e := f.Executor(); e != nil {
			return e
		}
	}
	return executor.Default()
}

// Init gives a new promise a name and a body.
func (p *TaskPromise[T]) Init(name string, body func(context.Context) (T, error)) {
	p.core.SetName(name)
	p.stage = valueBody[T](body)
}

// InitVoid is Init for a body without a value.
func (p *TaskPromise[T]) InitVoid(name string, body func(context.Context) error) {
	p.core.SetName(name)
	p.stage = voidBody(body)
}

// InitPlain is InitVoid for a body without a context.
func (p *TaskPromise[T]) InitPlain(name string, body func() error) {
	p.core.SetName(name)
	p.stage = plainBody(body)
}

// Await is the whole of awaiting a task: it claims p, passes the transform, runs p on this
// goroutine, and delivers the result.
func (p *TaskPromise[T]) Await(ctx context.Context) trycontainer.Try[T] {
	p.core.Claim("Await", new(sched.Frame))
	e, returned := p.engine(), false
	defer func() {
		if !returned {
			e.interrupted(ctx)
		}
	}()
	switch at, err := AwaitTransform(ctx, OpAwait); {
	case err != nil:
		e.skipAt(at.Site, err)
	case p.core.Modified():
		e.runBound(at.Site)
	default:
		e.Run(&at.Site, nil)
	}
	returned = true
	e.Deliver()
	if e.Outcome().Unwound() {
		sched.RaiseRefusal()
	}
	return p.ended()
}

// Engine returns the methods that an owner other than Await needs.
func (p *TaskPromise[T]) Engine() sched.Typed[T] { return p.engine() }

// Runnable is Engine without the type.
func (p *TaskPromise[T]) Runnable() sched.Runnable { return p.engine() }

func (p *TaskPromise[T]) engine() *engine[T] { return (*engine[T])(p) }

// ended returns how a settled p ended: its Result, without ErrDiscarded.
func (p *TaskPromise[T]) ended() trycontainer.Try[T] {
	return trycontainer.WithValue(p.engine().Outcome(), p.value)
}
