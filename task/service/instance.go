package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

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

	ready     tasksync.Event // some run has been ready, so Stop has to be called
	stopEnded tasksync.Event // Stop has returned, has run out of grace, or is not needed
	ended     tasksync.Event // the last run has returned
	failed    bool           // the last run has failed; it is set before ended is

	// startEnded is set unless a run is still starting. Stop is not called until it is set, because
	// Stop cannot release what a run has yet to acquire.
	startEnded tasksync.Event

	// mu is held while a run begins, while it gets ready, and while beginStop looks at it. So a run
	// that is ready is never cancelled as one that is still starting.
	mu sync.Mutex
}

var errStopping = errors.New("the service is stopping")

func (s *service) start(scope *task.Scope, p Part) *instance {
	p.Grace, p.Healthy = cmp.Or(p.Grace, defaultGrace), cmp.Or(p.Healthy, defaultHealthy)
	in := &instance{Part: p, service: s, restarts: cancel.NewSource(), runs: cancel.NewSource()}
	s.unfinished.Add(1)
	if p.Run == nil {
		in.becomeReady()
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

// beginRun marks a run as starting. It returns false if the part has begun to stop.
func (in *instance) beginRun() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.restarts.Token().Err() != nil {
		return false
	}
	in.startEnded.Reset()
	return true
}

// beginStop refuses further runs. If one is still starting, it cancels that and reports true.
func (in *instance) beginStop() (isStarting bool) {
	in.restarts.Cancel(errStopping)
	in.mu.Lock()
	defer in.mu.Unlock()
	isStarting = !in.startEnded.IsSet()
	if isStarting {
		in.runs.Cancel(errStopping)
	}
	return isStarting
}

func (in *instance) becomeReady() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.ready.Set()
	in.startEnded.Set()
}

// end is for a part whose last run has returned.
func (in *instance) end(err error) {
	in.failed = err != nil
	in.service.fail(in.Name, err)
	if in.Stop == nil {
		in.service.unfinished.Done()
	}
	in.startEnded.Set()
	in.ended.Set()
}

// stop returns once the part has ended, or has overstayed a grace. Whatever is left goes on in scope.
func (in *instance) stop(ctx context.Context, scope *task.Scope) {
	isStarting := in.beginStop()
	var over tasksync.Event
	scope.Go("stop "+in.Name, func(ctx context.Context) error {
		defer over.Set()
		in.windDown(context.WithoutCancel(ctx))
		return nil
	})
	// A run that is starting may get ready all the same, and then has something to stop.
	if isStarting && !in.awaitWithinGrace(ctx, &in.startEnded) {
		if !in.ready.IsSet() {
			return
		}
		in.startEnded.Set() // an earlier run was ready, and this one may be waiting for Stop
	}
	_ = in.stopEnded.Wait(ctx)
	in.awaitWithinGrace(ctx, &over)
}

// awaitWithinGrace reports whether event came in time, and fails the part if it did not.
func (in *instance) awaitWithinGrace(ctx context.Context, event *tasksync.Event) bool {
	ctx, release := context.WithTimeout(ctx, in.Grace)
	defer release()
	inTime := event.Wait(ctx) == nil
	if !inTime {
		in.service.fail(in.Name, lateError(fmt.Sprintf("it was still running %v after it was cancelled", in.Grace)))
	}
	return inTime
}

func (in *instance) windDown(ctx context.Context) {
	defer func() {
		in.cancelRun()
		_ = in.ended.Wait(ctx)
	}()
	_ = in.startEnded.Wait(ctx)
	if in.Stop != nil && in.ready.IsSet() {
		in.service.fail(in.Name, task.NewVoid("Stop", in.callStop).Timeout(in.Grace).AwaitTry(ctx).Err())
	}
}

func (in *instance) callStop(ctx context.Context) error {
	defer context.AfterFunc(ctx, in.cancelRun)() // Stop may ignore ctx, and wait for Run
	if err := in.service.withoutTerminations(ctx, in.Stop(ctx)); err != nil {
		return err
	}
	return cancel.Err(ctx)
}

// cancelRun cancels Run's context. It is called once Stop has returned or has run out of grace.
func (in *instance) cancelRun() {
	in.runs.Cancel(errStopping)
	in.stopEnded.Set()
}
