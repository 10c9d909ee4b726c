package service

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/cotask/cotask/cancel"
	"github.com/cotask/cotask/task/tasksync"
	"github.com/cotask/cotask/trycontainer"
)

// An instance is a part in one service.
type instance struct {
	Part
	service *service
	parent  *instance   // the group that it is in; nil for the one that stands for the whole service
	members []*instance // of a group
	started bool

	stopping *cancel.Source // fires when the part begins to stop, and ends its restarts
	runs     *cancel.Source // ends Run's context

	ready     tasksync.Event // some run has been ready, so Stop has to be called
	stopEnded tasksync.Event // Stop has returned, has run out of grace, or is not needed
	ended     tasksync.Event // the last run has returned
	failed    atomic.Bool    // the service's error says why the part is not running

	// startEnded is set unless a run is still starting. Stop is not called until it is set, because
	// Stop cannot release what a run has yet to acquire.
	startEnded tasksync.Event

	// mu is held while a run begins, while it gets ready, and while beginStop looks at it. So a run
	// that is ready is never cancelled as one that is still starting.
	mu sync.Mutex
}

var errStopping = errors.New("the service is stopping")

type instanceKey struct{}

// instanceOf returns the part that ctx belongs to, or nil if there is none.
func instanceOf(ctx context.Context) *instance {
	in, _ := ctx.Value(instanceKey{}).(*instance)
	return in
}

// serviceOf returns the service that has called a part with ctx, or nil if the part was called directly.
func serviceOf(ctx context.Context) *service {
	if in := instanceOf(ctx); in != nil {
		return in.service
	}
	return nil
}

// own returns a context that belongs to the part, and has the values of ctx.
func (in *instance) own(ctx context.Context) context.Context {
	return context.WithValue(context.WithoutCancel(ctx), instanceKey{}, in)
}

// launch begins the runs of a part that is not a group.
func (in *instance) launch() {
	in.service.unfinished.Add(1)
	if in.Run == nil {
		in.becomeReady()
		in.end(nil)
		return
	}
	in.service.spawn("part "+in.Name, in.runSource(), func(ctx context.Context) error {
		err := trycontainer.ErrGoexit // unless supervise returns
		defer func() { in.end(err) }()
		err = in.supervise(in.own(ctx))
		return nil
	})
}

// beginRun marks a run as starting. It returns false if the part has begun to stop.
func (in *instance) beginRun() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.stopping.Token().Err() != nil {
		return false
	}
	in.startEnded.Reset()
	return true
}

func (in *instance) becomeReady() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.ready.Set()
	in.startEnded.Set()
}

// end is for a part whose last run has returned.
func (in *instance) end(err error) {
	if err != nil {
		in.failed.Store(true)
	}
	in.fail(err)
	if in.Stop == nil {
		in.service.unfinished.Done()
	}
	in.startEnded.Set()
	in.ended.Set()
}
