package taskdebug

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"
)

// A Child is the tasks of one name that the tasks of another name have started.
type Child struct {
	Name       string `json:"name"`
	LastMinute Share  `json:"last_minute"`
	Before     Share  `json:"before"`

	// Slowdown is the last minute's Time divided by that before it, if the change stands out. Otherwise it is zero.
	Slowdown float64 `json:"slowdown,omitempty"`
}

// A Share is what some children came to in some period, on average for one task of their parent's name.
type Share struct {
	Tasks float64       `json:"tasks"` // how many of them it had
	Time  time.Duration `json:"time"`  // their durations, added up

	// Fraction is Time divided by the parent's. Children that run at once can come to more than 1.
	Fraction float64 `json:"fraction"`
}

const mostChildren = 30 // names, for each name

// A spending counts the children of one name that ended in one window.
type spending struct{ tasks, time atomic.Int64 }

// A spent is some children of one task that have the same name.
type spent struct {
	child *account
	tasks int
	time  time.Duration
}

func (a *account) countChildren(now time.Duration, s spent) {
	w := a.children.get(s.child.name, now, mostChildren, func(string) *recent[spending] { return new(recent[spending]) }).at(now)
	w.tasks.Add(int64(s.tasks))
	w.time.Add(int64(s.time))
}

// childrenOf returns the children of n, which is a's summary so far.
func (a *account) childrenOf(n *Name, lastMinute, before period) (children []Child) {
	for name, counts := range a.children.all() {
		c := Child{Name: name, LastMinute: shareOf(counts, lastMinute, n.LastMinute), Before: shareOf(counts, before, n.Before)}
		c.Slowdown = n.slowdown(c.LastMinute.Time, c.Before.Time)
		if c.LastMinute.Tasks+c.Before.Tasks > 0 {
			children = append(children, c)
		}
	}
	slices.SortFunc(children, func(a, b Child) int { return cmp.Or(cmp.Compare(b.growth(), a.growth()), cmp.Compare(a.Name, b.Name)) })
	return children
}

// growth is zero unless the change stands out, so that chance does not reorder the rows.
func (c Child) growth() time.Duration {
	if c.Slowdown == 0 {
		return 0
	}
	return c.LastMinute.Time - c.Before.Time
}

func shareOf(counts *recent[spending], p period, parent Figures) (s Share) {
	if parent.Ended == 0 {
		return s
	}
	var tasks, total int64
	for w := range counts.in(p) {
		tasks, total = tasks+w.tasks.Load(), total+w.time.Load()
	}
	s.Tasks, s.Time = float64(tasks)/float64(parent.Ended), time.Duration(total/int64(parent.Ended))
	if parent.Mean > 0 {
		s.Fraction = float64(s.Time) / float64(parent.Mean)
	}
	return s
}
