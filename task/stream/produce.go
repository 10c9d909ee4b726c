package stream

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task"
)

// produce returns a stream that runs body as a task, on a goroutine of its own, and
// yields what that puts in a buffer with the given window.
func produce[T any](ctx context.Context, name string, window int, opts []Option[T], body func(context.Context, *buffer[T]) error) iter.Seq2[T, error] {
	o := apply(opts)
	return func(yield func(T, error) bool) {
		p := &producer[T]{ctx: ctx, name: name, out: &buffer[T]{window: max(window+o.readAhead, 1)}, discard: o.discard}
		p.out.lockstep = window+o.readAhead == 0
		waiting, release := linked(ctx)
		defer release()
		if err := promise.SafePoint(waiting, OpNext); err != nil {
			fail(yield, err)
			return
		}
		site, stop := p.out.watch(waiting)
		defer stop()
		p.start(body)
		p.deliver(site, yield)
	}
}

// A producer is the task behind one loop.
type producer[T any] struct {
	ctx     context.Context
	name    string
	out     *buffer[T]
	discard func(T)

	scope    *task.Scope
	release  func() // the Keep of the task's context
	failures promise.Failures
}

var errLoopLeft = errors.New("the loop over the stream has been left")

func (p *producer[T]) start(body func(context.Context, *buffer[T]) error) {
	p.scope, p.release = task.NewScope(p.ctx, func(string, error) {}), func() {}
	own, began := p.ctx, false
	task.NewVoid(p.name, func(ctx context.Context) error {
		// Values in the buffer may need this context after the body has returned.
		own, began, p.release = ctx, true, task.Keep(ctx)
		return body(ctx, p.out)
	}).Finally(func(o promise.Outcome) {
		defer p.out.finish()
		if began || o.Unwound() || !errors.Is(o.Err(), errLoopLeft) {
			p.failures.Add(own, promise.Real(o, p.ctx, own))
		}
	}).Start(p.scope)
}

func (p *producer[T]) deliver(waiting *promise.Site, yield func(T, error) bool) {
	joined := false
	defer func() {
		if !joined { // the loop's body panicked, or called Goexit
			defer p.failures.Log(p.ctx)
			p.join(true)
		}
	}()
	var stopped error
	more, left := true, false
	for more && !left {
		var value T
		if value, more, stopped = p.out.next(waiting); more {
			left = !yield(value, nil)
		}
	}
	p.join(left || stopped != nil)
	joined = true

	_, err := p.failures.Outcome(p.ctx).Raise()
	switch {
	case !left:
		fail(yield, cmp.Or(err, stopped, cancel.Err(waiting.Context())))
	case err != nil:
		bequeath(p.ctx, p.name, err)
	}
}

// join waits for the task, and discards what is left. It may be repeated.
func (p *producer[T]) join(early bool) {
	if early {
		p.scope.Cancel(errLoopLeft)
	}
	_ = p.scope.Wait(context.WithoutCancel(p.ctx)) // Finally has the task's result
	defer p.release()
	p.out.discard(p.discard)
}
