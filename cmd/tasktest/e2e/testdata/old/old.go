// Package old is in a module that has the timers of Go 1.22, and no generics.
package old

import "sync/atomic"

// Increment can lose an update.
func Increment(n *int32) { atomic.StoreInt32(n, atomic.LoadInt32(n)+1) }
