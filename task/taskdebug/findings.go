package taskdebug

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Finding is something that looks wrong.
type Finding struct {
	Kind    Kind   `json:"kind"`
	TaskID  uint64 `json:"task_id,string"` // the culprit
	Task    string `json:"task"`           // its name
	Count   int    `json:"count"`          // of tasks like it with this finding; it is the worst
	Message string `json:"message"`
	Stack   string `json:"stack,omitempty"` // of its goroutine, for HeldTurn
}

// A Kind is a kind of Finding.
type Kind string

// The kinds, the gravest first.
const (
	Cycle               Kind = "cycle"                // tasks wait for each other
	HeldTurn            Kind = "held turn"            // see Limits.Turn
	IgnoredCancellation Kind = "ignored cancellation" // see Limits.Cancelled
	UnreleasedKeep      Kind = "unreleased Keep"      // see Limits.Keep
)

// A tree indexes tasks. Those whose parent is not live are the children of ID 0.
type tree struct {
	tasks    []Task
	byID     map[uint64]*Task
	children map[uint64][]*Task
	seen     map[uint64]*observed // only for findings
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

func (m *Monitor) findings(tasks []Task, seen []*observed) []Finding {
	t := newTree(tasks)
	t.seen = byID(seen)
	held := worstOfEach(t, func(task *Task) time.Duration { return task.TurnHeld - m.limits.Turn }, func(task *Task) Finding {
		return Finding{Kind: HeldTurn, Message: fmt.Sprintf("task %q (%s) has held a turn of executor %q for %s without waiting in cotask",
			task.Name, task.Defined, task.Executor, brief(task.TurnHeld))}
	})
	addStacks(t, held)
	ignored := worstOfEach(t, func(task *Task) time.Duration {
		// One that waits for a cancelled child is a victim.
		if task.State == Parked && slices.ContainsFunc(t.children[task.ID], func(child *Task) bool { return child.Cause != "" }) {
			return -1
		}
		return task.CancelledFor - m.limits.Cancelled
	}, func(task *Task) Finding {
		message := fmt.Sprintf("task %q (%s) is still %s, %s after it was cancelled (%q)", task.Name, task.Defined, task.doing(), brief(task.CancelledFor), task.Cause)
		if owner := t.byID[task.ParentID]; owner != nil {
			message += fmt.Sprintf(", and holds up %q", owner.Name)
		}
		return Finding{Kind: IgnoredCancellation, Message: message}
	})
	return slices.Concat(m.cycles(t), held, ignored, m.unreleasedKeeps())
}

// worstOfEach makes a finding for each kind of task whose excess is not negative.
func worstOfEach(t *tree, excess func(*Task) time.Duration, describe func(*Task) Finding) []Finding {
	var all tally[*Task]
	for i := range t.tasks {
		task := &t.tasks[i]
		if by := excess(task); by >= 0 {
			all.add(task.Name+"\x00"+task.Defined, task, by)
		}
	}
	return all.findings(func(task *Task) Finding {
		f := describe(task)
		f.TaskID, f.Task = task.ID, task.Name
		return f
	})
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
	if entry.count++; by > entry.by {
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

func (m *Monitor) unreleasedKeeps() []Finding {
	var old []*keep
	now := m.now()
	for i := range m.shards {
		sh := &m.shards[i]
		sh.mu.Lock()
		for k := range sh.keeps.All {
			if now-k.since < m.limits.Keep {
				break // the rest are younger
			}
			old = append(old, k)
		}
		sh.mu.Unlock()
	}
	var all tally[*keep]
	for _, k := range old {
		all.add(k.task, k, now-k.since)
	}
	return all.findings(func(k *keep) Finding {
		where := cmp.Or(k.site.String(), "in the library, as for a response body that is never closed")
		return Finding{Kind: UnreleasedKeep, TaskID: k.id, Task: k.task,
			Message: fmt.Sprintf("task %q called Keep (%s) %s ago, and it has not been released", k.task, where, brief(now-k.since))}
	})
}

// parkedStack matches the stack of a goroutine that is in one of cotask's waits.
var parkedStack = regexp.MustCompile(`/cotask/(internal/sched\.\(\*Waiter\)\.Wait|internal/turn\.|task\.(Sleep|Recv|Send|Blocking)\b)`)

// addStacks takes a goroutine profile, which unlike runtime.Stack lets the program run on.
func addStacks(t *tree, findings []Finding) {
	if len(findings) == 0 {
		return
	}
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a strings.Builder cannot fail
	entries := strings.Split(profile.String(), "\n\n")
	for i := range findings {
		id := findings[i].TaskID
		if t.byID[id].Branch {
			id = t.byID[id].ParentID
		}
		label := fmt.Sprintf("%q:%q", idLabel, strconv.FormatUint(id, 10))
		for _, entry := range entries {
			// Goroutines that the task has started have its labels too, and so do its parked branches.
			if strings.Contains(entry, label) && strings.Contains(entry, "/cotask/promise.") && !parkedStack.MatchString(entry) {
				findings[i].Stack = tidy(entry)
			}
		}
	}
}

// tidy turns an entry of the profile into lines of function and file.
func tidy(entry string) string {
	var b strings.Builder
	for line := range strings.Lines(entry) {
		if fields := strings.FieldsFunc(line, func(r rune) bool { return r == '\t' || r == '\n' }); len(fields) == 4 && fields[0] == "#" {
			function, _, _ := strings.Cut(fields[2], "+0x")
			fmt.Fprintf(&b, "%s\n\t%s\n", function, fields[3])
		}
	}
	return b.String()
}

func (t *Task) doing() string {
	if t.State == Parked {
		return "parked on " + string(t.Op)
	}
	return string(t.State)
}

// brief rounds d to about three figures.
func brief(d time.Duration) string {
	unit := time.Duration(1)
	for unit < time.Second && d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}
