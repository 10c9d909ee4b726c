package stream

import (
	"cmp"
	"context"
	"errors"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/promise"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tracing"
	"github.com/cotask/cotask/trycontainer"
)

// A team is the goroutines of a stream's task. They have no spans, and a failure
// cancels only what its handler chooses to.
type team struct {
	ctx      context.Context
	scope    *task.Scope
	failures promise.Failures
}

func newTeam(ctx context.Context) *team {
	// Members are never withdrawn: one may have an item to release.
	return &team{ctx: ctx, scope: task.NewScope(tracing.Disable(context.WithoutCancel(ctx)), func(string, error) {})}
}

var errStageFailed = errors.New("another part of the stream has failed")

// child returns a context that can be cancelled alone. It needs no release, as the
// task's own context ends with the loop.
func (t *team) child() *cancel.Context {
	ctx := new(cancel.Context)
	ctx.Init(t.ctx)
	return ctx
}

// run calls work, which uses ctx, on a new goroutine. Then it calls ended, however
// work ended, saying whether it succeeded.
func (t *team) run(ctx context.Context, name string, work func() error, ended func(ok bool)) {
	t.scope.Go(name, func(context.Context) error {
		var o promise.Outcome
		returned := false
		defer func() {
			if site := promise.Locate(ctx); !returned {
				o = site.Recovered(recover())
			}
			t.failures.Add(ctx, promise.Real(o, t.ctx, ctx))
			ended(o.Err() == nil)
		}()
		o = trycontainer.Of(struct{}{}, work())
		returned = true
		return nil
	})
}

// wait returns the real failures, or else the cancellation, once all have ended.
func (t *team) wait() error {
	_ = t.scope.Wait(context.WithoutCancel(t.ctx))
	_, err := t.failures.Outcome(t.ctx).Raise()
	return cmp.Or(err, cancel.Err(t.ctx))
}

// together runs n pieces of work as a team in which any failure cancels the rest.
func together(ctx context.Context, name string, n int, work func(ctx context.Context, i int) error) error {
	t := newTeam(ctx)
	shared := t.child()
	for i := range n {
		t.run(shared, name, func() error { return work(shared, i) }, func(ok bool) {
			if !ok {
				shared.Cancel(errStageFailed)
			}
		})
	}
	return t.wait()
}
