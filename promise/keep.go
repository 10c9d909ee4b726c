package promise

import (
	"context"
	"maps"
	"slices"
	"sync"
)

// keeps is a node in the graph of unreleased Keeps. There is one for each call to
// Keep, and one for each region and frame around it. A node is inside those above
// it while anything is inside it. Locks are taken from the bottom up.
type keeps struct {
	above  [2]*keeps // a frame's and a region's; either may be nil
	region *Region   // nil unless this is a region's
	frame  *Frame    // nil unless this is a frame's
	isCall bool

	mu       sync.Mutex
	inside   map[*keeps]struct{}
	closed   bool     // the region's owner has returned
	released []func() // what the Keep hooks returned, until they have been called
}

// unkept stands for the keeps of a region that was closed with none.
var unkept = &keeps{closed: true}

// Keep is task.Keep. It is low-level.
func Keep(ctx context.Context) (release func()) {
	site := Locate(ctx)
	k := &keeps{above: [2]*keeps{site.frame.keeps(), regionOf(ctx).keeps()}, isCall: true, released: site.keepHooks()}
	k.mu.Lock() // a failure above may release k as soon as it is in one node
	defer k.mu.Unlock()
	k.enterAbove()
	return k.releaseAll
}

// keeps returns the node of f, which may be nil.
func (f *Frame) keeps() *keeps {
	if f == nil {
		return nil
	}
	r := f.needRare()
	if r.kept.Load() == nil {
		r.kept.CompareAndSwap(nil, &keeps{above: [2]*keeps{f.parent.keeps()}, frame: f})
		f.state.Or(eventful)
	}
	return r.kept.Load()
}

// keeps returns the node of r, which may be nil. It is inside the frame that
// opened r, which is how the failure of that reaches a member with no ancestors.
func (r *Region) keeps() *keeps {
	if r == nil {
		return nil
	}
	if r.kept.Load() == nil {
		r.kept.CompareAndSwap(nil, &keeps{above: [2]*keeps{r.view.frame.keeps(), r.enclosing().keeps()}, region: r})
	}
	if k := r.kept.Load(); k != unkept {
		return k
	}
	return nil
}

func (k *keeps) enterAbove() {
	for _, above := range k.above {
		if above != nil {
			above.add(k)
		}
	}
}

func (k *keeps) leaveAbove() {
	for _, above := range k.above {
		if above != nil {
			above.remove(k)
		}
	}
}

func (k *keeps) add(in *keeps) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.inside == nil {
		k.inside = make(map[*keeps]struct{})
		k.enterAbove()
	}
	k.inside[in] = struct{}{}
}

func (k *keeps) remove(in *keeps) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.inside, in)

	// A running frame stays, or a Keep at each level would climb to the root each time.
	if k.inside == nil || len(k.inside) > 0 || k.frame != nil && !k.frame.Settled() {
		return
	}
	k.inside = nil
	if k.closed {
		k.region.signal.Cancel(errReturned)
	}
	k.leaveAbove()
}

// close notes that the region's owner has returned, and reports whether nothing
// keeps the region.
func (k *keeps) close() bool {
	if k == unkept {
		return true
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.closed = true
	return k.inside == nil
}

// releaseAll releases every Keep at or inside k, which may be nil.
func (k *keeps) releaseAll() {
	if k == nil || k == unkept {
		return
	}
	k.mu.Lock()
	if k.isCall {
		k.leaveAbove()
	}
	inside := slices.Collect(maps.Keys(k.inside))
	released := k.released
	k.released = nil
	k.mu.Unlock()
	for _, fn := range released {
		fn()
	}
	for _, in := range inside {
		in.releaseAll()
	}
}

func (f *Frame) releaseKeeps() {
	if r := f.rare(); r != nil && f.state.Load()&piecemeal == 0 {
		r.kept.Load().releaseAll()
	}
}

// leaveKeeps lets the node of a settled frame go, if nothing is inside it.
func (f *Frame) leaveKeeps() {
	if r := f.rare(); r != nil && r.kept.Load() != nil {
		r.kept.Load().remove(nil)
	}
}
