package taskdebug

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// A Finding is something that looks wrong.
type Finding struct {
	Kind    Kind   `json:"kind"`
	TaskID  uint64 `json:"task_id,string"` // the culprit
	Task    string `json:"task"`           // its name
	Count   int    `json:"count"`          // of tasks like it with this finding; it is the worst
	Message string `json:"message"`

	// At is the file:line where the culprit waits, or else where its body is. For UnreleasedKeep,
	// this and the stack are of the call of Keep.
	At      string `json:"at"`
	Stack   string `json:"stack,omitempty"`
	TraceID string `json:"trace_id,omitempty"`
}

// A Kind is a kind of Finding.
type Kind string

// The kinds, the gravest first.
const (
	Cycle               Kind = "cycle"                // tasks wait for each other
	HeldTurn            Kind = "held turn"            // see Limits.Turn
	StalledLimit        Kind = "stalled limit"        // see Limits.Stalled
	IgnoredCancellation Kind = "ignored cancellation" // see Limits.Cancelled
	UnreleasedKeep      Kind = "unreleased Keep"      // see Limits.Keep
)

// A tree indexes tasks. Those whose parent is not live are the children of ID 0.
type tree struct {
	tasks    []Task
	byID     map[uint64]*Task
	children map[uint64][]*Task
}

func newTree(tasks []Task) *tree {
	t := &tree{tasks: tasks, byID: make(map[uint64]*Task, len(tasks)), children: map[uint64][]*Task{}}
	for i := range tasks {
		t.byID[tasks[i].ID] = &tasks[i]
	}
	for i := range tasks {
		parent := tasks[i].ParentID
		if t.byID[parent] == nil {
			parent = 0
		}
		t.children[parent] = append(t.children[parent], &tasks[i])
	}
	return t
}

// An inquiry looks for what is wrong in one snapshot.
type inquiry struct {
	*tree
	monitor *Monitor
	seen    map[uint64]*observed
	profile func() profile // taken only if there is a finding
}

func (m *Monitor) findings(tasks []Task, seen []*observed) []Finding {
	in := &inquiry{tree: newTree(tasks), monitor: m, seen: byID(seen), profile: sync.OnceValue(takeProfile)}
	return slices.Concat(in.cycles(), in.heldTurns(), in.stalledLimits(), in.ignoredCancellations(), m.unreleasedKeeps())
}

// stackOf returns the stack of the goroutine that task is on, and where that is.
func (in *inquiry) stackOf(task *Task) (s stack, at string) {
	o := in.seen[task.ID]
	for in.seen[o.above] != nil {
		o = in.seen[o.above]
	}
	if o.frame != nil {
		s = in.profile().stackOf(o)
	}
	return s, cmp.Or(s.site(), task.Defined)
}

func (in *inquiry) finding(kind Kind, culprit *Task, message string) Finding {
	s, at := in.stackOf(culprit)
	return Finding{Kind: kind, TaskID: culprit.ID, Task: culprit.Name, Message: message, At: at, Stack: s.String(), TraceID: culprit.TraceID}
}

func (in *inquiry) heldTurns() []Finding {
	limit := in.monitor.limits.Turn
	return in.worstOfEach(HeldTurn, func(task *Task) time.Duration {
		if called := in.byID[in.seen[task.ID].above]; called != nil && called.TurnHeld >= limit {
			return -1 // that one has held it for long enough by itself
		}
		return task.TurnHeld - limit
	}, func(task *Task) string {
		return fmt.Sprintf("task %s has held a turn of executor %s for %s without waiting in cotask", task.title(), quote(task.Executor), brief(task.TurnHeld))
	})
}

func (in *inquiry) ignoredCancellations() []Finding {
	return in.worstOfEach(IgnoredCancellation, func(task *Task) time.Duration {
		// One that waits for a cancelled child is a victim.
		if task.CleaningUp || task.State == Parked && slices.ContainsFunc(in.children[task.ID], func(child *Task) bool { return child.Cause != "" }) {
			return -1
		}
		return task.CancelledFor - in.monitor.limits.Cancelled
	}, func(task *Task) string {
		message := fmt.Sprintf("task %s is still %s, %s after it was cancelled (%s)", task.title(), task.doing(), brief(task.CancelledFor), plain(task.Cause))
		if owner := in.byID[task.ParentID]; owner != nil {
			message += ", and holds up " + owner.title()
		}
		return message
	})
}

// worstOfEach makes a finding for each kind of task whose excess is not negative.
func (in *inquiry) worstOfEach(kind Kind, excess func(*Task) time.Duration, describe func(*Task) string) []Finding {
	var all tally[*Task]
	for i := range in.tasks {
		task := &in.tasks[i]
		if by := excess(task); by >= 0 {
			all.add(task.Name+"\x00"+task.Defined, task, by)
		}
	}
	return all.findings(func(task *Task) Finding { return in.finding(kind, task, describe(task)) })
}

// A tally counts culprits that are alike, and keeps the worst of each kind.
type tally[T any] map[string]*tallied[T]

type tallied[T any] struct {
	worst T
	by    time.Duration
	count int
}

// mostFindings bounds those of one Kind, in case tasks have ids in their names.
const mostFindings = 50

func (t *tally[T]) add(kind string, culprit T, by time.Duration) {
	if *t == nil {
		*t = tally[T]{}
	}
	entry := (*t)[kind]
	if entry == nil {
		entry = &tallied[T]{worst: culprit, by: by}
		(*t)[kind] = entry
	}
	entry.count++
	if by > entry.by {
		entry.worst, entry.by = culprit, by
	}
}

func (t *tally[T]) findings(describe func(T) Finding) (findings []Finding) {
	kinds := slices.SortedFunc(maps.Keys(*t), func(a, b string) int { return cmp.Or(cmp.Compare((*t)[b].by, (*t)[a].by), strings.Compare(a, b)) })
	for _, kind := range kinds[:min(len(kinds), mostFindings)] {
		f := describe((*t)[kind].worst)
		f.Count = (*t)[kind].count
		findings = append(findings, f)
	}
	return findings
}
