package promise

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"
)

// A Frame is the part of a promise that does not depend on the result's type.
// It is also the context that the body receives, so that a task is a single
// allocation. Users may keep that context, which is why frames are never pooled.
// It is low-level.
type Frame struct {
	// base is the nearest context above that is not a Frame. Pointing at the
	// parent instead would make Err, Done and Value linear in the depth.
	base   context.Context
	parent *Frame // nil where ancestry stops
	name   string
	state  atomic.Uint32
	depth  uint32                 // the number of tasks from the root to here
	extras atomic.Pointer[extras] // nil for a plain task
	stage  stage
}

// The bits of Frame.state. Each is set once, except discarded.
const (
	owned     uint32 = 1 << iota // claimed by its one owner
	eventful                     // the FinalAwaiter has work: see Promise.run
	closed                       // too late for clean-ups
	settled                      // the result is published
	discarded                    // a value was not delivered
	withdrawn                    // from the queue of an executor bound inside a modifier
	anonymous                    // holds clean-ups, but is not a task
	piecemeal                    // its values are delivered as they come, so a failure releases no Keep
	fatal                        // a panic ends the process
	retried                      // it has a Retry
)

const maxDepth = 100_000

// Name returns the task's name. f may be nil.
func (f *Frame) Name() string {
	if f == nil {
		return ""
	}
	return f.name
}

// MakeRetried says that f's body may be run again.
func (f *Frame) MakeRetried() { f.state.Or(retried) }

// insideRetry reports whether a failure of f may come to the Retry of another task.
func (f *Frame) insideRetry() bool {
	for f = f.Around(); f != nil && f.state.Load()&retried == 0; {
		f = f.Around()
	}
	return f != nil
}

// Around returns the parent or, for a member that was submitted, the frame of its scope.
func (f *Frame) Around() *Frame {
	if f.parent == nil && f.base != nil {
		if r := regionOf(f); r != nil {
			return r.view.frame
		}
	}
	return f.parent
}

// Parent returns the frame that f was begun under, or nil.
func (f *Frame) Parent() *Frame { return f.parent }

// Began reports whether a settled task's body began.
func (f *Frame) Began() bool { return f.base != nil && f.state.Load()&withdrawn == 0 }

// Settled reports whether the result has been published.
func (f *Frame) Settled() bool { return f.state.Load()&settled != 0 }

// Claim makes the caller the task's one owner, and reports whether it had none.
func (f *Frame) Claim() bool { return f.state.Or(owned)&owned == 0 }

// PanicOwned panics because call was given a task that has an owner.
func (f *Frame) PanicOwned(call string) {
	panic(fmt.Sprintf("task: %s of task %q, which already has an owner", call, f.name))
}

// Claimed reports whether the task has an owner.
func (f *Frame) Claimed() bool { return f.state.Load()&owned != 0 }

// SetBody names the user's function, for a task whose body is the library's own.
func (f *Frame) SetBody(code uintptr) { f.needRare().body = code }

// MakeAnonymous makes f a holder of clean-ups that is not a task: it has no
// span, no hooks and no place in a stack.
func (f *Frame) MakeAnonymous() { f.state.Or(anonymous) }

// MakePiecemeal says that f hands over values as it goes, which a later failure must not
// take back: it releases no Keep.
func (f *Frame) MakePiecemeal() { f.state.Or(piecemeal) }

// MakeFatal makes a panic in f end the process, before any waiter sees it.
func (f *Frame) MakeFatal() { f.state.Or(fatal) }

// AtExit adds a clean-up, and reports whether f was still running.
func (f *Frame) AtExit(cleanup func() error) bool {
	r := f.lockRare()
	defer r.mu.Unlock()
	if f.state.Or(eventful)&closed != 0 {
		return false
	}
	r.cleanups = append(r.cleanups, cleanup)
	return true
}

// closeUnlessRare refuses clean-ups from now on, and reports true, if there cannot
// be any yet. AtExit makes the rare part before it looks at closed.
func (f *Frame) closeUnlessRare() bool {
	if f.rare() != nil {
		return false
	}
	f.state.Or(closed)
	return f.rare() == nil
}

// popCleanup removes the newest clean-up. If there is none it returns nil and,
// when last is set, refuses any more.
func (f *Frame) popCleanup(last bool) func() error {
	r := f.lockRare()
	defer r.mu.Unlock()
	n := len(r.cleanups)
	if n == 0 {
		r.cleanups = nil
		if last {
			f.state.Or(closed)
		}
		return nil
	}
	cleanup := r.cleanups[n-1]
	r.cleanups = r.cleanups[:n-1]
	return cleanup
}

// Task returns the innermost task at or above f, or nil. f may be nil.
func (f *Frame) Task() *Frame {
	for f != nil && f.state.Load()&anonymous != 0 {
		f = f.parent
	}
	return f
}

// Deadline implements context.Context.
func (f *Frame) Deadline() (time.Time, bool) { return f.base.Deadline() }

// Done implements context.Context.
func (f *Frame) Done() <-chan struct{} { return f.base.Done() }

// Err implements context.Context.
func (f *Frame) Err() error { return f.base.Err() }

// Value implements context.Context.
func (f *Frame) Value(key any) any {
	if _, ok := key.(siteKey); ok {
		return f
	}
	return f.base.Value(key)
}

func (f *Frame) String() string { return fmt.Sprintf("task(%q)", f.name) }
