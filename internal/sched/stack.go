package sched

import (
	"math/rand/v2"

	"github.com/cotask/cotask/internal/sched/gls"
)

// A goroutine begins with a small stack, and the runtime copies it to one of twice the size each
// time it runs out. That copying is the largest cost of a short call to a client library. So a new
// goroutine grows its stack once, while it is empty, to the size that its body has needed before.

const (
	// firstStack is the least that a goroutine begins with.
	firstStack = 2 << 10

	// maxGrown bounds the goroutines of one body that are alive with a stack that was grown early.
	// The rest may be parked for a long time, and need the room only afterwards.
	maxGrown = 512

	// Only one goroutine in this many updates that count, by this much, so that cores rarely write to it.
	countEvery = 8

	// A stack that was grown early cannot show that it need not have been. So one goroutine in
	// this many is left alone, and measured when it ends.
	measureEvery = 256
)

// A stackNeed is what is known of one body.
type stackNeed struct {
	size  hiddenCounter // of the stack that was measured last
	grown hiddenCounter
}

// stackNeeds is indexed by a hash of the body's code. A collision costs only time.
var stackNeeds [512]stackNeed

// planStack decides how far to grow the stack of a new goroutine that will run the body at code. That goroutine
// must call grow at once, while its stack has the fewest frames to copy, and use.end before it ends.
func planStack(code uintptr) (grow func(touch bool), use stackUse) {
	need, lot := &stackNeeds[uint64(code)*0x9E3779B97F4A7C15>>55], rand.Uint32()
	size := need.size.load()
	switch {
	case size == 0 || lot%measureEvery == 0:
		return func(bool) {}, stackUse{need, true}
	case size <= firstStack || need.grown.load() >= maxGrown:
		return func(bool) {}, use
	case lot%countEvery == 1:
		need.grown.add(countEvery)
		use.need = need
	}
	switch {
	case size <= 4<<10:
		return growTo4k, use
	case size <= 8<<10:
		return growTo8k, use
	}
	return growTo16k, use
}

// A stackUse is what one goroutine has to tell its stackNeed when it ends.
type stackUse struct {
	need     *stackNeed // nil if there is nothing to tell
	measures bool       // if not, the goroutine is one of those that are counted
}

func (u stackUse) end() {
	switch {
	case u.need == nil:
	case !u.measures:
		u.need.grown.add(-countEvery)
	case u.need.size.load() != gls.StackSize():
		u.need.size.add(gls.StackSize() - u.need.size.load()) // if two do this at once, the next puts it right
	}
}

// Each of these has a large stack frame. None is ever told to touch it, which would take time.

func growTo4k(touch bool) {
	if touch {
		keepOnStack(make([]byte, 2<<10))
	}
}

func growTo8k(touch bool) {
	if touch {
		keepOnStack(make([]byte, 5<<10))
	}
}

func growTo16k(touch bool) {
	if touch {
		keepOnStack(make([]byte, 12<<10))
	}
}

//go:noinline
func keepOnStack([]byte) {}
