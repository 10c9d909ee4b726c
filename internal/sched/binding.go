package sched

import (
	"context"

	"github.com/cotask/cotask/executor"
)

// A binding is the modifier On. The owner acts on the outermost one itself, so that a task which is
// queued needs no goroutine.
type binding struct {
	Modifier
	executor executor.Executor
}

// Bind makes e the executor of all that t runs so far.
func (t *Task) Bind(e executor.Executor) {
	t.NeedOptions().Home = t.Home(e)
	t.Wrap(&binding{executor: e})
}

func (b *binding) Attempt(ctx context.Context, t *Task) (err error) {
	Locate(ctx).hop(b.executor, func(there Site, withdrawn error) {
		t.Frame().withdrawn = withdrawn != nil
		if withdrawn != nil {
			err = withdrawnBy(withdrawn)
			return
		}
		err = b.Inner.Attempt(ctx, t)
		if refusal := there.goroutine.takeRefusal(); refusal != nil { // the hop back would lose it
			LogDisplaced(ctx, err)
			err = refusal
		}
	})
	return err
}

// IsBound reports whether the owner has to start t on an executor of t's own.
func (t *Task) IsBound() bool {
	_, ok := t.Outermost.(*binding)
	return ok
}

// takeBinding removes and returns that executor, or returns nil.
func (t *Task) takeBinding() executor.Executor {
	b, ok := t.Outermost.(*binding)
	if !ok {
		return nil
	}
	t.Outermost = b.Inner
	return b.executor
}

// Hop is Promise.Run for a task that IsBound, and is awaited on this goroutine.
func (t *Task) Hop(s Site) {
	on := t.takeBinding()
	if s.Hooks() != nil && on != executor.Default() {
		s.Hooks().Queue(s.ctx, t.Describe(on), on)
	}
	s.hop(on, func(there Site, withdrawn error) {
		t.Withdraw(withdrawn)
		t.Promise.Run(there, nil)
	})
}
