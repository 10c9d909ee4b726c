package sched

import (
	"context"
	"slices"
	"time"
)

// Defer adds a cleanup to the innermost task or item in ctx. It reports false if there is none,
// or if that has run its last cleanup.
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
	if !x.closed {
		x.cleanups = append(x.cleanups, c)
	}
	return !x.closed
}

// TakeCleanups returns ctx, changed if need be so that the cleanups which are added under it go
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

// nextCleanup removes the newest cleanup that has to run now. Unless the body has failed, it sets
// aside the Undos on the way. Once none is left, a frame that has ended takes no more.
func (x *extras) nextCleanup(bodyFailed bool) (cleanup, bool) {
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
	x.cleanups, x.closed = nil, x.ended.Load()
	return cleanup{}, false
}

// HasUndos reports whether the body of f has succeeded and left an Undo, and whether such an Undo
// has run since.
func (f *Frame) HasUndos() (waiting, haveRun bool) {
	f.withExtras(func(x *extras) { waiting, haveRun = len(x.undos) > 0, x.undone })
	return waiting, haveRun
}

// WouldUndo reports whether the running task f has an Undo.
func (f *Frame) WouldUndo() (found bool) {
	f.withExtras(func(x *extras) {
		found = slices.ContainsFunc(x.cleanups, func(c cleanup) bool { return c.undo != nil })
	})
	return found
}

// WithdrawUndos removes the Undos that the running task f has added so far.
func (f *Frame) WithdrawUndos() { f.SplitUndos(new(0)) }

// DropUndos forgets the Undos of f, whose value has been delivered.
func (f *Frame) DropUndos() { f.withExtras(func(x *extras) { x.undos = nil }) }

// SplitUndos moves the Undos that the running task f has added since the last call to a new frame,
// which is good only for Discard. It returns nil if there are none. searched is where the
// last call stopped.
func (f *Frame) SplitUndos(searched *int) *Frame {
	var undos []cleanup
	f.withExtras(func(x *extras) {
		from := min(*searched, len(x.cleanups))
		defers := slices.DeleteFunc(x.cleanups[from:], func(c cleanup) bool {
			if c.undo != nil {
				undos = append(undos, c)
			}
			return c.undo != nil
		})
		*searched = from + len(defers)
		x.cleanups = x.cleanups[:*searched]
	})
	if undos == nil {
		return nil
	}
	slices.Reverse(undos)
	split := &Frame{name: f.name, Role: ItemRole}
	split.link(f, f)
	split.needExtras().undos = undos
	return split
}
