package taskdebug

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
)

// An inquiry is one look at the live tasks.
type inquiry struct {
	monitor *Monitor
	at      time.Duration
	tasks   []*observed // oldest first
	byID    map[uint64]*observed

	stackOf     map[uint64]*stack // by goroutine; nil until a stack is wanted
	profileTook time.Duration
}

// inquire also returns the tasks as a Snapshot has them.
func (m *Monitor) inquire() (*inquiry, []Task) {
	in := &inquiry{monitor: m}
	in.tasks, in.at = m.observe()
	in.byID = make(map[uint64]*observed, len(in.tasks))
	tasks := make([]Task, len(in.tasks))
	for i, o := range in.tasks {
		tasks[i] = o.task()
		o.Task, in.byID[o.id] = &tasks[i], o
	}
	for _, o := range in.tasks {
		o.owner = in.byID[o.parent]
		if o.owner != nil {
			o.owner.children = append(o.owner.children, o)
		}
	}
	return in, tasks
}

// ago returns the time that is d before the inquiry.
func (in *inquiry) ago(d time.Duration) time.Time { return in.monitor.clock(in.at - d) }

// A lead is a finding that has yet to be described. Describing it takes a goroutine profile.
type lead struct {
	key      leadKey
	describe func() Finding
}

// A leadKey is the same for as long as the same thing is wrong, whichever task is the worst case of it.
type leadKey struct {
	kind     Kind
	likeness string
}

// leads returns what is wrong, the gravest first.
func (in *inquiry) leads() []lead {
	return slices.Concat(in.cycles(), in.heldTurns(), in.stalledLimits(), in.ignoredCancellations(), in.unreleasedKeeps())
}

// A tally counts culprits that are alike, and keeps the worst of each likeness.
type tally[T any] map[string]*tallied[T]

type tallied[T any] struct {
	worst T
	by    time.Duration
	count int
}

// mostFindings bounds those of one Kind, in case tasks have ids in their names.
const mostFindings = 50

func (t tally[T]) add(likeness string, culprit T, by time.Duration) {
	entry := t[likeness]
	if entry == nil {
		entry = &tallied[T]{worst: culprit, by: by}
		t[likeness] = entry
	}
	entry.count++
	if by > entry.by {
		entry.worst, entry.by = culprit, by
	}
}

func (t tally[T]) leads(kind Kind, describe func(T) Finding) (leads []lead) {
	worst := slices.SortedFunc(maps.Keys(t), func(a, b string) int { return cmp.Or(cmp.Compare(t[b].by, t[a].by), strings.Compare(a, b)) })
	for _, likeness := range worst[:min(len(worst), mostFindings)] {
		leads = append(leads, lead{leadKey{kind, likeness}, func() Finding {
			f := describe(t[likeness].worst)
			f.Kind, f.Count = kind, t[likeness].count
			return f
		}})
	}
	return leads
}
