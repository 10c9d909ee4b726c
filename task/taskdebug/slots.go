package taskdebug

import (
	"context"
	"runtime/pprof"
	"strconv"
	"sync"
	"sync/atomic"
)

const slotLabel = "task.slot"

// A slot is the pprof label by which a watched goroutine is found in a goroutine profile. No two
// watched goroutines have the same slot at once.
//
// A task's ID would do as well, but it would cost allocations for each task, and give a
// continuous profiler no end of label values. Slots are used again, so there are only about as
// many as there have been goroutines at one time.
type slot struct {
	number int
	label  context.Context // has this label and no other
	home   *slotList
	next   *slot // in that list
}

// A slotList has slots that are free. There are several lists, so that cores rarely share a lock.
type slotList struct {
	mu    sync.Mutex
	first *slot
	_     [64]byte
}

var (
	freeSlots [16]slotList
	slotsMade atomic.Int64
)

// takeSlot returns a slot from the list that a random number chooses.
func takeSlot(random uint64) *slot {
	list := &freeSlots[random%uint64(len(freeSlots))]
	list.mu.Lock()
	defer list.mu.Unlock()
	if s := list.first; s != nil {
		list.first = s.next
		return s
	}
	number := int(slotsMade.Add(1))
	return &slot{number: number, label: withSlot(context.Background(), number), home: list}
}

// free must be called only after the goroutine has dropped the label.
func (s *slot) free() {
	s.home.mu.Lock()
	defer s.home.mu.Unlock()
	s.next, s.home.first = s.home.first, s
}

func withSlot(ctx context.Context, number int) context.Context {
	return pprof.WithLabels(ctx, pprof.Labels(slotLabel, strconv.Itoa(number)))
}

// setLabels gives the calling goroutine the labels of ctx and that of s. It is relabel for the common
// case, in which nothing has to be allocated.
func (s *slot) setLabels(ctx context.Context) {
	bare := named.Get() == nil
	pprof.ForLabels(ctx, func(string, string) bool { bare = false; return false })
	if bare {
		pprof.SetGoroutineLabels(s.label)
	} else {
		relabel(ctx)
	}
}
