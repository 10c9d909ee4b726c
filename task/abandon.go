package task

import (
	"context"
	"sync/atomic"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// Abandon is for a body that ignores its context. It runs the task, with the
// modifiers to its left, on another goroutine, and when that is cancelled the
// owner gets the cancellation at once. Put it to the left of the Timeout.
//
// The body then goes on as detached work: a late value goes to OnDiscard, a late
// failure is logged, and a late panic ends the process. It must not touch
// anything that the owner will reuse.
func (t *Task[T]) Abandon() *Task[T] {
	t.mustBeModifiable("Abandon", false, "")
	m := new(abandon[T])
	t.core().Wrap(&m.Modifier, m)
	return t
}

type abandon[T any] struct{ sched.Modifier }

func (*abandon[T]) Run(ctx context.Context, inner sched.Inner) sched.Outcome {
	whole := inner.Task.(sched.Typed[T])
	fork := whole.Fork(inner)
	a, returned := new(abandonable), false
	defer func() {
		if !returned && a.fate.Swap(abandoned) == inTime { // an executor has panicked
			sched.Dispose(ctx, fork, false)
		}
	}()
	err := a.await(sched.Locate(ctx), fork)
	returned = true
	if err != nil {
		whole.SetValue(*new(T))
		return sched.Failed(err)
	}
	v, _ := fork.Ended().Get()
	whole.SetValue(v)
	whole.Core().Frame().Adopt(fork.Core().Frame())
	return fork.Outcome()
}

// An abandonable is the job of a body whose owner may not wait for it.
type abandonable struct {
	sched.Job
	sched.Modifier
	site    sched.Site
	decided atomic.Bool // whether the body will begin: the first of it and its leaving owner sets this
	fate    atomic.Uint32
}

// The fates of an abandonable.
const (
	pending uint32 = iota
	inTime
	abandoned
)

// await runs t. It returns nil once that has ended, or the cancellation if it leaves t behind.
func (a *abandonable) await(site sched.Site, t sched.Runnable) error {
	frame := &sched.Frame{Kind: sched.Anonymous}
	t.Core().ClaimOwn(frame)
	a.site, a.Task, a.Site, a.Owner = site, t, &a.site, a
	a.Prepare(sched.CurrentExecutor(), false)
	queues := frame.Executor() != executor.Default()
	t.Core().Wrap(&a.Modifier, a)
	if waiter := site.Holder(); waiter != nil {
		own, follower := &sched.Holder{Run: waiter.Run}, new(sched.Follower)
		a.site = site.Inside(own)
		a.Hold(own, nil)
		waiter.Follow(follower, own)
		defer waiter.AwaitPlaces(site)
		defer follower.End()
	}
	a.Start()

	err := frame.Ended().Wait(sched.Wait[struct{}]{Site: site, Op: promise.OpAwait})
	switch {
	case err == nil || !a.fate.CompareAndSwap(pending, abandoned):
		return nil
	case queues && !a.decided.Swap(true):
		return sched.NotStarted(err)
	}
	return err
}

// Run settles the race between a queued body's first turn and its owner's leaving.
func (a *abandonable) Run(ctx context.Context, inner sched.Inner) sched.Outcome {
	if a.decided.Swap(true) {
		return sched.Failed(sched.NotStarted(a.site.Err()))
	}
	return inner.Run(ctx)
}

func (a *abandonable) Settled(*sched.Job) {
	if !a.fate.CompareAndSwap(pending, inTime) {
		sched.Dispose(a.Context(), a.Task, true)
	}
}
