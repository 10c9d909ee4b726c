package sched

import (
	"context"
	"slices"

	"github.com/cotask/cotask/internal/embedded"
)

// A Keep begins as a hold on the innermost frame. A frame that ends with holds on it is not
// cancelled, and puts a hold of its own on the frame around it. So a Keep moves outwards one
// step at a time, and requests share no lock unless they share a task.

// keepsMade numbers the Keeps of the process.
var keepsMade hiddenCounter

// KeepMark returns a number that tells the Keeps made so far from later ones.
func KeepMark() int64 { return keepsMade.load() }

// Keep is task.Keep.
func Keep(ctx context.Context) (release func()) {
	f, h := frameOf(ctx), &hold{number: keepsMade.add(1)}
	if hooks := f.hooks(); hooks != nil {
		h.released = hooks.Keep(ctx)
	}
	h.attach(ctx, f, ctx != context.Context(f))
	if h.on == nil {
		new(extras).add(h) // there is nothing to keep, but the hooks want to hear of the release
	}
	return h.release
}

// attach puts h on f, or on the first frame above f that can still be kept. wrapped says that
// the context which h stands for, ctx, was derived from f by other means than cotask's.
func (h *hold) attach(ctx context.Context, f *Frame, wrapped bool) {
	for ; f != nil; ctx, wrapped, f = f.signal, f.wrapped, f.outer {
		if wrapped && !descends(ctx, f) || f.canBeKept() && f.needExtras().add(h) {
			return
		}
	}
}

// add reports false if it is too late to keep the frame.
func (x *extras) add(h *hold) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.stage.Load() == ended && x.holds.Len() == 0 {
		return false
	}
	h.on = x
	x.holds.Push(&h.node, h)
	return true
}

// descends reports whether ctx, which was derived from f, has no context.WithoutCancel in between.
//
// WithoutCancel passes on every look-up except that of cancelKey, so that is the key to ask for.
// A WithTimeout on top would answer first, and package context has no way to ask for a parent.
// But its types embed their parent as an exported field.
func descends(ctx context.Context, f *Frame) bool {
	target, canEnd := f.Value(cancelKey), f.Done() != nil
	for ctx != nil {
		found := ctx.Value(cancelKey)
		if found == nil || canEnd && ctx.Done() == nil {
			return false
		}
		if found == target {
			break
		}
		ctx = embedded.Field[context.Context](found, "Context")
	}
	return true
}

// End marks f as ended, and calls cancel now or, if f is kept, once it no longer is.
// cancel may be nil. Repeats do no harm.
func (f *Frame) End(cancel Canceller) {
	if x := f.advance(ended); x != nil {
		isKept, isFirst := x.holds.Len() > 0, x.stage.Swap(ended) != ended
		if isKept && isFirst {
			x.cancel, x.own.inner = cancel, x
			x.own.attach(f.signal, f.outer, f.wrapped)
		}
		x.mu.Unlock()
		if isKept {
			return
		}
	}
	if cancel != nil {
		cancel.Returned()
	}
}

// release removes h, and cancels each frame that has ended and was kept by nothing else.
func (h *hold) release() {
	for h.on != nil {
		x := h.on
		x.mu.Lock()
		wasLast := x.holds.Remove(&h.node) && x.holds.Len() == 0 && x.stage.Load() == ended
		released := h.released
		h.released = nil
		x.mu.Unlock()

		if released != nil {
			released()
		}
		if !wasLast {
			return
		}
		if x.cancel != nil {
			x.cancel.Returned()
		}
		h = &x.own
	}
}

// keepsSince appends the Keeps that hold x, which may be nil, and were made after KeepMark returned mark.
func (x *extras) keepsSince(mark int64, keeps []*hold) []*hold {
	if x == nil {
		return keeps
	}
	x.mu.Lock()
	holds := slices.Collect(x.holds.All)
	x.mu.Unlock()
	for _, h := range holds {
		keeps = h.inner.keepsSince(mark, keeps)
		if h.number > mark {
			keeps = append(keeps, h)
		}
	}
	return keeps
}

// IsKept reports whether a Keep holds f. One that was made in a task below f counts once that
// task has ended.
func (f *Frame) IsKept() bool {
	x := f.ownExtras()
	if x == nil {
		return false
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.holds.Len() > 0
}

// ReleaseKeeps releases the Keeps that hold f and were made after KeepMark returned mark.
// A mark of zero stands for all of them.
func (f *Frame) ReleaseKeeps(mark int64) {
	for _, keep := range f.ownExtras().keepsSince(mark, nil) {
		keep.release()
	}
}

// HoldBack notes that the value of the task f cannot reach the user's code until the frame by has
// ended, or until HoldBack is called again with nil. It matters only if f is kept.
func (f *Frame) HoldBack(by *Frame) {
	if x := f.ownExtras(); x != nil {
		x.mu.Lock()
		defer x.mu.Unlock()
		x.heldBy = nil
		if by != nil {
			x.heldBy = &by.extrasRef
		}
	}
}

// IsHeldBack reports whether a combinator, a scope or a stream has yet to deliver the value of f.
// An ancestor that has ended may have returned that value as its own, so ancestors count too.
func (f *Frame) IsHeldBack() bool {
	for ; f != nil && f.Ended(); f = f.outer.nearest(ItemRole) {
		x := f.needExtras()
		x.mu.Lock()
		by := x.heldBy
		x.mu.Unlock()
		if by != nil && by.stage() != ended {
			return true
		}
	}
	return false
}
