package policy

import (
	"sync"
	"time"

	"github.com/cotask/cotask/internal/sched"
)

// keptPlaces is the places of a bulkhead whose calls have returned, and which Keeps still hold.
//
// Such places can deadlock. Say task.All runs ten requests under a limit of four. It returns no
// response until all ten have ended, so nobody can close the first four, and the other six never run.
//
// So if tasks wait, and every place is held by a value that cotask has yet to deliver, keptPlaces
// vacates them all. It does not check that those values wait for those tasks, since the cycle may run
// through another bulkhead or through the body of a loop.
type keptPlaces struct {
	limit  int
	vacate func()

	mu       sync.Mutex
	places   map[*keptPlace]struct{}
	waiters  int
	nextLook *time.Timer   // nil unless every place is kept, and a task waits
	delay    time.Duration // of nextLook
}

// A keptPlace is the place of one call. It is vacated when the frame around the call has ended, and
// is no longer kept.
type keptPlace struct {
	bulkhead *bulkhead
	frame    *sched.Frame
	listed   bool // it has been added to keptPlaces
}

// FinishClosing implements sched.Closer.
func (p *keptPlace) FinishClosing() {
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
// So keptPlaces looks again and again, each time after twice as long.
const firstLook, lastLook = time.Millisecond, 24 * time.Hour

// add records a place whose call has returned, and is kept.
func (k *keptPlaces) add(p *keptPlace) {
	p.listed = true
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.places == nil {
		k.places = make(map[*keptPlace]struct{})
	}
	k.places[p] = struct{}{}
	k.lookAfter(firstLook)
}

// remove vacates p, unless that has been done. k.mu is held.
func (k *keptPlaces) remove(p *keptPlace) {
	if _, held := k.places[p]; held {
		delete(k.places, p)
		k.vacate()
	}
}

// addWaiters adds n, which may be negative, to the tasks that wait for a place.
func (k *keptPlaces) addWaiters(n int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.waiters += n
	k.lookAfter(firstLook)
}

// lookAfter has k look for a deadlock within delay, for as long as there can be one. k.mu is held.
func (k *keptPlaces) lookAfter(delay time.Duration) {
	isPossible := len(k.places) == k.limit && k.waiters > 0 && delay <= lastLook
	if k.nextLook != nil && isPossible && k.delay <= delay {
		return // a steady flow of waiters must not put the look off
	}
	k.stopLooking()
	if isPossible {
		k.delay, k.nextLook = delay, time.AfterFunc(delay, k.look)
	}
}

func (k *keptPlaces) stopLooking() {
	if k.nextLook != nil {
		k.nextLook.Stop()
		k.nextLook = nil
	}
}

func (k *keptPlaces) look() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.waiters > 0 && k.areAllHeldBack() {
		for p := range k.places {
			k.remove(p)
		}
	}
	k.stopLooking() // nextLook may be a newer timer than the one that has fired
	k.lookAfter(2 * k.delay)
}

func (k *keptPlaces) areAllHeldBack() bool {
	for p := range k.places {
		if !p.frame.IsHeldBack() {
			return false
		}
	}
	return len(k.places) == k.limit
}
