// Package spin lets a little time pass without a clock, which stands still in a synctest
// bubble.
package spin

import (
	"runtime"
	"time"
)

// For keeps the processor busy for roughly d. It touches no memory, so it takes no longer
// under the race detector.
func For(d time.Duration) {
	x := uint64(1)
	for range d.Nanoseconds() {
		x = x*x + 1 // about four cycles
	}
	runtime.KeepAlive(x)
}
