package sched

// What is here lets a bulkhead see that its places are held by values which nobody can receive until
// a task in its own backlog has run.

// SetBuffered says whether the value of the settled frame f is waiting inside a stream.
func (f *Frame) SetBuffered(waiting bool) {
	if waiting {
		f.state.Or(buffered)
	} else {
		f.state.And(^buffered)
	}
}

// HeldBy yields the regions whose other work may have to end before anyone receives the value of f,
// or of an ancestor that has returned since: that of a combinator, a scope or a stream's loop.
func (f *Frame) HeldBy(yield func(*Region) bool) {
	for ; f != nil && f.Settled(); f = f.Parent() {
		if r := f.holdingRegion(); r != nil && !yield(r) {
			return
		}
	}
}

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

// Regions yields those that s is inside, some of them twice.
func (s Site) Regions(yield func(*Region) bool) {
	for r := s.Region(); r != nil; r = r.outer {
		if !yield(r) || r.group != nil && !yield(&r.group.Region) { // a race's task is beside its group
			return
		}
	}
}
