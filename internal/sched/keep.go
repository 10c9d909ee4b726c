package sched

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/cotask/cotask/internal/errtree"
	"github.com/cotask/cotask/internal/lazyctx"
	"github.com/cotask/cotask/internal/list"
)

// A keep is a node in a tree of unreleased Keeps. Each call to Keep is a leaf, and each
// frame and region around it a node, up to the nearest context.WithoutCancel. A region
// that is closed is cancelled once it has no leaf below it.
//
// A node with no leaf stays in the tree while its owner runs, or else a Keep at each of n
// levels would climb to the root n times. Once a region is closed, the nodes in it stay only
// while they have a leaf, so that it can tell when the last has gone.
type keep struct {
	tree   *keepTree // guards the fields below up, in every node of the tree
	region *Region   // at most one of these two is set, and neither in a leaf
	frame  *Frame
	up     *keep

	node     list.Node[keep] // in up.inside
	inside   list.List[keep]
	closed   bool   // it is a region's, and the owner has returned
	strict   bool   // it or a node above is closed, so it is in the tree only with a leaf
	number   int    // a leaf's, counted from 1 in its tree
	released func() // a leaf's, for the observers and AfterKeeps, until it has been called; may be nil
}

type keepTree struct {
	sync.Mutex
	leaves int       // made so far
	after  aftermath // here so that it need not be allocated
}

// unkept stands for the keep of a region that was closed with none.
var unkept = new(keep)

// Keep is task.Keep.
func Keep(ctx context.Context) (release func()) { return keepWith(ctx, nil) }

func keepWith(ctx context.Context, use *Use) (release func()) {
	site := Locate(ctx)
	leaf := newKeep(signalOf(ctx), site.frame, site.Region())
	if hooks := site.hooks(); hooks != nil {
		if use != nil {
			site = site.Under(context.WithValue(ctx, useKey{}, use))
		}
		leaf.released = hooks.Keep(site)
	}
	leaf.tree.Lock()
	defer leaf.tree.Unlock()
	leaf.tree.leaves++
	leaf.number = leaf.tree.leaves
	leaf.link()
	return leaf.releaseAll
}

// newKeep returns a node for something under the given signal, frame and region.
// With a nil signal, nothing between them cuts the tree.
func newKeep(signal context.Context, frame *Frame, region *Region) *keep {
	k := new(keep)
	reaches := func(above context.Context) bool {
		return signal == nil || errtree.SameValue(signal, signalOf(above)) || lazyctx.Descends(signal, above)
	}
	switch {
	case region != nil && (frame == nil || region.view.frame == frame):
		if reaches(&region.view) {
			k.up = region.keep()
		}
	case frame != nil && reaches(frame):
		k.up = frame.keep()
	}
	for k.up != nil && k.up.frame != nil && k.up.frame.Settled() {
		k.up = k.up.up // or a job that starts its successor would climb through all its past
	}
	if k.up != nil {
		k.tree = k.up.tree
	} else {
		k.tree = new(keepTree)
	}
	return k
}

func (f *Frame) keep() *keep {
	r := f.needRare()
	if r.kept.Load() == nil {
		k := newKeep(signalOf(f), f.Parent(), Locate(f).Region())
		k.frame = f
		f.state.Or(eventful)
		r.kept.CompareAndSwap(nil, k)
	}
	return r.kept.Load()
}

// keep returns nil if r has been closed with no Keep.
func (r *Region) keep() *keep {
	if r.kept.Load() == nil {
		above := r.Above()
		if r.keptUnder != nil {
			above = *r.keptUnder
		}
		k := newKeep(above, r.view.frame, r.outer)
		k.region = r
		r.kept.CompareAndSwap(nil, k)
	}
	if k := r.kept.Load(); k != unkept {
		return k
	}
	return nil
}

func (k *keep) isLeaf() bool { return k.region == nil && k.frame == nil }

func (k *keep) link() {
	if k.up != nil && !k.node.Listed() {
		k.up.link()
		k.up.inside.Push(&k.node, k)
		k.strict = k.strict || k.up.strict
	}
}

