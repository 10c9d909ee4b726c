package lazyctx

import (
	"context"

	"github.com/cotask/cotask/internal/embedded"
)

// Descends reports whether cancelling ancestor would cancel ctx, which was derived from it:
// that is, whether no context.WithoutCancel lies between.
//
// WithoutCancel lets every look-up through except that of cancelKey, so that is what it asks.
// The ancestor must answer it with something, even if it cannot be cancelled: see Uncancellable.
func Descends(ctx, ancestor context.Context) bool {
	target, canEnd := ancestor.Value(cancelKey), ancestor.Done() != nil
	for {
		found := ctx.Value(cancelKey)
		switch own, _ := ctx.Value(nearestKey{}).(*Context); {
		case found == nil || canEnd && ctx.Done() == nil:
			return false
		case found == target:
			return true
		case own != nil && own.Value(cancelKey) == found:
			ctx = own.parent
		default:
			// A WithTimeout over a WithoutCancel would hide it, and package context has no way to
			// ask for a parent. Its types embed theirs.
			if ctx = embedded.Field[context.Context](found, "Context"); ctx == nil {
				return true
			}
		}
	}
}

// Uncancellable returns what an ancestor for Descends answers for a key that found nothing.
// Package context ignores it.
func Uncancellable(key any) any {
	if key == cancelKey {
		return true
	}
	return nil
}
