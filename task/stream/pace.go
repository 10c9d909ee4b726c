package stream

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/cotask/cotask/internal/spin"
)

// A pace tells whether a loop is making calls faster than it could hand them to a worker.
// Only one worker may look at it at a time.
type pace struct {
	calls atomic.Int64 // that the loop has begun
	seen  int64        // at the last look
}

const (
	handOver      = time.Microsecond
	fewestWatched = 2
	mostWatched   = 32 // each look moves a cache line, so they get rarer
)

// worthWatching reports whether the loop has made several calls since the last look.
func (p *pace) worthWatching() bool { return p.madeAtLeast(fewestWatched) }

func (p *pace) madeAtLeast(calls int) bool {
	before := p.seen
	p.seen = p.calls.Load()
	return p.seen-before >= int64(calls)
}

// standBy returns once the loop has slowed down. Meanwhile it gives way to any goroutine
// that is ready to run.
func (p *pace) standBy() {
	for calls := fewestWatched; ; calls = min(2*calls, mostWatched) {
		if spin.For(time.Duration(calls) * handOver); !p.madeAtLeast(calls) {
			return
		}
		runtime.Gosched()
		p.seen = p.calls.Load()
	}
}
