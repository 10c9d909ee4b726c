package watched

import (
	"cmp"
	"hash/maphash"
	"math"
	"runtime"
	"sync"

	"github.com/cotask/cotask/internal/sched"
)

// shares are the permits that watched goroutines have taken from a semaphore or a read lock.
//
// Whoever takes a permit need not be the one who releases it. A common loop acquires a permit, starts
// a goroutine, and leaves the release to that. Such a loop waits for the semaphore while it seems to
// hold all of it, which looks like a deadlock. These things give it away:
//
//   - A goroutine releases permits that it has not taken. From then on nothing is recorded.
//   - Before that, the loop asks for a permit in the same call by which it took an earlier one. A task that
//     really needs two permits at once asks for the second somewhere else.
//   - Or the loop is over, and asks for the whole semaphore, in order to wait for its goroutines.
type shares struct {
	size uint64

	mu         sync.Mutex       // guards the rest
	held       map[uint64]share // by sched.Watched.ID
	total      uint64           // of held
	isReturned bool             // a goroutine has given back its own permits, so this is probably not used by such a loop
	isHandedOn bool             // a goroutine has given back those of another
}

type share struct {
	Holder
	firstCall, lastCall uint64 // hashes of the calls that took its first and last permits; zero unless Take has noted them
	isLoop              bool
}

// Take records that the calling goroutine has taken n out of size permits.
func (h *Holders) Take(n, size uint64) {
	g := sched.WatchedGoroutines.Get()
	if g == nil || n == 0 {
		return
	}
	if h.shares.Load() == nil {
		h.shares.CompareAndSwap(nil, &shares{size: size, held: map[uint64]share{}})
	}
	s := h.shares.Load()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isHandedOn {
		return
	}
	mine, holdsSome := s.held[g.ID]
	if !holdsSome {
		mine.Holder = Holder{Goroutine: g.ID, Task: g.Task}
	}
	// Finding the call is slow, so it is done only if this may be a loop that goes on to wait with these permits.
	if holdsSome || n == size || !s.isReturned {
		call := hashCallers()
		mine.isLoop = mine.isLoop || mine.repeats(call, g)
		mine.firstCall, mine.lastCall = cmp.Or(mine.firstCall, call), call
	}
	mine.Permits += n
	s.held[g.ID] = mine
	s.total += n
}

// BeforeWait is called before a wait for n permits, by the function that goes on to call Take.
func (h *Holders) BeforeWait(n uint64) {
	s := h.shares.Load()
	if s == nil {
		return
	}
	g := sched.WatchedGoroutines.Get()
	if g == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if mine, holdsSome := s.held[g.ID]; holdsSome && (n == s.size && n > 1 || mine.repeats(hashCallers(), g)) {
		mine.isLoop = true
		s.held[g.ID] = mine
	}
}

// repeats reports whether call, which g is making, is the next round of a loop. A call by a child
// of the holder is not, as when a bulkhead is used inside itself.
func (s share) repeats(call uint64, g *sched.Watched) bool {
	return (call == s.firstCall || call == s.lastCall) && (s.Task == g.Task || s.Task.Ended())
}

var callersSeed = maphash.MakeSeed()

// hashCallers identifies the call of the function that has called Take or BeforeWait. It looks far enough to get
// past a few wrappers, and past the engine if the permit is taken by a child task.
func hashCallers() uint64 {
	var callers [12]uintptr
	runtime.Callers(4, callers[:])
	return maphash.Comparable(callersSeed, callers)
}

// Disown records that the calling goroutine has passed n permits on, to somebody who is not known.
func (h *Holders) Disown(n uint64) { h.Give(n, func() uint64 { return math.MaxUint64 }) }

// Give must be called before n permits are given back. totalHeld counts those of unwatched holders too.
func (h *Holders) Give(n uint64, totalHeld func() uint64) {
	s := h.shares.Load()
	if s == nil || n == 0 {
		return
	}
	var id uint64
	if g := sched.WatchedGoroutines.Get(); g != nil {
		id = g.ID
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	mine := s.held[id]
	if mine.Permits < n {
		if s.total+n > totalHeld() { // the permits cannot all have been an unwatched holder's
			s.held, s.total, s.isHandedOn = nil, 0, true
		}
		return
	}
	mine.Permits -= n
	s.total -= n
	s.isReturned = true
	if mine.Permits == 0 {
		delete(s.held, id)
	} else {
		s.held[id] = mine
	}
}

// holders leaves out the loops.
func (s *shares) holders() (holders []Holder) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, share := range s.held {
		if !share.isLoop {
			holders = append(holders, share.Holder)
		}
	}
	return holders
}
