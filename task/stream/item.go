package stream

import (
	"cmp"

	"github.com/cotask/cotask/internal/failure/unwind"
)

// An item is a value with all that has to happen when its fate is known. Whoever has one
// must pass it on, or call delivered or discard, once.
type item[T any] struct {
	value     T
	onDiscard []func(T)
	origin    origin // may be nil
	duties
}

// duties are what an item passes on to whatever is made from it.
type duties struct {
	// owedTo is set if Until has promised to deliver this value, or one that it was made from. It is
	// the loop that should get the value. If that loop is cancelled, the value is lost.
	owedTo *loop

	// receipt is nil unless an OnDone waits to hear of this value. Discarding the item settles it.
	// Whoever has the item delivered must settle it too, or pass it on.
	receipt *receipt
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
	return item[T]{value, out.onDiscard, from, duties{owedTo: out.owedTo()}}
}

// owedTo returns the loop if this stage is under an Until, and otherwise nil.
func (out *sink[T]) owedTo() *loop {
	if len(out.until) == 0 && len(out.within.until) == 0 {
		return nil
	}
	return out.owner
}

// madeFrom returns it with the duties of an input that it was made from.
func (it item[T]) madeFrom(input duties) item[T] {
	it.owedTo = cmp.Or(input.owedTo, it.owedTo)
	if it.receipt == nil {
		it.receipt = input.receipt
	} else if input.receipt != nil {
		it.receipt = joinReceipts([]*receipt{it.receipt, input.receipt})
	}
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

// discard is for an item that t has left behind.
func (it item[T]) discard(t *team) {
	defer it.receipt.cutShort(t)
	it.release(t)
}

// discardWith is discard for an item whose OnDone is to get err.
func (it item[T]) discardWith(t *team, err error) {
	defer it.receipt.settle(t, err)
	it.release(t)
}

func (it item[T]) release(t *team) {
	it.unfinished(t, nil)
	if it.origin != nil {
		defer it.origin.discard(t)
	}
	unwind.AlwaysEach(len(it.onDiscard), func(i int) {
		t.guard(func() error { it.onDiscard[i](it.value); return nil })
	})
}

// parts is the origin of a value that is made of others.
type parts []origin

// with returns p with it as well, unless its fate is of no interest. The caller passes on its receipt.
func with[T any](p parts, it item[T]) parts {
	if it.origin == nil && it.onDiscard == nil {
		return p
	}
	it.receipt = nil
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

func (p parts) discard(t *team) { unwind.AlwaysEach(len(p), func(i int) { p[i].discard(t) }) }
