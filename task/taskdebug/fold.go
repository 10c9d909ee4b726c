package taskdebug

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A group is siblings that are alike, with the children of them all. Folding is what
// keeps 100,000 tasks to a screenful.
type group struct {
	*Task    // the oldest
	Count    int
	Key      string // the same in every snapshot, for the page to keep it open by
	Children []group
	Omitted  int // children that there was no room for
}

const (
	mostGroups   = 2000
	mostSiblings = 100
	mostLevels   = 60
)

// A folder folds the tasks that match a filter, and their ancestors.
type folder struct {
	*tree
	shown map[*Task]bool // nil for all
	room  int
}

func (s *Snapshot) fold(filter string) (root group, matches int) {
	f := &folder{tree: newTree(s.Tasks), room: mostGroups}
	matches = len(s.Tasks)
	if filter != "" {
		matches = f.filter(strings.ToLower(filter))
	}
	f.fill(&root, []*Task{{}}, 0)
	return root, matches
}

func (f *folder) filter(text string) (matches int) {
	f.shown = map[*Task]bool{}
	for i := range f.tasks {
		t := &f.tasks[i]
		if !slices.ContainsFunc([]string{t.Name, t.Defined, t.doing(), t.Executor, t.Cause, t.TraceID}, func(field string) bool {
			return strings.Contains(strings.ToLower(field), text)
		}) {
			continue
		}
		for matches++; t != nil && !f.shown[t]; t = f.byID[t.ParentID] {
			f.shown[t] = true
		}
	}
	return matches
}

// fill gives g the children of its members.
func (f *folder) fill(g *group, members []*Task, level int) {
	type likeness struct {
		name, defined, doing, executor string
		branch, cancelled              bool
	}
	var alike [][]*Task
	index := map[likeness]int{}
	for _, member := range members {
		for _, t := range f.children[member.ID] {
			if f.shown != nil && !f.shown[t] {
				continue
			}
			like := likeness{t.Name, t.Defined, t.doing(), t.Executor, t.Branch, t.Cause != ""}
			i, known := index[like]
			if !known {
				i, index[like], alike = len(alike), len(alike), append(alike, nil)
			}
			alike[i] = append(alike[i], t)
		}
	}
	room := min(f.room, mostSiblings)
	if level == mostLevels {
		room = 0
	}
	if len(alike) > room {
		slices.SortStableFunc(alike, func(a, b []*Task) int { return len(b) - len(a) })
		for _, tasks := range alike[room:] {
			g.Omitted += len(tasks)
		}
		alike = alike[:room]
	}
	f.room -= len(alike)
	g.Children = make([]group, len(alike))
	for i, tasks := range alike {
		oldest := slices.MaxFunc(tasks, func(a, b *Task) int { return cmp.Compare(a.Age, b.Age) })
		key := crc32.ChecksumIEEE(fmt.Append(nil, g.Key, oldest.Name, oldest.Defined, oldest.doing()))
		g.Children[i] = group{Task: oldest, Count: len(tasks), Key: strconv.FormatUint(uint64(key), 36)}
		f.fill(&g.Children[i], tasks, level+1)
	}
}

// Doing returns the state, with what the task is parked on.
func (g group) Doing() string { return g.doing() }

// Details returns the rest of what is known of the oldest task, given the time.
func (g group) Details(now time.Time) []string {
	details := []string{fmt.Sprintf("age %s: running %s, queued %s, parked %s", brief(g.Age), brief(g.TimeRunning), brief(g.TimeQueued), brief(g.TimeParked))}
	if g.Executor != "default" {
		details = append(details, fmt.Sprintf("on %q", g.Executor))
	}
	if !g.Deadline.IsZero() && g.Deadline.After(now) {
		details = append(details, "deadline in "+brief(g.Deadline.Sub(now)))
	}
	if g.Cause != "" {
		details = append(details, fmt.Sprintf("cancelled %s ago: %q", brief(g.CancelledFor), g.Cause))
	}
	if g.TraceID != "" {
		details = append(details, "trace "+g.TraceID)
	}
	return append(details, g.Defined)
}
