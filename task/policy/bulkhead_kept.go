package policy

import (
	"sync"
	"time"

	"github.com/cotask/cotask/internal/sched"
)

// keptSlots is the slots of a bulkhead whose calls have returned, and which Keeps still hold.
//
// Such slots can deadlock. Say task.All runs ten requests under a limit of four. It returns no
// response until all ten have ended, so nobody can close the first four, and the other six never run.
//
// So if tasks wait, and every slot is held by a value that cotask has yet to deliver, keptSlots
// vacates them all. It does not check that those values wait for those tasks, since the cycle may run
// through another bulkhead or through the body of a loop.
type keptSlots struct {
	limit  int
	vacate func()

	mu       sync.Mutex
	slots    map[*keptSlot]struct{}
	waiters  int
	nextLook *time.Timer   // nil unless every slot is kept, and a task waits
	delay    time.Duration // of nextLook
}

// A keptSlot is the slot of one call. It is vacated when the frame around the call has ended, and
// is no longer kept.
type keptSlot struct {
	bulkhead *bulkhead
	frame    *sched.Frame
	listed   bool // it has been added to keptSlots
}

// FinishClosing implements sched.Closer.
func (p *keptSlot) FinishClosing() {
	if !p.listed {
		p.bulkhead.vacate()
		return
	}
	k := &p.bulkhead.kept
	k.mu.Lock()
	defer k.mu.Unlock()
	k.remove(p)
	k.lookAfter(firstLook)
}

// A group or a stream gets a value some time after its call has returned, and the bulkhead is not told.
// So keptSlots looks again and again, each time after twice as long.
const firstLook, lastLook = time.Millisecond, 24 * time.Hour

// add records a slot whose call has returned, and is kept.
func (k *keptSlots) add(p *keptSlot) {
	p.listed = true
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.slots == nil {
		k.slots = make(map[*keptSlot]struct{})
	}
	k.slots[p] = struct{}{}
	k.lookAfter(firstLook)
}

// remove vacates p, unless that has been done. k.mu is held.
func (k *keptSlots) remove(p *keptSlot) {
	if _, held := k.slots[p]; held {
		delete(k.slots, p)
		k.vacate()
	}
}

// addWaiters adds n, which may be negative, to the tasks that wait for a slot.
func (k *keptSlots) addWaiters(n int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.waiters += n
	k.lookAfter(firstLook)
}

// lookAfter has k look for a deadlock within delay, for as long as there can be one. k.mu is held.
func (k *keptSlots) lookAfter(delay time.Duration) {
	isPossible := len(k.slots) == k.limit && k.waiters > 0 && delay <= lastLook
	if k.nextLook != nil && isPossible && k.delay <= delay {
		return // a steady flow of waiters must not put the look off
	}
	k.stopLooking()
	if isPossible {
		k.delay, k.nextLook = delay, time.AfterFunc(delay, k.look)
	}
}

func (k *keptSlots) stopLooking() {
	if k.nextLook != nil {
		k.nextLook.Stop()
		k.nextLook = nil
	}
}

func (k *keptSlots) look() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.waiters > 0 && k.areAllHeldBack() {
		for p := range k.slots {
			k.remove(p)
		}
	}
	k.stopLooking() // nextLook may be a newer timer than the one that has fired
	k.lookAfter(2 * k.delay)
}

func (k *keptSlots) areAllHeldBack() bool {
	for p := range k.slots {
		if !p.frame.IsHeldBack() {
			return false
		}
	}
	return len(k.slots) == k.limit
}
