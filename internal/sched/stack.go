package sched

import (
	"math/rand/v2"
	"sync/atomic"

	"github.com/cotask/cotask/internal/gls"
)

// A goroutine begins with a small stack, which the runtime copies to one of twice the size each
// time it runs out. That is the largest cost of a short call to a client library. So a new
// goroutine grows its stack once, while there is nothing to copy, to the size that its body has
// been seen to need.

const (
	// Narrow is the most goroutines that a group may have if they are to be grown. A wide one
	// may be a million tasks that stay parked, and need the room only afterwards.
	Narrow = 128

	// A stack that has been grown cannot show that it need not have been, so one in this many
	// is left alone, and measured.
	measureEvery = 64
)

// stackSizes has the latest measurement for each body, by a hash of its code. A collision costs
// only time. It is written when that changes, so cores do not fight over it.
var stackSizes [512]atomic.Uint32

// A stackGauge is where a goroutine is to record the size of its stack, or nil.
type stackGauge = *atomic.Uint32

// readyStack is for a new goroutine that is about to run t.
func readyStack(t Runnable) stackGauge {
	if !gls.Fast {
		return nil
	}
	gauge := &stackSizes[uint64(t.Code())*0x9E3779B97F4A7C15>>55]
	switch size := uintptr(gauge.Load()); {
	case size == 0 || rand.Uint32()%measureEvery == 0:
		return gauge
	case size <= gls.StackSize():
	case size <= 4<<10:
		growWith[[2 << 10]byte](false)
	case size <= 8<<10:
		growWith[[5 << 10]byte](false)
	default:
		growWith[[12 << 10]byte](false)
	}
	return nil
}

// measureStack is for that goroutine, once t has ended.
func measureStack(gauge stackGauge) {
	if size := uint32(gls.StackSize()); gauge != nil && gauge.Load() != size { //nolint:gosec // a stack is at most 1 GB
		gauge.Store(size)
	}
}

// growWith has a frame as large as Room. It is never told to touch that, which would take time.
//
//go:noinline
func growWith[Room any](touch bool) {
	if touch {
		var room Room
		use(&room)
	}
}

//go:noinline
func use[T any](*T) {}
