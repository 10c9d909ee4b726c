package sched

import (
	"context"
	"slices"

	"github.com/cotask/cotask/internal/failure/errtree"
)

// A frame counts what keeps it alive in a list of holds. A call of Keep puts one hold on the
// innermost frame. A frame that ends with holds on it is not cancelled, and puts a hold of its own on
// the frame around it. So a Keep moves outwards one step at a time, and requests share no lock unless
// they share a task.
//
// Inside a NewScope or a stream.Generate, a frame does not wait until it ends, since the frames around
// it may end first. It holds the next frame early, as soon as it is held itself.

// keepsMade numbers the Keeps of the process.
var keepsMade hiddenCounter

// KeepMark returns a number that tells the Keeps made so far from later ones.
func KeepMark() int64 { return keepsMade.load() }

// Keep is task.Keep.
func Keep(ctx context.Context) (release func()) {
	f, h := frameOf(ctx), &hold{number: keepsMade.add(1)}
	if hooks := f.env.hooks; hooks != nil {
		h.released = hooks.Keep(ctx)
	}
	h.attach(ctx, f, ctx != context.Context(f))
	if h.on == nil {
		(&Frame{env: root.env}).add(h) // there is nothing to keep, but the hooks want to hear of the release
	}
	return h.release
}

// attach puts h on f, or on the first frame above f that can still be kept. wrapped says that
// the context which h stands for, ctx, was derived from f by other means than cotask's.
func (h *hold) attach(ctx context.Context, f *Frame, wrapped bool) {
	for ; f != root; ctx, wrapped, f = f.signal, f.wrapped, f.outer {
		if wrapped && !descends(ctx, f) || f.canBeKept() && f.add(h) {
			return
		}
	}
}

// add puts h on f. It reports false if it is too late to keep f.
func (f *Frame) add(h *hold) bool {
	x := f.needExtras()
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.ended.Load() && x.holds.Len() == 0 {
		return false
	}
	h.on = x
	x.holds.Push(&h.node, h)
	if f.env.earlyHolds {
		f.holdOuter(x)
	}
	return true
}

// holdOuter gives f, whose extras x are locked, its hold on the frame around it.
func (f *Frame) holdOuter(x *extras) {
	if x.own == nil {
		x.own = &hold{inner: x}
		x.own.attach(f.signal, f.outer, f.wrapped)
	}
}

// descends reports whether ctx is derived from above, with no context.WithoutCancel in between.
//
// WithoutCancel passes on every look-up except that of cancelKey, so that is the key to ask for.
// A WithTimeout on top would answer first, and package context has no way to ask for a parent.
// But its types embed their parent, as an exported field that reflection can read. A context
// whose parent cannot be found in that way counts as descending.
func descends(ctx, above context.Context) bool {
	target, canEnd := above.Value(cancelKey), above.Done() != nil
	for ctx != nil {
		found := ctx.Value(cancelKey)
		if found == nil || canEnd && ctx.Done() == nil {
			return false
		}
		if found == target {
			break
		}
		ctx = EmbeddedField[context.Context](found, "Context")
	}
	return true
}

// End marks f as ended, and tells closer now or, if f is kept, once it no longer is. closer may
// be nil. Repeats do no harm.
func (f *Frame) End(closer Closer) {
	isKept := false
	if !f.extras.CompareAndSwap(nil, noExtras) {
		f.withExtras(func(x *extras) {
			x.ended.Store(true)
			isKept = x.holds.Len() > 0
			if isKept {
				x.closer = closer
				f.holdOuter(x)
			}
		})
	}
	if closer != nil && !isKept {
		closer.FinishClosing()
	}
}

// release removes h. If it was the last on its frame, that frame's own hold goes too, and so on outwards.
func (h *hold) release() {
	for h != nil && h.on != nil {
		var next *hold
		var closer Closer
		x := h.on
		x.mu.Lock()
		if x.holds.Remove(&h.node) && x.holds.Len() == 0 {
			next, closer, x.own = x.own, x.closer, nil
		}
		released := h.released
		h.released = nil
		x.mu.Unlock()

		if released != nil {
			released()
		}
		if closer != nil {
			closer.FinishClosing()
		}
		h = next
	}
}

// releaseSince releases the Keeps that hold x and were made after KeepMark returned mark.
func (x *extras) releaseSince(mark int64) {
	x.mu.Lock()
	holds := slices.Collect(x.holds.All)
	x.mu.Unlock()
	for _, h := range holds {
		if h.inner != nil {
			h.inner.releaseSince(mark)
		} else if h.number > mark {
			h.release()
		}
	}
}

// IsKept reports whether a Keep holds f. One that was made further down counts once the frames in
// between have ended, or have taken their holds early.
func (f *Frame) IsKept() (isKept bool) {
	f.withExtras(func(x *extras) { isKept = x.holds.Len() > 0 })
	return isKept
}

// ReleaseKeeps releases the Keeps that hold f and were made after KeepMark returned mark.
// A mark of zero stands for all of them.
func (f *Frame) ReleaseKeeps(mark int64) {
	if x := f.ownExtras(); x != nil {
		x.releaseSince(mark)
	}
}

// SparingKeeps returns an error with which a task can fail and yet release no Keep. It is for the error of a
// Generate's yield: a task that returns that may have yielded the very value that its Keep belongs to.
func SparingKeeps(err error) error { return sparing{errtree.Wrapper{Err: err}} }

type sparing struct{ errtree.Wrapper }

var sparesKeeps = errtree.NewTest(func(err error) bool {
	_, ok := err.(sparing)
	return ok
})

// HoldBack notes that a group has the value of the task f, and will not hand it to the user's code
// before the frame by has ended. If the group does so sooner, it calls HandOver.
// A bulkhead asks about this, since nobody can close a response that is held back.
func (f *Frame) HoldBack(by *Frame) {
	if x := f.ownExtras(); x != nil {
		x.heldBy.Store(&by.extrasRef)
	}
}

// HandOver says that the value of f is no longer held back.
func (f *Frame) HandOver() { f.HoldBack(f) }

// IsHeldBack reports whether a combinator, a scope or a stream has yet to deliver the value of f.
// An ancestor that has ended may have returned that value as its own, so ancestors count too.
func (f *Frame) IsHeldBack() bool {
	for ; f != nil && f.Ended(); f = f.outer.nearest(ItemRole) {
		if by := f.extras.Load().heldBy.Load(); by != nil && !by.Ended() {
			return true
		}
	}
	return false
}
