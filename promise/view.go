package promise

import (
	"context"
	"fmt"
	"time"

	"github.com/cotask/cotask/cancel"
)

// A view is every context of the library's that is not a Frame: one that
// adds a cancellation, hooks or a span. A new view copies the one above and changes a
// field, instead of wrapping it, so views never form a chain. It is immutable.
type view struct {
	signal   context.Context // answers Deadline, Done, Err and context.Cause
	values   context.Context // answers Value
	untraced context.Context // values, less the spans that tasks have added
	frame    *Frame
	hooks    *hookSet
	region   *Region // the innermost, unless that is beyond signal
}

// mirror makes a new v behave as s.ctx does.
func (v *view) mirror(s *Site) {
	v.flatten(s.ctx)
	v.frame, v.hooks = s.frame, s.hooks
}

func (v *view) flatten(ctx context.Context) {
	if f, ok := ctx.(*Frame); ok {
		ctx = f.base
	}
	switch ctx := ctx.(type) {
	case *view:
		v.signal, v.values, v.untraced, v.region = ctx.signal, ctx.values, ctx.untraced, ctx.region
	case *cancel.Context:
		v.flatten(ctx.Parent())
		v.signal = ctx
	default:
		v.signal, v.values, v.untraced = ctx, ctx, ctx
	}
}

func (v *view) Deadline() (time.Time, bool) { return v.signal.Deadline() }
func (v *view) Done() <-chan struct{}       { return v.signal.Done() }
func (v *view) Err() error                  { return v.signal.Err() }
func (v *view) String() string              { return fmt.Sprintf("cotask(%T)", v.untraced) }

func (v *view) Value(key any) any {
	switch key.(type) {
	case siteKey:
		return v
	case regionKey:
		if v.region != nil {
			return v.region
		}
		return v.signal.Value(key)
	}
	if cancel.IsContextKey(key) {
		return v.signal.Value(key)
	}
	return v.values.Value(key)
}

// WithValuesOf returns a context that is ctx, except that it has the values of own
// first. It is low-level.
func WithValuesOf(ctx, own context.Context) context.Context {
	site, v := Locate(ctx), new(view)
	v.mirror(&site)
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

// hooks returns the hooks in force below f. Frame.observe sees to it that a
// frame with hooks has a view for its base.
func (f *Frame) hooks() *hookSet {
	if v, ok := f.base.(*view); ok {
		return v.hooks
	}
	return nil
}

// HandOff returns the site and tracer for work that may outlive the task at s. It has
// the values and hooks of s, no ancestors, and the cancellation of region. Its span is
// a child of the one at s, or with newTrace a root that links to it.
//
// It holds on to nothing that the library added to the context, so a job that
// reschedules itself does not drag its past along.
func (s *Site) HandOff(region *Region, tracer *Tracer, newTrace bool) (Site, *Tracer) {
	return new(view).handOff(s, region, tracer, newTrace)
}

func (v *view) handOff(s *Site, region *Region, tracer *Tracer, newTrace bool) (Site, *Tracer) {
	v.flatten(s.ctx)
	v.signal, v.region, v.hooks = &region.signal, region, s.hooks
	if tracer != nil {
		v.values, tracer = v.untraced, tracer.HandOff(s.ctx, newTrace)
	}
	return Site{ctx: v, hooks: s.hooks}, tracer
}
