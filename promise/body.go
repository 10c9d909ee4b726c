package promise

import (
	"context"
	"reflect"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/trycontainer"
)

// The bodies that a Promise[T] can run: a valueBody[T], a voidBody, or either inside
// a *modified[T]. A func in an interface needs no allocation; a closure around it would.
type (
	valueBody[T any] func(context.Context) (T, error)
	voidBody         func(context.Context) error
)

type modified[T any] struct {
	plain     stage
	wrappers  []Wrapper[T] // innermost first
	finally   []func(trycontainer.Try[T])
	onDiscard []func(T)
	tokens    []cancel.Token // of the CancelOn modifiers
	first     [1]Wrapper[T]  // backs wrappers while there is only one
}

func (b valueBody[T]) code() uintptr { return reflect.ValueOf(b).Pointer() }
func (b voidBody) code() uintptr     { return reflect.ValueOf(b).Pointer() }
func (m *modified[T]) code() uintptr { return m.plain.code() }

// A Wrapper is a modifier: it runs in place of what it wraps, and runs that as
// it sees fit. It is low-level.
type Wrapper[T any] func(ctx context.Context, inner Inner[T]) trycontainer.Try[T]

// An Inner is what a Wrapper wraps: the earlier wrappers, the body and the
// body's clean-ups. It is low-level.
type Inner[T any] struct {
	frame    *Frame // holds the clean-ups
	body     *modified[T]
	wrappers int
}

// Name returns the task's name.
func (in Inner[T]) Name() string { return in.frame.name }

// Succeeded reports whether the body has returned nil in an attempt that failed all the same.
func (in Inner[T]) Succeeded() bool { return in.frame.state.Load()&discarded != 0 }

// Run makes one attempt. A panic in the body or a clean-up is in the result;
// runtime.Goexit passes through.
func (in Inner[T]) Run(ctx context.Context) trycontainer.Try[T] {
	if in.wrappers == 0 {
		return in.attempt(ctx)
	}
	in.wrappers--
	return in.body.wrappers[in.wrappers](ctx, in)
}

// Split makes p an anonymous promise that runs in, with clean-ups of its own,
// so that it can go on after the task has ended.
func (in Inner[T]) Split(p *Promise[T]) {
	p.frame.name = in.frame.name
	p.frame.state.Store(owned | anonymous | eventful)
	p.frame.stage = &modified[T]{
		plain:     in.body.plain,
		wrappers:  in.body.wrappers[:in.wrappers],
		onDiscard: in.body.onDiscard,
	}
}

// Rejoin returns the result of a settled promise made by Split, as if Run had.
func (in Inner[T]) Rejoin(p *Promise[T]) trycontainer.Try[T] {
	in.frame.state.Or(p.frame.state.Load() & (discarded | withdrawn))
	return p.TakeTry()
}

// attempt ends the body inside the wrappers, so that each sees the errors of
// the clean-ups, and a retry begins after them.
func (in Inner[T]) attempt(ctx context.Context) trycontainer.Try[T] {
	if seen := in.frame.seen(); seen != nil {
		seen.inner.Store(new(ctx))
		defer seen.inner.Store(nil)
	}
	final := FinalAwaiter[T]{frame: in.frame, ctx: ctx, onDiscard: in.body.onDiscard}
	returned := false
	defer func() {
		final.stopWatch()
		if !returned { // all that Promise.run will see is the Goexit
			var failures Failures
			failures.Add(ctx, Real(outcomeOf(final.result), ctx))
			failures.Log(ctx)
		}
	}()
	final.runAndCleanUp(in.body.plain)
	returned = true
	return final.result
}

func call[T any](ctx context.Context, b stage) (v T, err error) {
	if fn, ok := b.(valueBody[T]); ok {
		return fn(ctx)
	}
	return v, b.(voidBody)(ctx)
}

// Init gives a new promise a name and a body. It is low-level, as are the
// methods that follow, which must be called before the promise has an owner.
func (p *Promise[T]) Init(name string, fn func(context.Context) (T, error)) {
	p.frame.name, p.frame.stage = name, valueBody[T](fn)
}

// InitVoid is Init for a body without a value. It is low-level.
func (p *Promise[T]) InitVoid(name string, fn func(context.Context) error) {
	p.frame.name, p.frame.stage = name, voidBody(fn)
}

// Frame returns p's frame. It is low-level.
func (p *Promise[T]) Frame() *Frame { return &p.frame }

// Bind makes e the executor of all that p runs so far. It is low-level.
func (p *Promise[T]) Bind(e executor.Executor) {
	p.wrapBinding()
	p.frame.setPin(newPin(e))
}

// Wrap puts w around all that p runs so far. It is low-level.
func (p *Promise[T]) Wrap(w Wrapper[T]) {
	p.wrapBinding()
	m := p.modify()
	m.wrappers = append(m.wrappers, w)
}

// AddToken notes that a token cancels all that p runs so far. It is low-level.
func (p *Promise[T]) AddToken(t cancel.Token) { p.modify().tokens = append(p.modify().tokens, t) }

// Tokens returns those that were added. It is low-level.
func (p *Promise[T]) Tokens() []cancel.Token { return p.modify().tokens }

// Finally adds a function to call with the final result. It is low-level.
func (p *Promise[T]) Finally(fn func(trycontainer.Try[T])) {
	m := p.modify()
	m.finally = append(m.finally, fn)
}

// OnDiscard adds a function to call with an undelivered value. It is low-level.
func (p *Promise[T]) OnDiscard(fn func(T)) {
	m := p.modify()
	m.onDiscard = append(m.onDiscard, fn)
}

func (p *Promise[T]) modify() *modified[T] {
	m, ok := p.frame.stage.(*modified[T])
	if !ok {
		m = &modified[T]{plain: p.frame.stage}
		m.wrappers = m.first[:0]
		p.frame.stage = m
	}
	return m
}

// wrapBinding turns the binding into a wrapper. Only the outermost binding is
// the owner's to queue; one under another modifier is a hop made inside it.
func (p *Promise[T]) wrapBinding() {
	e := p.frame.Executor()
	if e == nil {
		return
	}
	p.frame.setPin(nil)
	if r := p.frame.needRare(); r.home == nil {
		r.home = e
	}
	p.Wrap(func(ctx context.Context, inner Inner[T]) (result trycontainer.Try[T]) {
		site := Locate(ctx)
		if err := site.hop(e, func() { result = inner.Run(ctx) }); err != nil {
			inner.frame.state.Or(withdrawn)
			return errorTry[T](NotStarted(err))
		}
		return result
	})
}
