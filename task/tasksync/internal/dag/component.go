package dag

import (
	"sync"
	"sync/atomic"
)

// A component is the lock of the vertices that edges have connected. Unrelated graphs, such as
// those of two requests, therefore never wait for each other.
//
// Components are merged as in union-find, and are never split again. A component points to no
// vertex, so it keeps none alive.
type component struct {
	mu     sync.Mutex
	number uint64                    // in order of creation
	merged atomic.Pointer[component] // the older one that has replaced it; first set under mu
}

var components atomic.Uint64

// lockBoth merges the components of two vertices, and returns the result with its lock held.
func lockBoth(a, b *atomic.Pointer[component]) *component {
	if a.Load() == nil && b.Load() == nil {
		a.CompareAndSwap(nil, &component{number: components.Add(1)})
	}
	a.CompareAndSwap(nil, b.Load())
	b.CompareAndSwap(nil, a.Load())
	for {
		older, newer := a.Load().current(), b.Load().current()
		if newer.number < older.number {
			older, newer = newer, older
		}
		newer.mu.Lock()
		if newer.merged.Load() == nil {
			if newer == older {
				return newer
			}
			newer.merged.Store(older) // always in this direction, so that merges form no loop
		}
		newer.mu.Unlock()
	}
}

// current returns c, or whichever component has replaced it. It shortens the way for the next call.
func (c *component) current() *component {
	for next := c.merged.Load(); next != nil; c, next = next, next.merged.Load() {
		if further := next.merged.Load(); further != nil {
			c.merged.Store(further)
		}
	}
	return c
}
