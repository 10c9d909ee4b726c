package stream

import (
	"github.com/cotask/cotask/internal/always"
)

// An item is a value with all that has to happen when its fate is known. Whoever has one
// must pass it on, or call delivered or discard, once.
type item[T any] struct {
	value     T
	onDiscard []func(T)
	origin    origin // may be nil
}

// An origin is what made a value, and has the value's context, Undos and Keeps.
type origin interface {
	// delivered says that whoever got the value has finished with it.
	delivered()

	// discard says that nobody will get it. Failures go to t.
	discard(t *team)
}

func (out *sink[T]) newItem(value T, from origin) item[T] { return item[T]{value, out.onDiscard, from} }

func (it item[T]) delivered() {
	if it.origin != nil {
		it.origin.delivered()
	}
}

func (it item[T]) discard(t *team) {
	if it.origin != nil {
		defer it.origin.discard(t)
	}
	always.Each(len(it.onDiscard), func(i int) {
		t.guard(func() error { it.onDiscard[i](it.value); return nil })
	})
}

// parts is the origin of a value that is made of others.
type parts []origin

// with returns p with it as well, unless its fate is of no interest.
func with[T any](p parts, it item[T]) parts {
	if it.origin == nil && it.onDiscard == nil {
		return p
	}
	return append(p, it)
}

func (p parts) delivered() {
	for _, part := range p {
		part.delivered()
	}
}

func (p parts) discard(t *team) { always.Each(len(p), func(i int) { p[i].discard(t) }) }
