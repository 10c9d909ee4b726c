package remote

import (
	"context"
	"slices"

	"github.com/cotask/cotask/internal/sched"
)

// A place is one run's share of its pool's limit. The body's context has it.
type place struct {
	pool *pool
	via  []string     // the IDs of the workers whose bodies wait for this one, and of this worker
	body *sched.Frame // the body's task

	// The worker's lock guards these.
	use          use
	calls        int // remote calls that have been made under the body's context, and have not ended
	awaitedCalls int // those of them that the body waits for; it lends its place while there is one
}

// A use says what a place is held for.
type use int

const (
	unused   use = iota
	reserved     // for a call that is on its way, or for a result that waits to be sent
	working      // for a body
)

type placeKey struct{}

// placeIn returns nil outside a body.
func placeIn(ctx context.Context) *place {
	p, _ := ctx.Value(placeKey{}).(*place)
	return p
}

// change keeps the pool's counts right while fn changes p. It needs the worker's lock, and a dispatch must follow.
func (p *place) change(fn func()) {
	count := func(by int) {
		switch {
		case p.use == reserved:
			p.pool.reserved += by
		case p.use == working && p.awaitedCalls == 0:
			p.pool.working += by
		}
	}
	count(-1)
	fn()
	count(+1)
	nudge(p.pool.changed)
	nudge(p.pool.worker.changed)
}

func (p *place) setUse(u use) {
	if u != p.use {
		p.change(func() { p.use = u })
	}
}

// A nestedCall is a remote call that has been made under the context of a body. Its methods accept nil,
// which stands for any other call.
type nestedCall struct {
	place     *place
	isAwaited bool        // by the body; the worker's lock guards it
	unwatch   func() bool // nil unless the body waits by way of shared work
}

// beginCall lends p if its body waits for the call that is made under ctx. p may be nil.
func (p *place) beginCall(ctx context.Context) *nestedCall {
	if p == nil {
		return nil
	}
	waiter := p.waiterFor(ctx, nil)
	n := &nestedCall{place: p}
	n.update(+1, waiter != nil)
	if waiter != nil && sched.Locate(ctx).SharedWork() != nil { // which goes on if the body gives up
		n.unwatch = context.AfterFunc(waiter, n.stopLending)
	}
	return n
}

// waiterFor returns the context under which the body of p waits for the work at ctx, or nil if it does not.
func (p *place) waiterFor(ctx context.Context, seen []sched.SharedWork) context.Context {
	at := sched.Locate(ctx)
	for f := at.Task(); f != nil; f = f.Parent() { // a task that was detached has no parent
		if f == p.body {
			return ctx
		}
	}
	if shared := at.SharedWork(); shared != nil && !slices.Contains(seen, shared) { // such as the run of a Flight
		for _, caller := range shared.Callers() {
			if waiter := p.waiterFor(caller, append(seen, shared)); waiter != nil {
				return waiter
			}
		}
	}
	return nil
}

// stopLending is for a call that has been cancelled, since the body may have abandoned it and gone on.
func (n *nestedCall) stopLending() { n.update(0, false) }

func (n *nestedCall) end() {
	if n != nil && n.unwatch != nil {
		n.unwatch()
	}
	n.update(-1, false)
}

// update adds to the number of calls, and sets whether the body waits for this one.
func (n *nestedCall) update(calls int, isAwaited bool) {
	if n == nil {
		return
	}
	p, w := n.place, n.place.pool.worker
	w.endpoint.Lock()
	defer w.endpoint.Unlock()
	p.change(func() {
		p.calls += calls
		if n.isAwaited {
			p.awaitedCalls--
		}
		if isAwaited {
			p.awaitedCalls++
		}
	})
	n.isAwaited = isAwaited
	w.nestedCalls += calls
	p.pool.dispatch()
	if w.nestedCalls == 1 && calls > 0 { // from now on any pool that is full may be stalled
		for _, other := range w.pools {
			nudge(other.changed)
		}
	}
}
