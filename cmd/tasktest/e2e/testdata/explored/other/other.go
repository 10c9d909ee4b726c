// Package other embeds locks under names that its users cannot spell.
package other

import (
	"sync"
	"sync/atomic"
)

type guarded struct{ sync.RWMutex }

type Table struct{ guarded }

// Increment can lose an update.
func Increment(n *atomic.Int32) { n.Store(n.Load() + 1) }
