package sched

// SetBuffered says whether the value of the settled frame f is waiting inside a stream.
func (f *Frame) SetBuffered(waiting bool) {
	if waiting {
		f.state.Or(buffered)
	} else {
		f.state.And(^buffered)
	}
}

// IsHeldBack reports whether a combinator, a scope or a stream has yet to deliver the value of f.
// An ancestor that has returned may have returned that value as its own, so ancestors count too.
func (f *Frame) IsHeldBack() bool {
	for ; f != nil && f.Settled(); f = f.Parent() {
		if r := f.holdingRegion(); r != nil && !r.isClosed() {
			return true
		}
	}
	return false
}

// holdingRegion returns the region of the stream's loop, the combinator or the scope that has the
// value of f for as long as it is open. It returns nil if there is none.
func (f *Frame) holdingRegion() *Region {
	state, g := f.state.Load(), f.group()
	switch {
	case state&buffered != 0:
		return f.env().region.outer
	case g == nil:
		return nil
	case g.pieces > 0 && f.Parent() == g.Outer.frame, f.Is(Shared) && state&(delivered|discarded) == 0:
		return &g.Region
	}
	return nil
}

func (r *Region) isClosed() bool {
	k := r.kept.Load()
	closed := k == unkept
	k.change(func(*aftermath) { closed = k.closed })
	return closed
}
