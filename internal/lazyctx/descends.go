package lazyctx

import (
	"context"
	"reflect"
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
			if ctx = embeddedParent(found); ctx == nil {
				return true
			}
		}
	}
}

// embeddedParent returns the context that a std one embeds, or nil. A WithTimeout over a
// WithoutCancel would otherwise hide it, and package context has no way to ask.
func embeddedParent(std any) context.Context {
	v := reflect.Indirect(reflect.ValueOf(std))
	if v.Kind() != reflect.Struct {
		return nil
	}
	if field := v.FieldByName("Context"); field.IsValid() {
		parent, _ := reflect.TypeAssert[context.Context](field)
		return parent
	}
	return nil
}

// Uncancellable returns what an ancestor for Descends answers for a key that found nothing.
// Package context ignores it.
func Uncancellable(key any) any {
	if key == cancelKey {
		return true
	}
	return nil
}
