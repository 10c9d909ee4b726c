package sched

import (
	"context"

	"github.com/cotask/cotask/internal/cancelerr"
	"github.com/cotask/cotask/internal/lazyctx"
)

// A Site is where a wait happens: a context, and what was found in it.
type Site struct {
	// At four words it stays in registers.
	ctx   context.Context
	frame *Frame // nil outside a task
	env   *view  // the nearest; nil if there is none
}

// siteKey finds the nearest *Frame or *view.
type siteKey struct{}

// Locate returns the site of ctx, without passing a safe point.
func Locate(ctx context.Context) Site {
	if s, ok := OfBody(ctx); ok {
		return s
	}
	return search(ctx)
}

// OfBody is Locate for the very context that a body was given. It is small enough to be inlined.
func OfBody(ctx context.Context) (_ Site, ok bool) {
	f, ok := ctx.(*Frame)
	if !ok {
		return Site{}, false
	}
	return Site{ctx, f, f.env()}, true
}

// Bare returns the context above the tasks at a site from OfBody, or nil if cotask has added
// more than tasks to it.
func (s Site) Bare() context.Context {
	if s.env == nil {
		return s.frame.base
	}
	return nil
}

func search(ctx context.Context) Site {
	if ctx == nil {
		panic("cotask: nil context")
	}
	switch nearest := ctx.Value(siteKey{}).(type) {
	case *Frame:
		return Site{ctx, nearest, nearest.env()}
	case *view:
		return Site{ctx, nearest.frame, nearest}
	}
	return Site{ctx: ctx}
}

// Context returns the context to wait under.
func (s Site) Context() context.Context { return s.ctx }

// Under returns s with ctx, which was derived from its own.
func (s Site) Under(ctx context.Context) Site { return Site{ctx, s.frame, s.env} }

// Frame returns the innermost frame, or nil outside a task.
func (s Site) Frame() *Frame { return s.frame }

// Region returns the innermost region, or nil.
func (s Site) Region() *Region {
	if s.env == nil {
		return nil
	}
	return s.env.region
}

// Cancelled reports whether the context at s is. It asks the context that was passed, and
// not a task found further up: the caller may have added a deadline, or taken one away.
func (s Site) Cancelled() bool {
	signal := signalOf(s.ctx)
	if own, ok := signal.(*lazyctx.Context); ok {
		return own.Err() != nil
	}
	if r := s.Region(); r != nil {
		_ = r.signal.Err() // polls, so that a cancellation from above is through to signal
	}
	return signal.Err() != nil
}

// Err returns cancel.Err of the context at s.
func (s Site) Err() error {
	if !s.Cancelled() {
		return nil
	}
	return cancelerr.Err(s.ctx)
}

// base returns the base of a frame under s. If any view is in force at s, that is a view,
// so that a frame finds it with no search.
func (s *Site) base() context.Context {
	switch ctx := s.ctx.(type) {
	case *Frame:
		return ctx.base
	case *view:
		return ctx
	}
	if s.env == nil {
		return s.ctx
	}
	return new(view).mirror(s)
}
