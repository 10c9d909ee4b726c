package taskdebug

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"
)

// A Child has statistics for the child tasks of one name that were started by the tasks of a
// [Name]. A child task is counted in the period in which its parent ended.
//
// The Child called "(its own time)" is special. It stands for the time during which the parent had
// no child, for example because the parent was waiting for a lock or calling a database directly.
type Child struct {
	// Name is the name of the child tasks.
	Name string `json:"name"`

	// LastMinute covers the last minute.
	LastMinute Share `json:"last_minute"`

	// Before covers the four minutes before the last minute.
	Before Share `json:"before"`

	// Slowdown is LastMinute.Time divided by Before.Time, if the time has clearly grown, by the
	// same rule as for the Slowdown of a [Name]. Otherwise Slowdown is zero.
	Slowdown float64 `json:"slowdown,omitempty"`

	// New is true if there were no such children before the last minute, and they take enough time
	// to count as clear growth.
	New bool `json:"new,omitempty"`
}

// A Share says how much of a parent task's time went to its children of one name. The figures are
// averages per parent task, over one period.
type Share struct {
	// Tasks is the number of these children that a parent had.
	Tasks float64 `json:"tasks"`

	// Time is the sum of the durations of these children.
	Time time.Duration `json:"time"`

	// Fraction is Time divided by the parent's mean duration. It can be more than 1 if children run
	// at the same time.
	Fraction float64 `json:"fraction"`
}

const (
	mostChildren = 30 // names, for each name
	ownTime      = "(its own time)"
)

// A childWindow counts the children of one name whose parents ended in one window.
type childWindow struct{ tasks, time atomic.Int64 }

// endedChildren are those of one live task. They are counted when that task ends. An HTTP request may not
// have its name until then, and a task that lasts for minutes would otherwise be in another period than its children.
type endedChildren struct {
	byName []childTotal

	// Children that overlap make a run. The latest run lasts from runStart to runEnd, and the earlier ones,
	// of which the first began at firstStart, add up to earlierRuns.
	firstStart, runStart, runEnd, earlierRuns time.Duration
}

type childTotal struct {
	name  string
	tasks int
	time  time.Duration
}

// add is called in the order in which the children end.
func (c *endedChildren) add(name string, born, ended time.Duration) {
	if len(c.byName) == 0 {
		c.firstStart, c.runStart, c.runEnd = born, born, born
	}
	if born > c.runEnd {
		c.earlierRuns, c.runStart = c.busy(), born
	}
	c.firstStart, c.runStart, c.runEnd = min(c.firstStart, born), min(c.runStart, born), max(c.runEnd, ended)
	// A long child may reach back over earlier runs. Their times are not kept, so this is an estimate.
	c.earlierRuns = min(c.earlierRuns, c.runStart-c.firstStart)

	total := c.totalOf(name)
	total.tasks++
	total.time += ended - born
}

func (c *endedChildren) totalOf(name string) *childTotal {
	for i := range c.byName {
		if c.byName[i].name == name {
			return &c.byName[i]
		}
	}
	if len(c.byName) >= mostChildren && name != otherNames {
		return c.totalOf(otherNames)
	}
	c.byName = append(c.byName, childTotal{name: name})
	return &c.byName[len(c.byName)-1]
}

// busy returns how long the task has had some child.
func (c *endedChildren) busy() time.Duration { return c.earlierRuns + c.runEnd - c.runStart }

// countChildren counts those of a task that has just ended.
func (a *account) countChildren(now time.Duration, c *endedChildren) {
	if len(c.byName) > 0 {
		a.at(now).withChildren.Add(int64(c.busy()))
	}
	for _, total := range c.byName {
		w := a.children.get(total.name, now, mostChildren, func(string) *recent[childWindow] { return new(recent[childWindow]) }).at(now)
		w.tasks.Add(int64(total.tasks))
		w.time.Add(int64(total.time))
	}
}

// childrenOf returns the children of n, which is a's summary so far.
func (a *account) childrenOf(n *Name, lastMinute, before period) (children []Child) {
	add := func(c Child) {
		c.Slowdown = n.slowdown(c.LastMinute.Time, c.Before.Time)
		c.New = c.Before == Share{} && n.hasGrown(c.LastMinute.Time, 0)
		children = append(children, c)
	}
	for name, counts := range a.children.all() {
		c := Child{Name: name, LastMinute: shareOf(counts, lastMinute, n.LastMinute), Before: shareOf(counts, before, n.Before)}
		if c.LastMinute.Tasks+c.Before.Tasks > 0 {
			add(c)
		}
	}
	slices.SortFunc(children, func(a, b Child) int { return cmp.Compare(a.Name, b.Name) })
	own := Child{Name: ownTime, LastMinute: a.ownShare(lastMinute, n.LastMinute), Before: a.ownShare(before, n.Before)}
	if len(children) > 0 && own.LastMinute.Time+own.Before.Time > 0 {
		add(own)
	}
	slices.SortStableFunc(children, func(a, b Child) int { return cmp.Compare(b.growth(), a.growth()) })
	return children
}

// growth is zero unless the change stands out, so that chance does not reorder the rows.
func (c Child) growth() time.Duration {
	if c.Slowdown == 0 && !c.New {
		return 0
	}
	return c.LastMinute.Time - c.Before.Time
}

func shareOf(counts *recent[childWindow], p period, parent Figures) Share {
	var tasks, total int64
	for w := range counts.in(p) {
		tasks, total = tasks+w.tasks.Load(), total+w.time.Load()
	}
	return parent.share(tasks, total)
}

func (a *account) ownShare(p period, parent Figures) Share {
	var total int64
	for w := range a.in(p) {
		total += w.total.Load() - w.withChildren.Load()
	}
	return parent.share(0, max(total, 0))
}

// share turns a number of children, and their total time in nanoseconds, into averages for one task of f.
func (f Figures) share(tasks, total int64) (s Share) {
	if f.Ended > 0 {
		s.Tasks, s.Time = float64(tasks)/float64(f.Ended), time.Duration(total/int64(f.Ended))
	}
	if f.Mean > 0 {
		s.Fraction = float64(s.Time) / float64(f.Mean)
	}
	return s
}
