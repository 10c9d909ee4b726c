package taskdebug

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	keptOfEach = 3      // requests, for each name and reason
	mostKept   = 10_000 // tasks, in all
)

// A history is the requests that are kept.
type history struct {
	mu    sync.Mutex
	kept  []kept // oldest first
	tasks int
}

type kept struct {
	*Request
	name string // of its account
	at   time.Duration
}

func (k kept) took() time.Duration { return k.Tasks[0].Duration }

// A bar is how slow a request must be to be among the slowest of its name. It spares the rest a lock.
type bar struct{ height, until atomic.Int64 }

func (b *bar) clearedBy(took, now time.Duration) bool {
	return took > time.Duration(b.height.Load()) || now >= time.Duration(b.until.Load())
}

func (h *history) keep(a *account, r Request, now time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.kept, h.tasks = append(h.kept, kept{&r, a.name, now}), h.tasks+len(r.Tasks)
	var rivals []kept
	for _, k := range h.kept {
		if k.name == a.name && k.Why == r.Why {
			rivals = append(rivals, k)
		}
	}
	if r.Why == Slowest { // the first to go is one from long ago, or else the quickest
		weight := func(k kept) time.Duration {
			if now-k.at >= memory {
				return -1
			}
			return k.took()
		}
		slices.SortStableFunc(rivals, func(a, b kept) int { return cmp.Compare(weight(a), weight(b)) })
	}
	if len(rivals) > keptOfEach {
		h.drop(func(k kept) bool { return k.Request == rivals[0].Request })
		rivals = rivals[1:]
	}
	if r.Why == Slowest && len(rivals) == keptOfEach {
		a.bar.height.Store(int64(rivals[0].took()))
		a.bar.until.Store(int64(slices.MinFunc(rivals, func(a, b kept) int { return cmp.Compare(a.at, b.at) }).at + memory))
	}
	for h.tasks > mostKept {
		_ = h.drop(func(k kept) bool { return k.Why == Slowest }) || h.drop(func(kept) bool { return true })
	}
}

// drop removes the oldest that is chosen, and reports whether there was one.
func (h *history) drop(chosen func(kept) bool) bool {
	i := slices.IndexFunc(h.kept, chosen)
	if i >= 0 {
		h.tasks -= len(h.kept[i].Tasks)
		h.kept = slices.Delete(h.kept, i, i+1)
	}
	return i >= 0
}

// requests returns copies of those that are kept, in the order of inListOrder.
func (h *history) requests() []Request {
	h.mu.Lock()
	all := slices.Clone(h.kept)
	h.mu.Unlock()
	requests := make([]Request, 0, len(all))
	for _, k := range slices.Backward(all) {
		requests = append(requests, k.clone())
	}
	slices.SortStableFunc(requests, inListOrder)
	return requests
}

// inListOrder puts the requests that went wrong first, latest first, and then the slowest, slowest first.
func inListOrder(a, b Request) int {
	rank := func(r *Request) time.Duration {
		if r.Why == Slowest {
			return r.Tasks[0].Duration
		}
		return math.MaxInt64
	}
	return cmp.Or(cmp.Compare(rank(&b), rank(&a)), b.Time.Compare(a.Time))
}
