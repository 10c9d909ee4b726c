// Package errgroup is a replacement for golang.org/x/sync/errgroup that makes your goroutines
// visible to cotask's tracing, debugging and testing tools. It has the same API and behaviour, so
// you change only the import line.
//
//	g, ctx := errgroup.WithContext(ctx)
//	g.Go(func() error { return loadUser(ctx) })
//	g.Go(func() error { return loadOrders(ctx) })
//	err := g.Wait()
//
// # Each function is a task
//
// Each function that you pass to [Group.Go] runs as a task, which is cotask's named unit of work.
// The task is named after the line that called Go, for example "main.loadPage page.go:42". The task
// has an OpenTelemetry span, package taskmetrics counts it, package taskdebug shows it on the debug
// page, and package tasktest chooses when it runs in a test. If a function makes a group of its
// own, the tasks of the inner group appear below the function's task.
//
// # A zero Group
//
// cotask finds its tools through the context that you pass to [WithContext]. A zero [Group] has no
// context, so it uses the tools of the task that calls Go. That works in three places: in a
// function of another group, in a task that taskdebug is watching, and in a test under tasktest.
// Anywhere else, each function gets only a root span, and only if the program has a global tracer
// provider.
//
// # Executors
//
// An executor limits how many tasks run code at the same moment. The functions of a Group always
// run on the default executor, which has no limit. If a task on another executor blocks in
// [Group.Wait] or [Group.Go], that executor runs other tasks in the meantime, as it does whenever a
// task waits in cotask.
//
// For how to go on from this package to typed results, timeouts and retries, see
// https://github.com/cotask/cotask/blob/main/docs/errgroup.md.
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

// A Group runs functions, each on its own goroutine, and waits for them to return.
//
// A zero Group is ready to use. It has no limit on the number of functions that run at once, and it
// cancels nothing when a function fails. Use [WithContext] for a Group that does cancel.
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

// WithContext returns a new Group and a context derived from ctx. The derived context is cancelled
// when a function in the group first returns an error, or when [Group.Wait] first returns. If a
// function has failed, [context.Cause] returns that function's error.
//
// There is one difference from x/sync/errgroup, which matters only if you use package stream. If a
// stream.Pipe under the group's context has been closed by Until and is being drained, a writer
// that returns the pipe's ErrClosed does not fail the group.
func WithContext(ctx context.Context) (*Group, context.Context) {
	g := new(Group)
	g.ctx, g.cancel = context.WithCancelCause(ctx)
	g.adopted = callingTask().Adopt(g.ctx)
	return g, g.ctx
}

// Go calls f on a new goroutine. If the group is at the limit that [Group.SetLimit] has set, Go
// first blocks until another function returns. Cancellation does not interrupt Go, and f runs even
// if the group's context is already cancelled.
//
// The first error that a function returns becomes the result of [Group.Wait]. That error also
// cancels the group's context, if the group was made by [WithContext]. If f panics, the process
// ends.
func (g *Group) Go(f func() error) {
	m, at := g.newMember(f), g.enter(opGo)
	if m.limit != nil {
		_ = m.limit.Await(sched.Wait[int]{Site: at, Op: string(opGo), Value: 1, Insist: true})
	}
	m.start()
}

// TryGo calls f on a new goroutine, as [Group.Go] does, but only if the group is below its limit.
// TryGo never blocks, and reports whether it started f.
func (g *Group) TryGo(f func() error) bool {
	m := g.newMember(f)
	g.enter(opGo)
	admitted := m.limit == nil || m.limit.TryTake()
	if admitted {
		m.start()
	}
	return admitted
}

// Wait blocks until every function in the group has returned. It then returns the first error that
// a function returned, without wrapping it, or nil if there was none. Cancellation does not
// interrupt Wait.
//
// You may call Wait from any goroutine, and more than once.
func (g *Group) Wait() error {
	parked := g.enter(opWait).Park(string(opWait), nil)
	g.running.Wait()
	parked.Unpark()
	if g.cancel != nil {
		g.cancel(g.err)
	}
	return g.err
}

// SetLimit limits the group to at most n functions running at once. A negative n means no limit,
// and a limit of zero lets no function start. Do not call SetLimit while any function in the group
// is running.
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
