package remote

import (
	"context"
	"time"

	"github.com/cotask/cotask/internal/sched"
)

// A slot is one run's share of its pool's limit. The body's context has it.
type slot struct {
	pool *pool
	via  []string     // the IDs of the workers whose bodies wait for this one, and of this worker
	body *sched.Frame // the body's task

	// The worker's lock guards these.
	use      use
	calls    int                           // remote calls that have been made under the body's context, and have not ended
	awaited  int                           // the body's waits for those; it lends its slot while there is one
	detached map[*sched.Frame]detachedTask // those tasks that have such calls, or whose Futures the body awaits
}

// A detachedTask is one that a body has detached, or submitted to a scope that is not its own.
type detachedTask struct{ calls, waits int }

// A use says what a slot is held for.
type use int

const (
	unused   use = iota
	reserved     // for a call that is on its way, or for a result that waits to be sent
	working      // for a body
)

// slotIn returns nil outside a body.
func slotIn(ctx context.Context) *slot {
	p, _ := ctx.Value(sched.FutureWatcherKey{}).(*slot)
	return p
}

// workers returns via, or nil if p is nil.
func (p *slot) workers() []string {
	if p == nil {
		return nil
	}
	return p.via
}

func (p *slot) isLent() bool    { return p.use == working && p.awaited > 0 }
func (p *slot) isCounted() bool { return p.use != unused && !p.isLent() }

// change keeps the counts right while fn changes p. It needs the worker's lock, and a dispatch must follow.
func (p *slot) change(fn func()) {
	pool, w := p.pool, p.pool.worker
	count := func(by int) {
		w.nestedCalls += by * p.calls
		if p.isLent() {
			w.lenders += by
		} else if p.isCounted() {
			pool.held += by
		}
	}
	count(-1)
	fn()
	count(+1)
	if pool.room() > 0 {
		pool.fullSince = time.Time{}
	} else if pool.fullSince.IsZero() {
		pool.fullSince = time.Now()
	}
	nudge(pool.changed)
	nudge(w.changed)
}

// update is change for the body's own goroutines, which do not hold the lock.
func (p *slot) update(fn func()) {
	w := p.pool.worker
	w.endpoint.Lock()
	defer w.endpoint.Unlock()
	hadCalls := w.nestedCalls > 0
	p.change(fn)
	p.pool.dispatch()
	if !hadCalls && w.nestedCalls > 0 { // from now on any pool that is full may be stalled
		for _, other := range w.pools {
			nudge(other.changed)
		}
	}
}

func (p *slot) setUse(u use) {
	if u != p.use {
		p.change(func() { p.use = u })
	}
}
