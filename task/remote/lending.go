package remote

import (
	"context"
	"slices"

	"github.com/cotask/cotask/internal/sched"
)

// A body lends its slot while it waits for a remote call. This file finds out when that is. The body may
// await the call, or shared work such as a Flight that makes it, or the Future of a task that makes it.

// A nestedCall is a remote call that has been made under the context of a body. Its methods accept nil,
// which stands for any other call.
type nestedCall struct {
	slot      *slot
	root      *sched.Frame // the detached task that has made it, or nil
	isAwaited bool         // by the body, and not through a Future; the worker's lock guards it
	unwatch   func() bool  // nil unless the body waits by way of shared work
}

// beginCall records the call that is made under ctx. p may be nil.
func (p *slot) beginCall(ctx context.Context) *nestedCall {
	if p == nil {
		return nil
	}
	at, waiter := sched.Locate(ctx), p.waiterFor(ctx, nil)
	n := &nestedCall{slot: p, isAwaited: waiter != nil}
	for f := at.Task(); f != nil && waiter == nil; f = f.Parent() {
		n.root = f
	}
	n.begin()
	if waiter != nil && at.SharedWork() != nil { // which goes on if the body gives up
		n.unwatch = context.AfterFunc(waiter, n.stopLending)
	}
	return n
}

func (n *nestedCall) begin() {
	p := n.slot
	p.update(func() {
		p.calls++
		p.pool.worker.callsMade++
		if n.isAwaited {
			p.awaited++
		} else {
			p.countDetached(n.root, +1, 0)
		}
	})
}

// waiterFor returns the context under which the body of p waits for the work at ctx, or nil if it does not.
func (p *slot) waiterFor(ctx context.Context, seen []sched.SharedWork) context.Context {
	at := sched.Locate(ctx)
	for f := at.Task(); f != nil; f = f.Parent() { // a task that was detached has no parent
		if f == p.body {
			return ctx
		}
	}
	if shared := at.SharedWork(); shared != nil && !slices.Contains(seen, shared) {
		for _, caller := range shared.Callers() {
			if waiter := p.waiterFor(caller, append(seen, shared)); waiter != nil {
				return waiter
			}
		}
	}
	return nil
}

// stopLending is for a call that has been cancelled, since the body may have abandoned it and gone on.
func (n *nestedCall) stopLending() {
	if n != nil {
		n.slot.update(n.takeBack)
	}
}

func (n *nestedCall) takeBack() {
	if n.isAwaited {
		n.isAwaited = false
		n.slot.awaited--
	}
}

func (n *nestedCall) end() {
	if n == nil {
		return
	}
	if n.unwatch != nil {
		n.unwatch()
	}
	n.slot.update(func() {
		n.takeBack()
		n.slot.calls--
		n.slot.countDetached(n.root, -1, 0)
	})
}

// AwaitsFuture implements sched.FutureWatcher.
func (p *slot) AwaitsFuture(ctx context.Context, task *sched.Frame) (ended func()) {
	if p.waiterFor(ctx, nil) == nil {
		return func() {}
	}
	p.update(func() { p.countDetached(task, 0, +1) })
	return func() { p.update(func() { p.countDetached(task, 0, -1) }) }
}

// countDetached adds to the calls that a task has made, and to the body's waits for that task. task may be nil.
func (p *slot) countDetached(task *sched.Frame, calls, waits int) {
	if task == nil {
		return
	}
	if p.detached == nil {
		p.detached = map[*sched.Frame]detachedTask{}
	}
	p.pool.worker.futureWaits += waits
	before := p.detached[task]
	after := detachedTask{before.calls + calls, before.waits + waits}
	p.awaited += after.calls*after.waits - before.calls*before.waits
	p.detached[task] = after
	if after == (detachedTask{}) {
		delete(p.detached, task)
	}
}
