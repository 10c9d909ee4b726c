package promise

import (
	"context"
	"errors"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/errtree"
	"github.com/cotask/cotask/trycontainer"
)

// Runnable is what an owner needs of a Promise of any type. It is low-level.
//
// The owner claims the frame, and then calls Run or Skip. If the result is a
// success, it ends with Deliver or Discard.
type Runnable interface {
	Frame() *Frame
	Run(s *Site, tracer *Tracer)
	Skip(s *Site, why error) Outcome
	Outcome() Outcome
	Deliver()
	Discard() Outcome
}

// ErrInterrupted is why a task is skipped when its owner panics or exits before
// starting it. It is low-level.
var ErrInterrupted = errors.New("its owner did not get to start it")

// Call is the whole of awaiting a task: it claims p, passes the safe point and
// runs p on this goroutine. The tracer is for a ctx that names none.
// It is low-level.
func (p *Promise[T]) Call(ctx context.Context, tracer *Tracer) {
	if !p.frame.Claim() {
		p.frame.PanicOwned("Await")
	}
	returned := false
	defer func() {
		if !returned {
			p.interrupted(ctx)
		}
	}()
	site, err := AwaitTransform(ctx, OpAwait)
	switch tracer = site.Tracer(tracer); {
	case err != nil:
		p.Skip(&site, err)
	case p.frame.Executor() == nil:
		p.Run(&site, tracer)
	default:
		p.hopAndRun(&site, tracer)
	}
	returned = true
}

// Take delivers the result of a settled p, as Try.Raise would. It is low-level.
func (p *Promise[T]) Take() (T, error) {
	if p.frame.stage == nil {
		return p.value, nil
	}
	return p.TakeTry().Raise()
}

// TakeTry delivers the result of a settled p. It is low-level.
func (p *Promise[T]) TakeTry() trycontainer.Try[T] {
	p.Deliver()
	return p.Ended()
}

func (p *Promise[T]) hopAndRun(s *Site, tracer *Tracer) {
	if on := p.frame.Executor(); s.hooks != nil && on != executor.Default() {
		p.frame.announce(*s, on)
	}
	if err := s.hop(p.frame.Executor(), func() { p.Run(s, tracer) }); err != nil {
		p.Skip(s, err)
	}
}

// interrupted tidies up after a Call that does not return, because of Goexit or
// a panic in a hook.
func (p *Promise[T]) interrupted(ctx context.Context) {
	if !p.frame.Settled() {
		p.Skip(new(Locate(orBackground(ctx))), ErrInterrupted)
	}
	var failures Failures
	defer failures.Log(ctx)
	if !errtree.Is(p.Outcome().Err(), ErrInterrupted) {
		failures.Add(ctx, Real(p.Outcome(), ctx))
	}
	failures.Add(ctx, p.Discard())
}

// orBackground is for tidying up after the panic that a nil context causes.
func orBackground(ctx context.Context) context.Context {
	if ctx == nil {
		return context.Background()
	}
	return ctx
}

// Run runs the body on this goroutine, and settles p. If the body calls
// runtime.Goexit, p is settled and Run does not return. It is low-level.
func (p *Promise[T]) Run(s *Site, tracer *Tracer) {
	f := &p.frame
	if !f.link(s) {
		p.tooDeep(s)
		return
	}
	returned := false
	defer func() {
		if !returned {
			p.unwind(recover())
		}
	}()
	var ctx context.Context = f
	if s.hooks != nil || tracer != nil {
		ctx = f.observe(s, tracer)
	}
	var v T
	var err error
	switch body := p.frame.stage.(type) {
	case valueBody[T]:
		v, err = body(ctx)
	case voidBody:
		err = body(ctx)
	default:
		p.runModified(ctx, &returned)
		return
	}
	returned = true

	// Most tasks have no clean-up, hook or waiter, and this is their whole end.
	if p.frame.stage, p.value = nil, v; err != nil {
		p.frame.stage = &failed{trycontainer.Of(struct{}{}, err)}
	}
	if !f.state.CompareAndSwap(owned, owned|closed|settled) {
		p.finishPlain()
	}
}

// The rarer parts of Run are apart from it, because its frame is on the stack of
// every task that is parked.

//go:noinline
func (p *Promise[T]) tooDeep(s *Site) { p.Skip(s, ErrTooDeep) }

//go:noinline
func (p *Promise[T]) finishPlain() { p.finish(&p.frame, p.Ended()) }

func (p *Promise[T]) runModified(ctx context.Context, returned *bool) {
	m := p.frame.stage.(*modified[T])
	result := Inner[T]{&p.frame, m, len(m.wrappers)}.Run(ctx)
	*returned = true
	p.finish(&p.frame, result)
}

func (p *Promise[T]) unwind(recovered any) {
	p.finish(&p.frame, trycontainer.Recovered[T](recovered, p.frame.taskNames))
}

// link puts f under s, unless that is too deep.
func (f *Frame) link(s *Site) bool {
	base, depth := s.ctx, uint32(0)
	if above, ok := base.(*Frame); ok {
		base = above.base
	}
	if s.frame != nil {
		depth = s.frame.depth
	}
	if f.state.Load()&anonymous == 0 {
		depth++
	}
	if depth > maxDepth {
		return false
	}
	f.base, f.parent, f.depth = base, s.frame, depth
	return true
}

// Skip settles p without running its body. It is low-level.
func (p *Promise[T]) Skip(s *Site, why error) Outcome {
	p.finishSkipped(s, errorTry[T](NotStarted(why)))
	return p.Outcome()
}

// Deliver records that the value has reached its owner, and lets go of the
// OnDiscard functions. It is low-level.
func (p *Promise[T]) Deliver() {
	if u, ok := p.frame.stage.(*undelivered[T]); ok {
		u.onDiscard = nil
	}
}

// Discard gives a settled p's value, if it has one, to the OnDiscard functions,
// and returns how they ended. It may be repeated. It is low-level.
func (p *Promise[T]) Discard() Outcome {
	if p.Outcome().Err() != nil || p.frame.state.Or(discarded)&discarded != 0 {
		return trycontainer.Of(struct{}{}, nil)
	}
	final := FinalAwaiter[T]{frame: &p.frame, ctx: &p.frame, result: p.Ended(), dropped: &p.value}
	if u, ok := p.frame.stage.(*undelivered[T]); ok {
		final.onDiscard, u.onDiscard = u.onDiscard, nil
	}
	defer final.stopWatch()
	return final.discard()
}
