package sched

import (
	"context"
	"slices"
	"time"
)

// Defer adds a clean-up to the innermost task or item in ctx. It reports false if there is none,
// or if that has run its last clean-up.
func Defer(ctx context.Context, grace time.Duration, fn func(context.Context) error, isUndo bool) bool {
	site, c := Locate(ctx), cleanup{ctx: ctx, grace: grace, fn: fn}
	if isUndo {
		c.undo = site.Executor()
	}
	f := site.frame.nearest(proxyRole)
	if f == nil {
		return false
	}
	x := f.needExtras()
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.stage.Load() != open {
		return false
	}
	x.cleanups = append(x.cleanups, c)
	return true
}

// TakeCleanups returns ctx, changed if need be so that the clean-ups which are added under it go
// to f. It is for a policy that runs the body of f inside a task of its own.
func (f *Frame) TakeCleanups(ctx context.Context) context.Context {
	site := Locate(ctx)
	if site.Frame() == f {
		return ctx
	}
	proxy := site.layer()
	proxy.Role = proxyRole
	proxy.extras.Store(f.needExtras())
	return proxy
}

// nextCleanup removes the newest clean-up that has to run now. Unless the body has failed, it sets
// aside the Undos on the way. If none is left and last is set, the frame takes no more.
func (x *extras) nextCleanup(bodyFailed, last bool) (cleanup, bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for len(x.cleanups) > 0 {
		n := len(x.cleanups) - 1
		c := x.cleanups[n]
		x.cleanups = x.cleanups[:n]
		if c.undo == nil || bodyFailed {
			return c, true
		}
		x.undos = append(x.undos, c)
	}
	x.cleanups = nil
	if last {
		x.stage.Store(closing)
	}
	return cleanup{}, false
}

// HasUndos reports whether the body of f has succeeded and left an Undo, and whether such an Undo
// has run since.
func (f *Frame) HasUndos() (waiting, haveRun bool) {
	x := f.ownExtras()
	if x == nil {
		return false, false
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	return len(x.undos) > 0, x.undone
}

// DropUndos forgets the Undos of f, whose value has been delivered.
func (f *Frame) DropUndos() { f.takeUndos(false) }

func (f *Frame) takeUndos(toRun bool) (undos []cleanup) {
	if x := f.ownExtras(); x != nil {
		x.mu.Lock()
		defer x.mu.Unlock()
		undos, x.undos = x.undos, nil
		x.undone = x.undone || toRun && undos != nil
	}
	return undos
}

// SplitUndos moves the Undos that the running task f has added since the last call to a new frame,
// which is good only for Discard. It returns nil if there are none. searched is where the
// last call stopped.
func (f *Frame) SplitUndos(searched *int) *Frame {
	x := f.ownExtras()
	if x == nil {
		return nil
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	var undos []cleanup
	kept := x.cleanups[:min(*searched, len(x.cleanups))]
	for _, c := range x.cleanups[len(kept):] {
		if c.undo == nil {
			kept = append(kept, c)
		} else {
			undos = append(undos, c)
		}
	}
	clear(x.cleanups[len(kept):])
	x.cleanups, *searched = kept, len(kept)
	if undos == nil {
		return nil
	}
	slices.Reverse(undos)
	split := &Frame{name: f.name, Role: ItemRole}
	split.link(f, f)
	split.needExtras().undos = undos
	return split
}
