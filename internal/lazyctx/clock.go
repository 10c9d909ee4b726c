package lazyctx

import (
	"sync"
	"time"

	"github.com/cotask/cotask/internal/list"
)

// A Clock is one timer for several Timeouts, such as those of a group's tasks, which tend to be
// equally long. The zero value is ready. Close it in the end.
type Clock struct {
	mu      sync.Mutex
	pending list.List[Timeout] // earliest first
	timer   *time.Timer        // nil unless it is set
	due     time.Time          // of the timer; no later than the first of pending
	closed  bool
}

// add reports whether k has taken t, which it does unless that would be out of order.
func (k *Clock) add(t *Timeout) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch last := k.pending.Back(); {
	case k.closed || last != nil && t.at.Before(last.at) || k.timer != nil && t.at.Before(k.due):
		return false
	case k.timer == nil:
		k.timer, k.due = time.AfterFunc(t.after, k.ring), t.at
	}
	k.pending.Push(&t.node, t)
	return true
}

func (k *Clock) remove(t *Timeout) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.pending.Remove(&t.node)
	k.stopIfIdle()
}

// Close stops the timer, once the Timeouts that k has have ended.
func (k *Clock) Close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.closed = true
	k.stopIfIdle()
}

func (k *Clock) stopIfIdle() {
	if k.closed && k.timer != nil && k.pending.Len() == 0 {
		k.timer.Stop()
		k.timer = nil
	}
}

func (k *Clock) ring() {
	for t := k.next(); t != nil; t = k.next() {
		t.expire()
	}
}

// next removes a Timeout whose time has come, or else sets the timer for the first.
func (k *Clock) next() *Timeout {
	k.mu.Lock()
	defer k.mu.Unlock()
	t := k.pending.Front()
	switch {
	case t == nil:
		k.timer = nil
	case time.Until(t.at) <= 0:
		return k.pending.Pop()
	default:
		k.timer.Reset(time.Until(t.at))
		k.due = t.at
	}
	return nil
}
