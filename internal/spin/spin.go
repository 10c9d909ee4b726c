// Package spin lets a little time pass without a clock, which stands still in a synctest
// bubble.
package spin

import "time"

// For keeps the processor busy for roughly d. It touches no memory, so it takes no longer
// under the race detector.
func For(d time.Duration) { multiply(d.Nanoseconds()) }

// multiply takes about four cycles a step. Inlined, its work could be seen to be unused.
//
//go:noinline
func multiply(steps int64) uint64 {
	x := uint64(1)
	for range steps {
		x = x*x + 1
	}
	return x
}
