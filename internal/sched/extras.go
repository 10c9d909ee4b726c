package sched

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/executor"
	"github.com/cotask/cotask/internal/container"
)

// extras are the parts of a frame that most frames never need.
type extras struct {
	ended       atomic.Bool                     // see Frame.Ended; it is set under mu
	id          atomic.Uint64                   // see Frame.ID
	name        atomic.Pointer[string]          // see Frame.Rename
	cancelledOn atomic.Pointer[context.Context] // see OwnContext
	heldBy      atomic.Pointer[extrasRef]       // see Frame.HoldBack
	refusedBy   atomic.Pointer[Drain]           // see Drain.Refuse

	mu       sync.Mutex // guards the rest
	cleanups []cleanup  // oldest first
	closed   bool       // the frame has ended and its last cleanup has run, so it takes no more
	undos    []cleanup  // of a body that has succeeded, newest first
	undone   bool       // one of those has run

	holds  container.List[hold] // what keeps the frame's context alive
	own    *hold                // the frame's hold on the one around it, or nil
	closer Closer               // to tell when the frame has ended and the last of holds has gone; may be nil
}

// noExtras marks a frame that has ended without needing any. It is shared, so it never changes.
var noExtras = newExtras(true)

func newExtras(ended bool) *extras {
	x := &extras{closed: ended}
	x.ended.Store(ended)
	return x
}

// An extrasRef points to a frame's extras, which it makes when they are first needed.
type extrasRef struct{ extras atomic.Pointer[extras] }

// Ended reports whether the frame's task has run, or the owner of its region has returned.
func (r *extrasRef) Ended() bool {
	x := r.extras.Load()
	return x != nil && x.ended.Load()
}

// ownExtras returns nil unless the frame has extras of its own.
func (r *extrasRef) ownExtras() *extras {
	if x := r.extras.Load(); x != noExtras {
		return x
	}
	return nil
}

func (r *extrasRef) needExtras() *extras {
	for x := r.extras.Load(); x == nil || x == noExtras; x = r.extras.Load() {
		r.extras.CompareAndSwap(x, newExtras(x == noExtras))
	}
	return r.extras.Load()
}

// withExtras calls fn with the frame's extras locked, if the frame has any.
func (r *extrasRef) withExtras(fn func(*extras)) {
	if x := r.ownExtras(); x != nil {
		x.mu.Lock()
		defer x.mu.Unlock()
		fn(x)
	}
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
	node  container.Node[hold]
	on    *extras // nil if there is no frame to hold
	inner *extras // nil for a Keep

	number   int64  // of a Keep; see KeepMark
	released func() // tells the hooks; on.mu guards it
}

// A Closer has something left to do once a frame has ended and is no longer kept, such as
// cancelling its context. FinishClosing must not block.
type Closer interface{ FinishClosing() }
