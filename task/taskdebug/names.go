package taskdebug

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"sync/atomic"
	"time"
)

// A Name is how the tasks of one name have fared lately. Its periods move on in steps of ten seconds.
type Name struct {
	Name       string  `json:"name"`
	Figures            // of the last five minutes
	LastMinute Figures `json:"last_minute"`
	Before     Figures `json:"before"` // the four minutes before the last

	// Slowdown is the last minute's Mean divided by that before it, if the change stands out. Otherwise it is zero.
	Slowdown float64 `json:"slowdown,omitempty"`

	Children []Child `json:"children,omitempty"` // the one whose time has grown most comes first, if any stands out
}

// Figures describe the tasks that ended in some period.
type Figures struct {
	Ended  int           `json:"ended"`
	Failed int           `json:"failed"` // by an error, a timeout or a panic, and not a cancellation
	Rate   float64       `json:"rate"`   // of endings, a second
	Mean   time.Duration `json:"mean"`

	// These are right to within an eighth.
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
