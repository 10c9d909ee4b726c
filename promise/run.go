package promise

import (
	"context"
	"errors"
	"fmt"

	"github.com/cotask/cotask/trycontainer"
)

// Runnable is what an owner needs of a Promise of any type. It is low-level.
//
// The owner claims the frame, and then calls Run or Skip. If the result is a
// success, it ends with Deliver or Discard.
type Runnable interface {
	Frame() *Frame
	Run(s *Site, tracer *Tracer) Outcome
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
func (p *Promise[T]) Call(ctx context.Context, tracer *Tracer) trycontainer.Try[T] {
	if !p.frame.Claim() {
		panic(fmt.Sprintf("task: Await of task %q, which already has an owner", p.frame.name))
	}
	returned := false
	defer func() {
		if !returned {
			p.interrupted(ctx)
		}
	}()
	site, err := AwaitTransform(ctx, OpAwait)
	tracer = site.Tracer(tracer)
	switch {
	case err != nil:
		p.Skip(&site, err)
	case p.frame.binding == nil:
		p.run(&site, tracer)
	default:
		p.hopAndRun(&site, tracer)
	}
	returned = true
	p.Deliver()
	return p.result
}

func (p *Promise[T]) hopAndRun(s *Site, tracer *Tracer) {
	if err := s.hop(p.frame.binding, func() { p.run(s, tracer) }); err != nil {
		p.Skip(s, err)
	}
}

// interrupted tidies up after a Call that does not return, because of Goexit or
// a panic in a hook.
func (p *Promise[T]) interrupted(ctx context.Context) {
	if !p.frame.Settled() {
		p.Skip(&Site{ctx: ctx}, ErrInterrupted)
	}
	var failures Failures
	defer failures.Log(ctx)
	if !errors.Is(p.result.Err(), ErrInterrupted) {
		failures.Add(ctx, Real(p.Outcome(), ctx))
	}
	failures.Add(ctx, p.Discard())
}

// Run runs the body on this goroutine, and settles p. If the body calls
// runtime.Goexit, p is settled and Run does not return. It is low-level.
func (p *Promise[T]) Run(s *Site, tracer *Tracer) Outcome {
	p.run(s, tracer)
	return outcomeOf(p.result)
}

func (p *Promise[T]) run(s *Site, tracer *Tracer) {
	f := &p.frame
	if !f.link(s) {
		p.Skip(s, ErrTooDeep)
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
	switch body := p.body.(type) {
	case valueBody[T]:
		v, err = body(ctx)
	case voidBody:
		err = body(ctx)
	default:
		p.runModified(ctx)
		returned = true
		p.finish(f)
		return
	}
	returned = true

	// Most tasks have no clean-up, hook or waiter, and this is their whole end.
	p.body, p.result = nil, trycontainer.Of(v, err)
	if !f.state.CompareAndSwap(owned, owned|closed|settled) {
		p.finish(f)
	}
}

func (p *Promise[T]) runModified(ctx context.Context) {
	m := p.body.(*modified[T])
	p.result = Inner[T]{&p.frame, m, len(m.wrappers)}.Run(ctx)
}

func (p *Promise[T]) unwind(recovered any) {
	p.result = trycontainer.Recovered[T](recovered, p.frame.taskNames)
	p.finish(&p.frame)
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
	p.result = errorTry[T](NotStarted(why))
	p.finish(s.ctx)
	return outcomeOf(p.result)
}

// Ended returns how a settled p ended: its Result, without ErrDiscarded.
// It is low-level.
func (p *Promise[T]) Ended() trycontainer.Try[T] { return p.result }

// Outcome returns how a settled p ended. It is low-level.
func (p *Promise[T]) Outcome() Outcome { return outcomeOf(p.result) }

// Deliver records that the value has reached its owner, and lets go of the
// OnDiscard functions. It is low-level.
func (p *Promise[T]) Deliver() { p.body = nil }

// Discard gives a settled p's value, if it has one, to the OnDiscard functions,
// and returns how they ended. It may be repeated. It is low-level.
func (p *Promise[T]) Discard() Outcome {
	if p.result.Err() != nil || p.frame.state.Or(discarded)&discarded != 0 {
		return trycontainer.Of(struct{}{}, nil)
	}
	onDiscard, _ := p.body.(discarders[T])
	p.body = nil
	value, _ := p.result.Get()
	final := FinalAwaiter[T]{frame: &p.frame, ctx: &p.frame, result: p.result, onDiscard: onDiscard, dropped: &value}
	defer final.stopWatch()
	return final.discard()
}
