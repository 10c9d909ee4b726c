package taskdebug

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"sync/atomic"
	"time"
)

// A Name has recent statistics for the tasks that share one name. The periods that it covers
// advance in steps of ten seconds.
type Name struct {
	// Name is the name of the tasks. If a Monitor sees more than 200 names, the further names share
	// one entry called "(other names)".
	Name string `json:"name"`

	// The embedded Figures cover the last five minutes.
	Figures

	// LastMinute covers the last minute.
	LastMinute Figures `json:"last_minute"`

	// Before covers the four minutes before the last minute.
	Before Figures `json:"before"`

	// Slowdown is LastMinute.Mean divided by Before.Mean, if the tasks have become clearly slower.
	// Otherwise Slowdown is zero. Clearly slower means that the mean has grown by at least half and
	// by at least a millisecond, and that at least three tasks ended in each period.
	Slowdown float64 `json:"slowdown,omitempty"`

	// Children says how the time of these tasks divides among their child tasks. Children that have
	// become clearly slower or are new come first, ordered by how much their time has grown.
	Children []Child `json:"children,omitempty"`
}

// Figures has statistics for the tasks of one name that ended in one period.
type Figures struct {
	// Ended is the number of tasks that ended.
	Ended int `json:"ended"`

	// Failed is the number of tasks that ended with an error, a timeout or a panic. A task that was
	// cancelled does not count as failed.
	Failed int `json:"failed"`

	// Rate is the number of tasks that ended per second.
	Rate float64 `json:"rate"`

	// Mean is the mean duration of the tasks.
	Mean time.Duration `json:"mean"`

	// P50 and P99 are the 50th and 99th percentiles of the duration. They come from a histogram,
	// and are accurate to within an eighth of their value.
	P50 time.Duration `json:"p50"`
	P99 time.Duration `json:"p99"`
}

const mostNames = 200

// An account is the figures of one name.
type account struct {
	name string
	recent[durations]
	children index[*recent[childWindow]]
	bar      bar
}

// durations count the tasks that ended in one window.
type durations struct {
	total        atomic.Int64
	withChildren atomic.Int64 // the part of total in which the tasks had some child
	failed       atomic.Uint32
	buckets      [bucketCount]atomic.Uint32
}

const bucketCount = 4 * 42 // four for each doubling of nanoseconds

func (m *Monitor) account(name string, now time.Duration) *account {
	return m.names.get(name, now, mostNames, func(name string) *account { return &account{name: name} })
}

func (a *account) count(now, took time.Duration, failed bool) {
	w := a.at(now)
	w.buckets[min(bucketOf(took), bucketCount-1)].Add(1)
	w.total.Add(int64(took))
	if failed {
		w.failed.Add(1)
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

func (a *account) figures(p period) (f Figures) {
	var counts [bucketCount]int
	var total time.Duration
	for w := range a.in(p) {
		f.Failed, total = f.Failed+int(w.failed.Load()), total+time.Duration(w.total.Load())
		for bucket := range counts {
			ended := int(w.buckets[bucket].Load())
			counts[bucket], f.Ended = counts[bucket]+ended, f.Ended+ended
		}
	}
	if f.Ended == 0 {
		return Figures{}
	}
	quantile := func(q float64) time.Duration {
		bucket := 0
		for rank := int(math.Ceil(q * float64(f.Ended))); rank > counts[bucket]; bucket++ {
			rank -= counts[bucket]
		}
		return middleOf(bucket)
	}
	f.Rate = float64(f.Ended) / max(p.length, time.Second).Seconds()
	f.Mean, f.P50, f.P99 = total/time.Duration(f.Ended), quantile(0.5), quantile(0.99)
	return f
}

func (a *account) summary(now time.Duration) Name {
	lastMinute, before := periodOf(now, time.Minute, 0), periodOf(now, memory, time.Minute)
	n := Name{Name: a.name, Figures: a.figures(periodOf(now, memory, 0)), LastMinute: a.figures(lastMinute), Before: a.figures(before)}
	n.Slowdown = n.slowdown(n.LastMinute.Mean, n.Before.Mean)
	n.Children = a.childrenOf(&n, lastMinute, before)
	return n
}

// hasGrown reports whether last is more than before, by more than may well be chance. Both are
// mean times that were measured over the tasks of n.
func (n *Name) hasGrown(last, before time.Duration) bool {
	const fewestTasks = 3
	leastGrowth := max(before/2, time.Millisecond)
	return min(n.LastMinute.Ended, n.Before.Ended) >= fewestTasks && last-before >= leastGrowth
}

// slowdown returns last divided by before, or zero unless hasGrown says so.
func (n *Name) slowdown(last, before time.Duration) float64 {
	if before == 0 || !n.hasGrown(last, before) {
		return 0
	}
	return float64(last) / float64(before)
}

// summaries are in the order of the names, so that rows stay where they are.
func (m *Monitor) summaries() []Name {
	names, now := []Name{}, m.now()
	for _, a := range m.names.all() {
		if n := a.summary(now); n.Ended > 0 {
			names = append(names, n)
		}
	}
	slices.SortFunc(names, func(a, b Name) int { return cmp.Compare(a.Name, b.Name) })
	return names
}
