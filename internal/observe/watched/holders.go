package watched

import (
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
	Holders []Holder
	// Spare is how many permits may stay held without holding up the oldest waiter.
	Spare uint64
	// Shared is set for a semaphore, and for a lock that readers hold.
	Shared bool
}

// A Holder is a goroutine that has taken permits. A task alone would not do, since the items of one
// Map are one task and may wait for each other.
type Holder struct {
	Goroutine uint64       // see sched.Watched.ID; zero if that is not watched
	Task      *sched.Frame // that took the first of the permits; it may have ended
	Permits   uint64
}

// Holders keeps track of who holds a Lock. The zero value is ready.
type Holders struct {
	task       atomic.Pointer[sched.Frame] // that has locked it exclusively, if hooks watch that
	goroutine  atomic.Uint64               // of that task
	isHandedOn atomic.Bool                 // an exclusive lock has been unlocked by another goroutine, while its task went on
	shares     atomic.Pointer[shares]      // nil until a watched task has taken permits
}

// Lock records that the calling goroutine has locked it exclusively. under is the task in the
// caller's context if hooks watch that, and otherwise nil.
func (h *Holders) Lock(under *sched.Frame) {
	if g := sched.WatchedGoroutines.Get(); g != nil {
		under = g.Task
		h.goroutine.Store(g.ID)
	}
	if under != nil {
		h.task.Store(under)
	}
}

// Unlock must be called before an exclusive lock is given up.
func (h *Holders) Unlock() {
	if task := h.task.Load(); task != nil {
		h.forget(task)
	}
}

func (h *Holders) forget(task *sched.Frame) {
	locker, g := h.goroutine.Load(), sched.WatchedGoroutines.Get()
	if locker != 0 && (g == nil || g.ID != locker) && !task.Ended() {
		h.isHandedOn.Store(true)
	}
	h.task.Store(nil)
	h.goroutine.Store(0)
}

// Task returns the task that has locked it exclusively, or nil. That task may have ended.
func (h *Holders) Task() *sched.Frame { return h.task.Load() }

// Claims returns those of a lock whose oldest waiter wants that many permits.
func (h *Holders) Claims(want uint64) Claims {
	if h.isHandedOn.Load() {
		return Claims{}
	}
	if task := h.task.Load(); task != nil {
		return Claims{Holders: []Holder{{h.goroutine.Load(), task, 1}}}
	}
	if s := h.shares.Load(); s != nil {
		return Claims{Holders: s.holders(), Spare: s.size - want, Shared: true}
	}
	return Claims{}
}
