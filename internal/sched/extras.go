package sched

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/list"
)

// A stage is how far a frame has come. It only ever advances.
type stage = int32

const (
	open    stage = iota
	closing       // its last clean-up has run, and it takes no more
	ended         // its task has a result, or its owner has returned
)

// extras are the parts of a frame that most frames never need.
type extras struct {
	stage       atomic.Int32
	id          atomic.Uint64                   // see Frame.ID
	cancelledOn atomic.Pointer[context.Context] // see OwnContext

	mu       sync.Mutex // guards the rest, and is held while stage advances
	cleanups []cleanup  // oldest first
	undos    []cleanup  // of a body that has succeeded, newest first
	undone   bool       // one of those has run

	holds  list.List[hold] // what keeps the frame's context alive
	own    *hold           // the frame's hold on the one around it, or nil
	early  bool            // it takes that hold as soon as it is kept, and not only when it ends
	closer Closer          // to tell when the frame has ended and the last of holds has gone; may be nil
	heldBy *extrasRef      // see Frame.HoldBack
}

// bare has the extras of the frames that have no need of their own, by stage. That of an open
// frame is nil. They are shared, so they never change.
var bare = func() (all [ended + 1]*extras) {
	for _, s := range []stage{closing, ended} {
		all[s] = new(extras)
		all[s].stage.Store(s)
	}
	return all
}()

// An extrasRef points to a frame's extras, which it makes when they are first needed.
type extrasRef struct{ extras atomic.Pointer[extras] }

func (r *extrasRef) stage() stage {
	if x := r.extras.Load(); x != nil {
		return x.stage.Load()
	}
	return open
}

// ownExtras returns nil unless the frame has extras of its own.
func (r *extrasRef) ownExtras() *extras {
	if x := r.extras.Load(); x != bare[closing] && x != bare[ended] {
		return x
	}
	return nil
}

func (r *extrasRef) needExtras() *extras {
	for r.ownExtras() == nil {
		fresh, at := new(extras), r.stage()
		fresh.stage.Store(at)
		r.extras.CompareAndSwap(bare[at], fresh)
	}
	return r.extras.Load()
}

// advance moves a frame that has no extras of its own to a later stage, and returns nil.
// Otherwise it returns the extras, locked, and the caller sets the stage.
func (r *extrasRef) advance(to stage) *extras {
	if r.extras.CompareAndSwap(bare[r.stage()], bare[to]) {
		return nil
	}
	x := r.extras.Load()
	x.mu.Lock()
	return x
}

// A cleanup is one call of task.Defer or task.Undo.
type cleanup struct {
	ctx   context.Context
	grace time.Duration
	fn    func(context.Context) error
	undo  executor.Executor // where an Undo has to run; nil for a Defer
}

// A hold keeps a frame from being cancelled when it ends. It stands either for one call of
// task.Keep, or for a frame inside that has holds of its own.
type hold struct {
	node  list.Node[hold]
	on    *extras // nil if there is no frame to hold
	inner *extras // nil for a Keep

	number   int64  // of a Keep; see KeepMark
	released func() // tells the hooks; on.mu guards it
}

// A Closer has something left to do once a frame has ended and is no longer kept, such as
// cancelling its context. FinishClosing must not block.
type Closer interface{ FinishClosing() }
