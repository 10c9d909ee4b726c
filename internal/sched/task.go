package sched

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel/trace"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/trycontainer"
)

// Runnable is what an owner needs of a task's promise of any type.
//
// The owner claims it, and then calls Run or Skip. If the result is a success, it ends
// with Deliver or Discard.
type Runnable interface {
	Core() *Task

	// Run runs the body on this goroutine, settles the task, and resumes job unless that is
	// nil. It does all that even if the body calls runtime.Goexit, and then does not return.
	Run(s *Site, job *Job)

	// Skip is Run for a task that will never begin.
	Skip(s *Site, why error, job *Job)

	// Attempt runs the body and its clean-ups, inside the modifiers.
	Attempt(ctx context.Context) Outcome

	// Drop is for a modifier. It discards the value of an attempt that succeeded, and returns why
	// with whatever that adds.
	Drop(ctx context.Context, why Outcome) Outcome

	Outcome() Outcome

	// Deliver says that the value has reached somebody, and reports whether it had not
	// been discarded first.
	Deliver() bool

	// Discard gives a value that has not been delivered to the OnDiscard and Undo
	// functions, and returns how they ended. It may be repeated.
	Discard() Outcome

	// Discardable reports whether Discard would have anything to call.
	Discardable() bool

	// Code returns the address of the body's code, until the task is settled.
	Code() uintptr
}

// Typed is Runnable with what does depend on the result's type.
type Typed[T any] interface {
	Runnable

	// Ended returns how the settled task ended, whether or not its value was discarded.
	Ended() trycontainer.Try[T]

	// These three are for a task that has no owner yet. SetCode names the user's function,
	// for a task whose body is the library's own.
	Finally(func(trycontainer.Try[T]))
	OnDiscard(func(T))
	SetCode(uintptr)

	// These two are for a modifier. Fork returns a new task that runs inner, and so can go on
	// after this one has ended.
	SetValue(T)
	Fork(inner Inner) Typed[T]
}

// A Task is the part of a task's promise that does not depend on the result's type.
type Task struct {
	frame     link[Frame] // nil until it has an owner
	name      string
	modifiers *Modifier // the outermost
}

// SetName names a new task.
func (t *Task) SetName(name string) { t.name = name }

// Name returns the task's name.
func (t *Task) Name() string { return t.name }

// Frame returns the task's frame, or nil if it has no owner.
func (t *Task) Frame() *Frame { return t.frame.load() }

// Claim makes the caller the task's one owner, with a new frame, and panics in the name of
// call if it has one already.
func (t *Task) Claim(call string, f *Frame) {
	f.name = t.name
	if !t.frame.claim(f) {
		t.panicOwned(call)
	}
}

// ClaimOwn is Claim for a task that the caller has made, and shown to nobody.
func (t *Task) ClaimOwn(f *Frame) {
	f.name = t.name
	t.frame.init(f)
}

func (t *Task) panicOwned(call string) {
	panic(fmt.Sprintf("task: %s of task %q, which already has an owner", call, t.name))
}

// A Wrapper runs in place of what it wraps, and runs that as it sees fit.
type Wrapper interface {
	Run(ctx context.Context, inner Inner) Outcome
}

// A Modifier is a Wrapper's place in a task. Embed it, so that the two are one allocation.
type Modifier struct {
	wrapper Wrapper
	inner   *Modifier
}

// Wrap puts w around all that t runs so far, using m.
func (t *Task) Wrap(m *Modifier, w Wrapper) {
	m.wrapper, m.inner = w, t.modifiers
	t.modifiers = m
}

// Modified reports whether t has a modifier to run.
func (t *Task) Modified() bool { return t.modifiers != nil }

// DropModifiers lets go of them, once t has ended.
func (t *Task) DropModifiers() { t.modifiers = nil }

// Whole returns all that r, whose core is t, runs.
func (t *Task) Whole(r Runnable) Inner { return Inner{r, t.modifiers} }

// An Inner is what a Wrapper wraps: the earlier modifiers, the body and its clean-ups.
type Inner struct {
	Task      Runnable
	modifiers *Modifier
}

// Run makes one attempt. A panic in the body or a clean-up is in the outcome;
// runtime.Goexit passes through.
func (in Inner) Run(ctx context.Context) Outcome {
	if m := in.modifiers; m != nil {
		return m.wrapper.Run(ctx, Inner{in.Task, m.inner})
	}
	return in.Task.Attempt(ctx)
}

// Wrappers yields those inside, outermost first.
func (in Inner) Wrappers(yield func(Wrapper) bool) {
	for m := in.modifiers; m != nil && yield(m.wrapper); {
		m = m.inner
	}
}

// MoveTo makes in the modifiers of another task.
func (in Inner) MoveTo(t *Task) { t.modifiers = in.modifiers }

// A binding is the modifier On. Under another modifier it is a hop. The outermost is the
// owner's to act on instead, so that a task which is queued needs no goroutine.
type binding struct {
	Modifier
	executor executor.Executor
}

// Bind makes e the executor of all that t runs so far.
func (t *Task) Bind(e executor.Executor) {
	b := &binding{executor: e}
	t.Wrap(&b.Modifier, b)
}

func (b *binding) Run(ctx context.Context, inner Inner) (o Outcome) {
	site, f := Locate(ctx), inner.Task.Core().Frame()
	returned := false
	defer func() {
		if !returned && o.Err() == nil { // the way back is refused
			f.state.Or(stranded)
		}
	}()
	err := site.Hop(b.executor, f, func() { o = inner.Run(ctx) })
	returned = true
	if err != nil {
		f.state.Or(withdrawn)
		return Failed(NotStarted(err))
	}
	return o
}

// Binding returns the executor that t's owner must start it on, or nil.
func (t *Task) Binding() executor.Executor {
	if t.modifiers != nil {
		if b, ok := t.modifiers.wrapper.(*binding); ok {
			return b.executor
		}
	}
	return nil
}

// TakeBinding is Binding for the owner that is going to act on it.
func (t *Task) TakeBinding() executor.Executor {
	e := t.Binding()
	if e != nil {
		t.modifiers = t.modifiers.inner
	}
	return e
}

// Home returns the executor that t's body will run on, if it is started on e.
func (t *Task) Home(e executor.Executor) executor.Executor {
	for m := t.modifiers; m != nil; m = m.inner {
		if b, ok := m.wrapper.(*binding); ok {
			e = b.executor
		}
	}
	return e
}

// SpanOptions say how a task's span begins.
type SpanOptions struct {
	NewTrace bool
	Kind     trace.SpanKind
}

// A spanMark holds them. The span begins outside all modifiers, so the mark is the innermost,
// where it cannot come between a binding and the owner.
type spanMark struct {
	Modifier
	SpanOptions
}

func (*spanMark) Run(ctx context.Context, inner Inner) Outcome { return inner.Run(ctx) }

// MarkSpan returns t's options, for the caller to change.
func (t *Task) MarkSpan() *SpanOptions {
	last := &t.modifiers
	for ; *last != nil; last = &(*last).inner {
		if mark, ok := (*last).wrapper.(*spanMark); ok {
			return &mark.SpanOptions
		}
	}
	mark := new(spanMark)
	mark.wrapper, *last = mark, &mark.Modifier
	return &mark.SpanOptions
}

func (t *Task) spanOptions() SpanOptions {
	for m := t.modifiers; m != nil; m = m.inner {
		if mark, ok := m.wrapper.(*spanMark); ok {
			return mark.SpanOptions
		}
	}
	return SpanOptions{}
}
