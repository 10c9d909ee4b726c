package sched

import (
	"context"
	"fmt"
	"time"

	"github.com/cotask/cotask/internal/errtree"
	"github.com/cotask/cotask/internal/lazyctx"
	"github.com/cotask/cotask/internal/spans"
)

// A view is every context of the engine's that is not a Frame. A new view copies the one
// above and changes a field, instead of wrapping it, so views never form a chain.
// It does not change once it is shared.
type view struct {
	signal   context.Context // answers Deadline, Done, Err and context.Cause
	values   context.Context // answers Value
	untraced context.Context // values, less the spans that tasks have added
	frame    *Frame
	inherited
}

// inherited is what a view passes on even through a foreign context. Each may be nil.
type inherited struct {
	observers *Observers
	region    *Region // the innermost
	holder    *Holder // for a goroutine that is no strand
	crew      *crew
}

// mirror makes a new v behave as s.ctx does.
func (v *view) mirror(s *Site) *view {
	v.flatten(s.ctx)
	v.frame = s.frame
	if s.env != nil {
		v.inherited = s.env.inherited
	}
	return v
}

func (v *view) flatten(ctx context.Context) {
	if f, ok := ctx.(*Frame); ok {
		ctx = f.base
	}
	switch ctx := ctx.(type) {
	case *view:
		v.signal, v.values, v.untraced = ctx.signal, ctx.values, ctx.untraced
	case *lazyctx.Context:
		v.flatten(ctx.Parent())
		v.signal = ctx
	default:
		v.signal, v.values, v.untraced = ctx, ctx, ctx
	}
}

func (v *view) site() Site { return Site{v, v.frame, v} }

func (v *view) Deadline() (time.Time, bool) { return v.signal.Deadline() }
func (v *view) Done() <-chan struct{}       { return v.signal.Done() }
func (v *view) Err() error                  { return v.signal.Err() }
func (v *view) String() string              { return fmt.Sprintf("cotask(%T)", v.untraced) }

func (v *view) Value(key any) any {
	switch {
	case key == siteKey{}:
		return v
	case !lazyctx.IsOwnKey(key):
		return v.values.Value(key)
	}
	value := v.signal.Value(key)
	if value == nil && v.frame != nil && errtree.SameValue(v.signal, signalOf(v.frame)) {
		return lazyctx.Uncancellable(key) // as the frame, which flatten has skipped, would
	}
	return value
}

// signalOf returns what answers Done for ctx.
func signalOf(ctx context.Context) context.Context {
	if f, ok := ctx.(*Frame); ok {
		ctx = f.base
	}
	if v, ok := ctx.(*view); ok {
		return v.signal
	}
	return ctx
}

// HandOff returns the site for work in region that may outlive the task at s. It has the
// values and observers of s, no ancestors, and all else from region. Its span is a child of
// the one at s, or with newTrace a root that links to it.
//
// It holds on to nothing that the library added to the context, so a job that
// reschedules itself does not drag its past along.
func (s *Site) HandOff(region *Region, newTrace bool) Site {
	v := &view{inherited: inherited{holder: region.view.holder}}
	v.handOff(s, region, newTrace)
	return v.site()
}

func (v *view) handOff(s *Site, region *Region, newTrace bool) {
	v.flatten(s.ctx)
	v.signal, v.region, v.observers = &region.signal, region, s.Observers()
	if s.Tracer() != nil {
		v.values = spans.HandOff(v.untraced, s.ctx, newTrace)
	}
}

// WithValuesOf returns a context that is ctx, except that it has the values of own first.
func WithValuesOf(ctx, own context.Context) context.Context {
	site := Locate(ctx)
	v := new(view).mirror(&site)
	v.values, v.untraced = &overlay{v.values, own}, &overlay{v.untraced, own}
	return v
}

type overlay struct {
	context.Context
	first context.Context
}

func (o *overlay) Value(key any) any {
	if value := o.first.Value(key); value != nil {
		return value
	}
	return o.Context.Value(key)
}