// aftermath is what has to be done once the tree is unlocked.
type aftermath struct {
	released []func()
	ended    []*Region
}

func (k *keep) change(fn func(*aftermath)) {
	if k == nil || k == unkept {
		return
	}
	k.tree.Lock()
	fn(&k.tree.after)
	after := k.tree.after
	k.tree.after = aftermath{}
	k.tree.Unlock()
	for _, released := range after.released {
		released()
	}
	for _, r := range after.ended {
		r.signal.Cancel(returned)
	}
}

// prune takes k and those above it out of the tree, for as long as they have no use.
func (k *keep) prune(after *aftermath) {
	for ; k != nil && k.inside.Len() == 0 && (k.isLeaf() || k.strict || k.frame != nil && k.frame.Settled()); k = k.up {
		if k.closed {
			after.ended = append(after.ended, k.region)
		}
		if k.up == nil || !k.up.inside.Remove(&k.node) {
			return
		}
	}
}

// leave is for the node of a frame that has settled. k may be nil.
func (k *keep) leave() { k.change(k.prune) }

// close is for the node of a region whose owner has returned.
func (k *keep) close() {
	k.change(func(after *aftermath) {
		k.closed = true
		k.makeStrict()
		k.prune(after)
	})
}

func (k *keep) makeStrict() {
	if k.strict {
		return
	}
	k.strict = true
	for in := range k.inside.All {
		in.makeStrict()
		if in.inside.Len() == 0 && !in.isLeaf() {
			k.inside.Remove(&in.node)
		}
	}
}

// releaseAll releases every Keep at or below k, which may be nil.
func (k *keep) releaseAll() { k.change(func(after *aftermath) { k.release(after, 0) }) }

func (k *keep) release(after *aftermath, mark int) {
	k.eachLeaf(mark, func(leaf *keep) {
		if leaf.released != nil {
			after.released, leaf.released = append(after.released, leaf.released), nil
		}
		leaf.prune(after)
	})
}

// eachLeaf calls fn with each leaf at or below k that was made after mark.
func (k *keep) eachLeaf(mark int, fn func(leaf *keep)) {
	if k.isLeaf() && k.number > mark {
		fn(k)
	}
	for in := range k.inside.All {
		in.eachLeaf(mark, fn)
	}
}

// ReleaseKeeps ends every Keep made in f, whose result will not be delivered.
func (f *Frame) ReleaseKeeps() {
	if !f.Is(Piecemeal) {
		f.kept().releaseAll()
	}
}

// KeepMark returns a number that tells the Keeps made in r so far from later ones.
// It is zero if there has been none.
func (r *Region) KeepMark() int { return r.kept.Load().mark() }

// KeepMark is Region.KeepMark for the Keeps made in f, which may be nil.
func (f *Frame) KeepMark() int { return f.kept().mark() }

func (k *keep) mark() (mark int) {
	k.change(func(*aftermath) { mark = k.tree.leaves })
	return mark
}

// kept returns the node of f, or nil if f is nil or has had no Keep.
func (f *Frame) kept() *keep {
	if f == nil || f.rare.Load() == nil {
		return nil
	}
	return f.rare.Load().kept.Load()
}

// AfterKeeps calls fn once the Keeps that have been made in f since KeepMark returned mark are all
// released, which may be at once. fn must not block. f may be nil.
func (f *Frame) AfterKeeps(mark int, fn func()) {
	k := f.kept()
	var held atomic.Int64
	countDown := func() {
		if held.Add(-1) == 0 {
			fn()
		}
	}
	held.Store(1) // until all are counted
	defer countDown()
	k.change(func(*aftermath) {
		k.eachLeaf(mark, func(leaf *keep) {
			held.Add(1)
			earlier := leaf.released
			leaf.released = func() {
				defer countDown()
				if earlier != nil {
					earlier()
				}
			}
		})
	})
}

// ReleaseSince is Release for the Keeps that were made after KeepMark returned mark.
func (r *Region) ReleaseSince(mark int) {
	k := r.kept.Load()
	k.change(func(after *aftermath) { k.release(after, mark) })
}
