package watched

import (
	"maps"
	"sync"
	"sync/atomic"

	"github.com/cotask/cotask/internal/sched"
)

// A Lock is a promise.Blocker that is a mutex or a semaphore.
type Lock interface {
	// Claims says who holds the lock. It may be called at any time, from any goroutine.
	Claims() Claims
}

// Claims are the permits of a Lock that watched tasks are known to hold. A mutex has one permit.
type Claims struct {
	Held map[Goroutine]uint64
	// Spare is how many permits may stay held without holding up the oldest waiter.
	Spare uint64
	// Shared is set for a semaphore, and for a lock that readers hold.
	Shared bool
	// Untried is set until a holder has given back permits that it took itself. Until then, the
	// program may be one that acquires in one goroutine and releases in another.
	Untried bool
}

// Holders keeps track of who holds a Lock. The zero value is ready.
//
// A holder is a task together with its goroutine, since the items of one Map are one task and
// may wait for each other.
type Holders struct {
	task   atomic.Pointer[sched.Frame] // that has locked it exclusively, if hooks watch that
	slot   atomic.Int64                // of that task's goroutine; zero unless the debug page watches it
	shares atomic.Pointer[shares]      // nil until a watched task has taken permits
}

type shares struct {
	size uint64

	mu    sync.Mutex // guards the rest
	held  map[Goroutine]uint64
	total uint64 // of held
	tried bool   // see Claims.Untried
	// handedOn says that permits have been released by another goroutine than took them. Who
	// took a permit then says nothing about who will release it, so nothing more is recorded.
	handedOn bool
}

// Lock records that the calling goroutine has locked it exclusively. under is the task in the
// caller's context if hooks watch that, and otherwise nil.
func (h *Holders) Lock(under *sched.Frame) {
	if g := Goroutines.Get(); g != nil {
		under = g.Task
		h.slot.Store(int64(g.Slot))
	}
	if under != nil {
		h.task.Store(under)
	}
}

// Unlock must be called before an exclusive lock is given up.
func (h *Holders) Unlock() {
	if h.task.Load() != nil {
		h.task.Store(nil)
		h.slot.Store(0)
	}
}

// Task returns the task that has locked it exclusively, or nil. That task may have ended.
func (h *Holders) Task() *sched.Frame { return h.task.Load() }

// Take records that the calling goroutine has taken n out of size permits.
func (h *Holders) Take(n, size uint64) {
	g := Goroutines.Get()
	if g == nil || n == 0 {
		return
	}
	if h.shares.Load() == nil {
		h.shares.CompareAndSwap(nil, &shares{size: size, held: map[Goroutine]uint64{}})
	}
	s := h.shares.Load()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.handedOn {
		s.held[*g] += n
		s.total += n
	}
}

// Give must be called before n permits are given back. out returns how many are held in all.
func (h *Holders) Give(n uint64, out func() uint64) {
	s := h.shares.Load()
	if s == nil || n == 0 {
		return
	}
	g := Goroutines.Get()
	s.mu.Lock()
	defer s.mu.Unlock()
	if g != nil && s.give(*g, n) {
		s.tried = true
	} else if s.total+n > out() { // the permits cannot all have been an unwatched holder's
		s.held, s.total, s.handedOn = nil, 0, true
	}
}

// give reports whether g held n permits, or a child of its task ended with them.
func (s *shares) give(g Goroutine, n uint64) bool {
	held := s.held[g]
	if held < n {
		for child, left := range s.held {
			if left >= n && child.Task != g.Task && child.Task.RunningTask() == g.Task {
				return s.give(child, n)
			}
		}
		return false
	}
	s.total -= n
	if held == n {
		delete(s.held, g)
	} else {
		s.held[g] = held - n
	}
	return true
}

// Claims returns those of a lock whose oldest waiter wants that many permits.
func (h *Holders) Claims(want uint64) Claims {
	if task := h.task.Load(); task != nil {
		return Claims{Held: map[Goroutine]uint64{{task, int(h.slot.Load())}: 1}}
	}
	s := h.shares.Load()
	if s == nil {
		return Claims{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return Claims{Held: maps.Clone(s.held), Spare: s.size - want, Shared: true, Untried: !s.tried}
}
