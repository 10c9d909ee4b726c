package stream

import (
	"cmp"

	"github.com/cotask/cotask/internal/always"
)

// An item is a value with all that has to happen when its fate is known. Whoever has one
// must pass it on, or call delivered or discard, once.
type item[T any] struct {
	value     T
	onDiscard []func(T)
	origin    origin // may be nil

	// owedTo is set if Until has promised to deliver this value, or one that it was made from. It is
	// the loop that should get the value. If that loop is cancelled, the value is lost.
	owedTo *loop
}

// An origin is what made a value, and has the value's context, Undos and Keeps.
type origin interface {
	// taken says that a loop or a function is about to get the value.
	taken()

	// delivered says that whoever got the value has finished with it.
	delivered()

	// discard says that nobody will get it. Failures go to t.
	discard(t *team)
}

func (out *sink[T]) newItem(value T, from origin) item[T] {
	return item[T]{value, out.onDiscard, from, out.owedTo()}
}

// owedTo returns the loop if this stage is under an Until, and otherwise nil.
func (out *sink[T]) owedTo() *loop {
	if len(out.until) == 0 {
		return nil
	}
	return out.owner
}

// madeFrom passes Until's promise on from an input to the item that was made from it.
func (it item[T]) madeFrom(inputOwedTo *loop) item[T] {
	it.owedTo = cmp.Or(inputOwedTo, it.owedTo)
	return it
}

func (it item[T]) taken() {
	if it.origin != nil {
		it.origin.taken()
	}
}

func (it item[T]) delivered() {
	if it.origin != nil {
		it.origin.delivered()
	}
}

func (it item[T]) discard(t *team) {
	it.unfinished(t)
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

func (p parts) taken() {
	for _, part := range p {
		part.taken()
	}
}

func (p parts) delivered() {
	for _, part := range p {
		part.delivered()
	}
}

func (p parts) discard(t *team) { always.Each(len(p), func(i int) { p[i].discard(t) }) }
