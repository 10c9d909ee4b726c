package taskdebug

import (
	"iter"
	"sync/atomic"
	"time"
)

// Figures are kept in windows of time, so that old ones can be dropped.
const (
	window = 10 * time.Second
	memory = 5 * time.Minute
)

// A period is the windows with the numbers from first to last, as of some moment.
type period struct {
	first, last int64
	length      time.Duration // up to that moment
}

// periodOf returns the windows that began less than from before now, but at least to before it.
func periodOf(now, from, to time.Duration) period {
	current := int64(now / window)
	p := period{first: max(current-int64(from/window)+1, 0), last: current - int64(to/window)}
	p.length = min(now, time.Duration(p.last+1)*window) - time.Duration(p.first)*window
	return p
}

// A recent has a T for each window of the last five minutes in which something was counted.
// It needs no lock.
type recent[T any] struct {
	windows [memory / window]atomic.Pointer[numbered[T]]
}

type numbered[T any] struct {
	number int64
	counts T
}

// at returns the T to count in at this time.
func (r *recent[T]) at(now time.Duration) *T {
	number := int64(now / window)
	place := &r.windows[number%int64(len(r.windows))]
	for {
		w := place.Load()
		if w != nil && w.number >= number {
			return &w.counts
		}
		place.CompareAndSwap(w, &numbered[T]{number: number})
	}
}

func (r *recent[T]) in(p period) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for i := range r.windows {
			if w := r.windows[i].Load(); w != nil && p.first <= w.number && w.number <= p.last && !yield(&w.counts) {
				return
			}
		}
	}
}

// isIdle reports whether nothing has been counted for five minutes.
func (r *recent[T]) isIdle(now time.Duration) bool {
	for range r.in(periodOf(now, memory, 0)) {
		return false
	}
	return true
}
