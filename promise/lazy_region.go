package promise

import (
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/cancel"
)

// A LazyRegion is a context that behaves as the inside of a Region. It makes the Region
// only when it is derived from or asked for Done, since that costs more than a quick call
// does. It is low-level.
type LazyRegion struct {
	from   *LazyRegions
	region atomic.Pointer[Region]
}

// LazyRegions makes LazyRegions that are alike. It is low-level.
type LazyRegions struct {
	inner, outer Site
	closed       Region // stands in for each that is closed before it was made
	unused       []LazyRegion
}

// NewLazyRegions returns a maker of regions below s that have the cancellation of outer,
// which is above s. It is low-level.
func NewLazyRegions(s, outer Site) *LazyRegions {
	all := &LazyRegions{inner: s, outer: outer}
	all.closed.openBeside(&all.inner, &all.outer)
	all.closed.Close()
	return all
}

// Next returns a new region. It is not safe for concurrent use.
func (all *LazyRegions) Next() *LazyRegion {
	if len(all.unused) == 0 {
		all.unused = make([]LazyRegion, 16) // few, since one that is kept holds on to the rest
	}
	next := &all.unused[0]
	next.from, all.unused = all, all.unused[1:]
	return next
}

// Region returns the Region, which it makes if need be.
func (l *LazyRegion) Region() *Region {
	if l.region.Load() == nil {
		r := new(Region)
		r.openBeside(&l.from.inner, &l.from.outer)
		l.region.CompareAndSwap(nil, r)
	}
	return l.region.Load()
}

// Close is Region.Close.
func (l *LazyRegion) Close() {
	// A cancellation that has come first must remain the cause.
	if l.from.outer.ctx.Err() != nil || !l.region.CompareAndSwap(nil, &l.from.closed) {
		l.Region().Close()
	}
}

// Deadline implements context.Context.
func (l *LazyRegion) Deadline() (time.Time, bool) { return l.from.closed.view.Deadline() }

// Done implements context.Context.
func (l *LazyRegion) Done() <-chan struct{} { return l.Region().view.Done() }

// Err implements context.Context.
func (l *LazyRegion) Err() error {
	if l.region.Load() == nil && l.from.outer.ctx.Err() == nil {
		return nil
	}
	return l.Region().view.Err()
}

// Value implements context.Context.
func (l *LazyRegion) Value(key any) any {
	if key == (siteKey{}) || key == (regionKey{}) || cancel.IsContextKey(key) {
		return l.Region().view.Value(key)
	}
	return l.from.closed.view.values.Value(key)
}

func (l *LazyRegion) String() string { return l.from.closed.view.String() }
