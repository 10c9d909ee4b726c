package promise

import (
	"context"
	"maps"
	"slices"
	"sync"
)

// A keep is one call to Keep. The regions around it wait for its release, and
// they and the frames around it release it if they fail.
type keep struct {
	mu      sync.Mutex
	regions []*Region
	frames  []*Frame
}

// keeps is the set of unreleased keeps inside a region or frame.
type keeps struct {
	mu     sync.Mutex
	set    map[*keep]struct{}
	closed bool // the region's owner has returned
}

// Keep is task.Keep. It is low-level.
func Keep(ctx context.Context) (release func()) {
	site := Locate(ctx)
	k := new(keep)
	for r := regionOf(ctx); r != nil; r = r.enclosing() {
		k.regions = append(k.regions, r)
	}
	for f := site.frame; f != nil; f = f.parent {
		k.frames = append(k.frames, f)
	}

	// A failure above may release k as soon as it is in one set.
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, r := range k.regions {
		r.kept.add(k)
	}
	for _, f := range k.frames {
		f.needRare().kept.add(k)
		f.state.Or(eventful)
	}
	return k.release
}

func (k *keep) release() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, r := range k.regions {
		if r.kept.remove(k) {
			r.signal.Cancel(errReturned)
		}
	}
	for _, f := range k.frames {
		f.needRare().kept.remove(k)
	}
	k.regions, k.frames = nil, nil
}

func (ks *keeps) add(k *keep) {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	if ks.set == nil {
		ks.set = make(map[*keep]struct{})
	}
	ks.set[k] = struct{}{}
}

// remove reports whether k was the last thing that a closed region waited for.
func (ks *keeps) remove(k *keep) bool {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	delete(ks.set, k)
	return ks.closed && len(ks.set) == 0
}

func (ks *keeps) releaseAll() {
	ks.mu.Lock()
	all := slices.Collect(maps.Keys(ks.set))
	ks.mu.Unlock()
	for _, k := range all {
		k.release()
	}
}

func (f *Frame) releaseKeeps() {
	if r := f.rare.Load(); r != nil {
		r.kept.releaseAll()
	}
}
