package promise

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/cotask/cotask/cancel"
)

// A Region is the context that a combinator, scope or modifier derives for the
// work under it. It is cancelled when that returns, unless it is kept.
// It is low-level.
type Region struct {
	signal cancel.Context
	view   view
	outer  *Region               // as view.region was in the context above
	kept   atomic.Pointer[keeps] // nil until there is a Keep, or unkept
}

// regionKey finds the innermost Region that can cancel a context.
type regionKey struct{}

var errReturned = cancel.Reason(context.Canceled, errors.New(
	"the call that this context was made for has returned; a result that still needs it must call task.Keep"))

// Open derives r from s, and returns the site inside it.
func (r *Region) Open(s *Site) Site {
	r.view.mirror(s)
	r.outer = r.view.region
	r.signal.Init(r.view.signal)
	r.view.signal, r.view.region = &r.signal, r
	return Site{ctx: &r.view, frame: s.frame, hooks: s.hooks}
}

// OpenBeside derives r from s, but with the cancellation of outer, which is above s.
func (r *Region) OpenBeside(s, outer *Site) {
	r.view.flatten(outer.ctx)
	r.outer = r.view.region
	r.signal.Init(r.view.signal)
	r.enter(s)
}

func (r *Region) enter(s *Site) {
	r.view.mirror(s)
	r.view.signal, r.view.region = &r.signal, r
}

// OpenShielded derives r from s, without the deadline or cancellation of s.
func (r *Region) OpenShielded(s *Site) {
	r.signal.Init(context.Background())
	r.enter(s)
}

// OpenDetached makes r a root of its own, and hands off to it from s, in a new trace.
func (r *Region) OpenDetached(s *Site, tracer *Tracer) (Site, *Tracer) {
	r.signal.Init(context.Background())
	return r.view.handOff(s, r, tracer, true)
}

// Context returns the context inside r.
func (r *Region) Context() context.Context { return &r.view }

// Signal returns r's cancellation.
func (r *Region) Signal() *cancel.Context { return &r.signal }

// Holder makes r the Blocker of a wait for the tasks in it, none of which holds it alone.
func (r *Region) Holder() uint64 { return 0 }

// Has reports whether the task with that context was started in r, or in a Region of its
// own just inside.
func (r *Region) Has(ctx context.Context) bool {
	own := regionOf(ctx)
	return own == r || own != nil && own.outer == r
}

// Close cancels r now or, if it is kept, once it no longer is.
func (r *Region) Close() {
	if r.kept.CompareAndSwap(nil, unkept) || r.kept.Load().close() {
		r.signal.Cancel(errReturned)
	}
}

// Release ends every Keep made inside r, whose results will not be delivered.
func (r *Region) Release() { r.kept.Load().releaseAll() }

func (r *Region) enclosing() *Region {
	if r.outer != nil {
		return r.outer
	}
	return regionOf(r.signal.Parent())
}

func regionOf(ctx context.Context) *Region {
	r, _ := ctx.Value(regionKey{}).(*Region)
	return r
}
