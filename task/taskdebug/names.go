package taskdebug

import (
	"cmp"
	"maps"
	"math"
	"math/bits"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A Name is how the tasks of one name have fared in the last four or five minutes.
type Name struct {
	Name   string  `json:"name"`
	Ended  int     `json:"ended"`
	Failed int     `json:"failed"` // by an error, a timeout or a panic, and not a cancellation
	Rate   float64 `json:"rate"`   // of endings, a second

	// These are right to within an eighth.
	P50 time.Duration `json:"p50"`
	P99 time.Duration `json:"p99"`
}

const (
	mostNames  = 200
	otherNames = "(other names)"

	windows = 5
	window  = time.Minute
	memory  = windows * window
)

// A nameIndex has the accounts of the names. Tasks read it without a lock.
type nameIndex struct {
	accounts atomic.Pointer[map[string]*account] // replaced, and never changed
	other    account
	fullTill atomic.Int64 // no name will have been idle for long enough to make room before then

	mu sync.Mutex // for writers
}

// An account is the figures of one name.
type account struct {
	name    string
	mu      sync.Mutex // for starting a window afresh
	windows [windows]tallies
	bar     bar
}

// tallies count the tasks that ended in one window.
type tallies struct {
	number    atomic.Int64 // of the window, from 1
	failed    atomic.Uint32
	durations [4 * 42]atomic.Uint32 // four buckets for each doubling of nanoseconds
}

func (x *nameIndex) all() map[string]*account {
	if accounts := x.accounts.Load(); accounts != nil {
		return *accounts
	}
	return nil
}

func (x *nameIndex) account(name string, now time.Duration) *account {
	if len(name) > mostText {
		name = clip(name)
	}
	if a := x.all()[name]; a != nil {
		return a
	}
	if now < time.Duration(x.fullTill.Load()) {
		return &x.other
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if a := x.all()[name]; a != nil {
		return a
	}
	accounts := maps.Collect(maps.All(x.all()))
	if len(accounts) == mostNames {
		maps.DeleteFunc(accounts, func(_ string, a *account) bool { return a.summary(now).Ended == 0 })
	}
	if len(accounts) == mostNames {
		x.fullTill.Store(int64(now + window))
		return &x.other
	}
	a := &account{name: strings.Clone(name)}
	accounts[a.name] = a
	x.accounts.Store(&accounts)
	return a
}

func (a *account) count(now, took time.Duration, failed bool) {
	number := int64(now/window) + 1
	w := &a.windows[number%windows]
	if w.number.Load() < number {
		a.restart(w, number)
	}
	w.durations[min(bucketOf(took), len(w.durations)-1)].Add(1)
	if failed {
		w.failed.Add(1)
	}
}

func (a *account) restart(w *tallies, number int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if w.number.Load() < number {
		for i := range w.durations {
			w.durations[i].Store(0)
		}
		w.failed.Store(0)
		w.number.Store(number)
	}
}

// bucketOf goes by the place of the highest bit, and the two bits after it.
func bucketOf(d time.Duration) int {
	shift := max(bits.Len64(uint64(max(d, 0)))-3, 0)
	return 4*shift + int(max(d, 0)>>shift)
}

func middleOf(bucket int) time.Duration {
	shift := max(bucket/4-1, 0)
	return time.Duration(bucket-4*shift)<<shift + 1<<shift/2
}

func (a *account) summary(now time.Duration) Name {
	n, oldest := Name{Name: a.name}, max(int64(now/window)+2-windows, 1)
	var counts [len(a.windows[0].durations)]int
	for i := range a.windows {
		if w := &a.windows[i]; w.number.Load() >= oldest {
			n.Failed += int(w.failed.Load())
			for bucket := range counts {
				ended := int(w.durations[bucket].Load())
				counts[bucket], n.Ended = counts[bucket]+ended, n.Ended+ended
			}
		}
	}
	quantile := func(q float64) time.Duration {
		bucket := 0
		for rank := int(math.Ceil(q * float64(n.Ended))); rank > counts[bucket]; bucket++ {
			rank -= counts[bucket]
		}
		return middleOf(bucket)
	}
	n.Rate = float64(n.Ended) / max(now-time.Duration(oldest-1)*window, time.Second).Seconds()
	n.P50, n.P99 = quantile(0.5), quantile(0.99)
	return n
}

// summaries are in the order of the names, so that rows stay where they are.
func (x *nameIndex) summaries(now time.Duration) []Name {
	names := []Name{x.other.summary(now)}
	for _, a := range x.all() {
		names = append(names, a.summary(now))
	}
	slices.SortFunc(names, func(a, b Name) int { return cmp.Compare(a.Name, b.Name) })
	return slices.DeleteFunc(names, func(n Name) bool { return n.Ended == 0 })
}
