// Package errgroup is golang.org/x/sync/errgroup with each function run as a task. It has the
// same API and behaviour, so only the import line changes.
//
// A function's task is named after the call of Go: "main.loadPage page.go:42". It is a span, is
// counted by taskmetrics, is on the page of taskdebug, and is scheduled by tasktest. A group that
// is made in one of the functions nests under it.
//
// Those tools are found through the context. A zero Group has none, so it shows only if it is used
// in a function of a group that does, or in a test under tasktest. Elsewhere, its functions are
// at most root spans of the global provider.
//
// To a task on an executor, Wait and a Go that has to wait are like cotask's other waits: they
// give up its turn. The functions always run on the default executor.
package errgroup

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/cotask/cotask/internal/sched"
	"github.com/cotask/cotask/promise"
)

// The waits of this package, as hooks see them. Neither fails when it is cancelled.
const (
	opGo   promise.Op = "go"
	opWait promise.Op = "wait"
)

// A Group runs functions on goroutines of their own, and waits for them. The zero value has no
// limit, and cancels nothing.
type Group struct {
	// These are zero unless it is from WithContext.
	ctx    context.Context
	cancel context.CancelCauseFunc
	site   sched.Site

	seat atomic.Pointer[sched.Seat[struct{}]] // left by the last Go that waited, for the next

	mu      sync.Mutex
	err     error
	running int
	limited bool
	limit   int
	placed  int                      // of those running, the ones that began under the limit
	queued  sched.WaitList[struct{}] // in Go
	waiters sched.WaitList[struct{}] // in Wait
}

// WithContext returns a Group, and a context that is cancelled when one of its functions first
// returns an error or Wait first returns. The cause is that error, if there is one.
func WithContext(ctx context.Context) (*Group, context.Context) {
	g := new(Group)
	g.ctx, g.cancel = context.WithCancelCause(ctx)
	g.site = sched.CurrentAmbient().Adopt(g.ctx)
	return g, g.ctx
}

// Go calls f on a new goroutine. At the limit it first waits for another function to return.
//
// The first error that a function returns cancels the context, and is the result of Wait.
// A panic ends the process.
func (g *Group) Go(f func() error) {
	m := g.newMember(f)
	pass(g.waitSite(), opGo)
	g.mu.Lock()
	if g.admit(m) {
		g.mu.Unlock()
	} else {
		g.awaitPlace(m)
	}
	m.start()
}

// TryGo is Go if the group is below its limit. It reports whether it was.
func (g *Group) TryGo(f func() error) bool {
	m := g.newMember(f)
	pass(g.waitSite(), opGo)
	g.mu.Lock()
	admitted := g.admit(m)
	g.mu.Unlock()
	if admitted {
		m.start()
	}
	return admitted
}

// Wait returns once every function has, with the first error as it was returned. It may be
// called from any goroutine, and again.
func (g *Group) Wait() error {
	site := g.waitSite()
	pass(site, opWait)
	g.mu.Lock()
	if g.running > 0 {
		_, _ = g.waiters.Wait(&g.mu, sched.Wait[struct{}]{Site: site, Op: opWait, Insist: true})
		g.mu.Lock()
	}
	err := g.err
	g.mu.Unlock()
	if g.cancel != nil {
		g.cancel(err)
	}
	return err
}

// SetLimit lets at most n functions run at once: any number if n is negative, and none if it is
// zero. It must not be called while any is running.
func (g *Group) SetLimit(n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if n >= 0 && g.limited && g.placed > 0 {
		panic(fmt.Errorf("errgroup: modify limit while %d goroutines in the group are still active", g.placed))
	}
	g.limited, g.limit = n >= 0, n
}

// admit counts m in, if there is room. g.mu is held.
func (g *Group) admit(m *member) bool {
	if g.limited && g.placed >= g.limit {
		return false
	}
	m.placed = g.limited
	if m.placed {
		g.placed++
	}
	g.running++
	m.Few = g.running <= sched.Narrow
	return true
}

// awaitPlace unlocks g.mu, and waits until leave hands over a place.
func (g *Group) awaitPlace(m *member) {
	m.placed, m.Few = true, g.running <= sched.Narrow
	seat := g.seat.Swap(nil)
	if seat == nil {
		seat = new(sched.Seat[struct{}])
	}
	_, _ = g.queued.WaitWith(&g.mu, sched.Wait[struct{}]{Site: g.waitSite(), Op: opGo, Seat: seat, Insist: true},
		sched.Mishaps[struct{}]{Undo: func(struct{}) { g.leave(m, nil) }})
	g.seat.Store(seat)
}

// leave counts m out, or hands its place to the oldest call of Go.
func (g *Group) leave(m *member, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err != nil && g.err == nil {
		g.err = err
		if g.cancel != nil {
			g.cancel(err)
		}
	}
	if m.placed && g.queued.WakeOne() {
		return
	}
	if m.placed {
		g.placed--
	}
	g.running--
	if g.running == 0 {
		g.seat.Store(nil) // the group may be used again in another synctest bubble
		g.waiters.WakeAll()
	}
}

// waitSite returns where the calling goroutine is, as far as that is known.
func (g *Group) waitSite() sched.Site {
	if a := sched.CurrentAmbient(); a != nil {
		return sched.Locate(a.Task)
	}
	if g.ctx == nil {
		return nowhere
	}
	return g.site
}

// pass lets the hooks see a call, so that a test can switch or cancel there.
func pass(site sched.Site, op promise.Op) {
	if site.Observers() != nil {
		_, _ = promise.AwaitTransform(site.Context(), op)
	}
}
