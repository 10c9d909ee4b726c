package sched

import "context"

// Members is a Group as the Blocker of its owner's wait.
type Members Group

// Holder implements Blocker. No one task holds up the wait.
func (*Members) Holder() uint64 { return 0 }

// Has reports whether the task with that context is one of the members. m may be nil.
func (m *Members) Has(ctx context.Context) bool {
	r := Locate(ctx).Region()
	return m != nil && r != nil && r.group == (*Group)(m)
}

// JoinedBy returns the pieces that f is one of, if the task with that ID is their owner.
// Otherwise it returns nil.
func (f *Frame) JoinedBy(id uint64) *Members {
	if g := f.group(); g != nil && g.pieces > 0 && g.Outer.frame.Task().Holder() == id {
		return (*Members)(g)
	}
	return nil
}

// group returns the group whose region f runs in, if that is the innermost region.
func (f *Frame) group() *Group {
	if env := f.env(); env != nil && env.region != nil {
		return env.region.group
	}
	return nil
}

// Contains reports whether s is inside g's region.
func (g *Group) Contains(s Site) bool {
	inner := s.Region()
	for inner != nil && inner != &g.Region {
		inner = inner.outer
	}
	return inner != nil
}

// MemberAt returns the member of the scope g that s is part of, or nil.
func (g *Group) MemberAt(s Site) *Frame {
	for f := s.frame; f != nil; f = f.around() {
		if f.Is(Shared) && f.group() == g {
			return f
		}
	}
	return nil
}
