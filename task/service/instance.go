package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/task"
	"github.com/cotask/cotask/task/tasksync"
	"github.com/cotask/cotask/trycontainer"
)

// An instance is a part that has been started.
type instance struct {
	Part
	service *service

	restarts, runs *cancel.Source // the first ends the restarts, and the second Run's context

	ready, cutOff, ended tasksync.Event
}

var errStopping = errors.New("the service is stopping")

func (s *service) start(scope *task.Scope, p Part) *instance {
	p.Grace, p.Healthy = cmp.Or(p.Grace, defaultGrace), cmp.Or(p.Healthy, defaultHealthy)
	in := &instance{Part: p, service: s, restarts: cancel.NewSource(), runs: cancel.NewSource()}
	s.unfinished.Add(1)
	if p.Run == nil {
		in.ready.Set()
		in.end(nil)
		return in
	}
	scope.Go("part "+p.Name, func(ctx context.Context) error {
		err := trycontainer.ErrGoexit // unless supervise returns
		defer func() { in.end(err) }()
		err = in.supervise(context.WithoutCancel(ctx))
		return nil
	})
	return in
}

// end is for a part whose last run has returned.
func (in *instance) end(err error) {
	in.service.fail(in.Name, err)
	if in.Stop == nil {
		in.service.unfinished.Done()
	}
	in.ended.Set()
}

// stop returns once the part has ended, or has had its grace. Whatever is left goes on in scope.
func (in *instance) stop(ctx context.Context, scope *task.Scope) {
	in.restarts.Cancel(errStopping)
	var over tasksync.Event
	scope.Go("stop "+in.Name, func(ctx context.Context) error {
		defer over.Set()
		in.windDown(context.WithoutCancel(ctx))
		return nil
	})
	_ = in.cutOff.Wait(ctx)
	graceful, release := context.WithTimeout(ctx, in.Grace)
	defer release()
	if over.Wait(graceful) != nil {
		in.service.fail(in.Name, fmt.Errorf("it was still running %v after it was cancelled: %w", in.Grace, context.DeadlineExceeded))
	}
}

func (in *instance) windDown(ctx context.Context) {
	defer func() {
		in.cut()
		_ = in.ended.Wait(ctx)
	}()
	if !in.ready.IsSet() { // it may yet be, and then have something for Stop to release
		in.cut()
		_ = in.ended.Wait(ctx)
	}
	if in.Stop != nil && in.ready.IsSet() {
		in.service.fail(in.Name, task.NewVoid("Stop", in.callStop).Timeout(in.Grace).AwaitTry(ctx).Err())
	}
}

func (in *instance) callStop(ctx context.Context) error {
	defer context.AfterFunc(ctx, in.cut)() // Stop may ignore ctx, and wait for Run
	if err := in.Stop(ctx); err != nil {
		return err
	}
	return cancel.Err(ctx)
}

// cut cancels Run.
func (in *instance) cut() {
	in.runs.Cancel(errStopping)
	in.cutOff.Set()
}
