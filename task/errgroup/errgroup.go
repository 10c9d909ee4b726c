// Package errgroup is golang.org/x/sync/errgroup with each function run as a task. It has the
// same API and behaviour, so only the import line changes.
//
// A function's task is named after the call of Go: "main.loadPage page.go:42". It is a span, is
// counted by taskmetrics, is on the page of taskdebug, and is scheduled by tasktest. A group that
// is made in one of the functions nests under it.
//
// Those tools are found through the context. A zero Group has none, so it takes those of the task that
// calls Go, if that task is a function of another group, is watched by taskdebug, or runs under
// tasktest. Elsewhere, its functions are at most root spans of the global provider.
//
// To a task on an executor, Wait and a Go that has to wait are like cotask's other waits: they
// give up its turn. The functions always run on the default executor.
package errgroup

import (
	"cmp"
	"context"
	"fmt"
	"sync"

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
	// These are nil unless the Group is from WithContext.
	ctx     context.Context
	cancel  context.CancelCauseFunc
	adopted context.Context // ctx, under the task that made the Group

	// The race detector reports two functions only if nothing orders one before the other. The lock of
	// a sched.Group would order each function that has returned before every later one, and so hide
	// races that are reported with x/sync. A WaitGroup orders them only before Wait. A limit does
	// order them, here as in x/sync.
	running  sync.WaitGroup
	limit    *sched.Limit // nil if there is none
	firstErr sync.Once
	err      error
}

// WithContext returns a Group, and a context that is cancelled when one of its functions first
// returns an error or Wait first returns. The cause is that error, if there is one.
func WithContext(ctx context.Context) (*Group, context.Context) {
	g := new(Group)
	g.ctx, g.cancel = context.WithCancelCause(ctx)
	g.adopted = callingTask().Adopt(g.ctx)
	return g, g.ctx
}

// Go calls f on a new goroutine. At the limit it first waits for another function to return.
//
// The first error that a function returns cancels the context, and is the result of Wait.
// A panic ends the process.
func (g *Group) Go(f func() error) {
	m, at := g.newMember(f), g.enter(opGo)
	if m.limit != nil {
		_ = m.limit.Await(sched.Wait[int]{Site: at, Op: string(opGo), Value: 1, Insist: true})
	}
	m.start()
}

// TryGo is Go if the group is below its limit. It reports whether it was.
func (g *Group) TryGo(f func() error) bool {
	m := g.newMember(f)
	g.enter(opGo)
	admitted := m.limit == nil || m.limit.TryTake()
	if admitted {
		m.start()
	}
	return admitted
}

// Wait returns once every function has, with the first error as it was returned. It may be
// called from any goroutine, and again.
func (g *Group) Wait() error {
	parked := g.enter(opWait).Park(string(opWait), nil)
	g.running.Wait()
	parked.Unpark()
	if g.cancel != nil {
		g.cancel(g.err)
	}
	return g.err
}

// SetLimit lets at most n functions run at once: any number if n is negative, and none if it is
// zero. It must not be called while any is running.
func (g *Group) SetLimit(n int) {
	if n < 0 {
		g.limit = nil
		return
	}
	if g.limit != nil {
		if active := g.limit.Stats().Running; active > 0 {
			panic(fmt.Errorf("errgroup: modify limit while %d goroutines in the group are still active", active))
		}
	}
	g.limit = new(sched.Limit)
	g.limit.Bound(n)
}

// fail records the error of a function.
func (g *Group) fail(err error) {
	if g.ctx != nil && sched.IsDrainIn(g.ctx, err) {
		return
	}
	g.firstErr.Do(func() {
		g.err = err
		if g.cancel != nil {
			g.cancel(err)
		}
	})
}

// enter passes the await transform, so that a test can switch or cancel there, and returns where
// the calling goroutine is as far as that is known. The call goes on even if it is cancelled.
func (g *Group) enter(op promise.Op) sched.Site {
	ctx := cmp.Or(g.adopted, context.Background())
	if task := callingTask(); task != nil {
		ctx = task.Context
	}
	at, _ := promise.AwaitTransform(ctx, op)
	return sched.Site(at)
}
