package sched

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/internal/cancelerr"
	"github.com/cotask/cotask/internal/lazyctx"
)

// A Region is the context that a combinator, scope or modifier derives for the work under
// it. It is cancelled when that returns, unless it is kept.
type Region struct {
	signal lazyctx.Context
	view   view
	outer  *Region
	group  *Group               // that it is the region of, or of one task in; may be nil
	kept   atomic.Pointer[keep] // nil until there is a Keep, or unkept

	// keptUnder is nil unless signal does not descend from the context above. It then points to
	// the signal of that context, or to nil.
	keptUnder *context.Context
}

// Because returns a cancellation with a cause in the library's own words.
func Because(cause error) *lazyctx.Ending {
	return lazyctx.Because(cancelerr.Reason(context.Canceled, cause))
}

var returned = Because(errors.New(
	"the call that this context was made for has returned; a result that still needs it must call task.Keep"))

// enter makes r the innermost region below s, and returns the context above it.
func (r *Region) enter(s *Site) context.Context {
	above := r.view.mirror(s).signal
	r.outer = r.view.region
	r.view.signal, r.view.region = &r.signal, r
	return above
}

// Open derives r from s. It also ends when one of the tokens does.
func (r *Region) Open(s *Site, tokens ...context.Context) { r.signal.Init(r.enter(s), tokens...) }

// OpenTimed derives r from s, with the timeout of the named task. It uses t.
func (r *Region) OpenTimed(s *Site, t *lazyctx.Timeout, task string, d time.Duration) {
	var clock *lazyctx.Clock
	if outer := s.Region(); outer != nil {
		clock = outer.group.clockFor(s.frame)
	}
	r.signal.InitTimeout(r.enter(s), t, clock, task, d)
}

// OpenFor derives r from s, for one task of g.
func (r *Region) OpenFor(g *Group, s *Site) {
	r.Open(s)
	r.group = g
}

// OpenBeside is OpenFor with the cancellation of g's owner, and not that of g.
func (r *Region) OpenBeside(g *Group) {
	r.OpenApart(&g.Inner, &g.Outer)
	r.group, r.keptUnder = g, nil
}

var noSignal context.Context

// OpenApart derives r from s, but with the cancellation of outer, which is above s.
func (r *Region) OpenApart(s, outer *Site) {
	r.enter(s)
	r.outer, r.keptUnder = outer.Region(), &noSignal
	r.signal.Init(signalOf(outer.ctx))
}

// OpenDetached makes r a root of its own, and hands off to it from s, as Site.HandOff does.
// The work in it is part of holder, which may be nil.
func (r *Region) OpenDetached(s *Site, holder *Holder, newTrace bool) {
	r.signal.Init(context.Background())
	r.view.handOff(s, r, newTrace)
	r.view.holder = holder
}

// Site returns the site inside r.
func (r *Region) Site() Site { return r.view.site() }

// Context returns the context inside r.
func (r *Region) Context() context.Context { return &r.view }

// Above returns the context that r's cancellation comes from, or nil if r is not open.
func (r *Region) Above() context.Context { return r.signal.Parent() }

// Cancel cancels r, whether or not it is kept, and reports whether this call did so.
func (r *Region) Cancel(why *lazyctx.Ending) bool { return r.signal.Cancel(why) }

// Cancelled reports whether r is.
func (r *Region) Cancelled() bool { return r.signal.Err() != nil }

// Close cancels r now or, if it is kept, once it no longer is.
func (r *Region) Close() {
	if r.kept.CompareAndSwap(nil, unkept) {
		r.signal.Cancel(returned)
	} else {
		r.kept.Load().close()
	}
}

// Release ends every Keep made inside r, whose results will not be delivered.
func (r *Region) Release() { r.kept.Load().releaseAll() }
